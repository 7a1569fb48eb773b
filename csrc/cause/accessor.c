#include "cause/accessor.h"

#include "elf/relocations.h"
#include "unwind/callees.h"
#include "unwind/instruction.h"

enum { CALLERS_FRAME = 48 };                      /* on POWER the callee saves registers there */
enum { RETURN_ADDRESS = 0x100, STEPS_MAX = 512 }; /* no process has code at that address */

static bool read_memory(void *context, uint64_t address, size_t size, uint64_t *value)
{
    Process *process = context;
    /* A file has constants, but a pointer in it may still need relocating, unless it lies among the
     * code. */
    return size == process->dump->arch->word && !dump_is_code(process->dump, address)
               ? dump_read_uint(process->dump, address, size, value)
               : process_read(process, address, value, size) == size;
}

typedef enum { NOT_KNOWN, FIRST_WORD, SECOND_WORD, SECOND_WORD_IS_ZERO } Result;

#define STRING_METHOD(name) "_ZNKSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEE" name "Ev "

/* What a method of the C++ library returns of its object. Going by the name serves where the
 * library's file is missing, or the call has not been bound yet. */
static Result result_by_name(Process *process, uint64_t stub, uint64_t slot)
{
    const Module *module = dump_module_at(process->dump, stub);
    const ElfFile *file = process_code_file(process, module);
    const char *name = file ? elf_file_pointee(file, slot - module->start).symbol : NULL;
    if (in_word_list(STRING_METHOD("5c_str") STRING_METHOD("4data") "_ZNKSs5c_strEv _ZNKSs4dataEv",
                     name))
        return FIRST_WORD;
    if (in_word_list(STRING_METHOD("4size") STRING_METHOD(
                         "6length") "_ZNKSt13runtime_error4whatEv _ZNKSt11logic_error4whatEv",
                     name))
        return SECOND_WORD;
    return in_word_list(STRING_METHOD("5empty"), name) ? SECOND_WORD_IS_ZERO : NOT_KNOWN;
}

static void return_result(const Arch *arch, Machine *machine, Result result)
{
    uint64_t *value = machine->value, *sp = &value[arch->sp];
    machine->pc = arch->pushed_by_call ? machine_load(machine, *sp, arch->word) : value[arch->link];
    *sp += arch->pushed_by_call;
    uint64_t object = arch->arguments_on_stack ? machine_load(machine, *sp, arch->word)
                                               : value[arch->arguments[0]];
    uint64_t word =
        machine_load(machine, object + (result == FIRST_WORD ? 0 : arch->word), arch->word);
    value[arch->result] = result == SECOND_WORD_IS_ZERO ? !word : word;
}

static void step(Process *process, Machine *machine)
{
    const Arch *arch = decoder_at(process, machine->pc);
    Instruction next = instruction_at(process, machine->pc);
    uint8_t bytes[INSTRUCTION_WINDOW];
    uint64_t slot = next.transfer == JUMPS ? stub_slot(process, machine->pc, &next) : 0;
    Result result = slot ? result_by_name(process, machine->pc, slot) : NOT_KNOWN;
    if (result != NOT_KNOWN)
        return_result(process->dump->arch, machine, result);
    else if (next.transfer == TRAPS || next.transfer == UNDECODABLE || next.transfer == UNREADABLE)
        machine->failed = true;
    else
        arch->emulate(arch, machine, code_window(process, machine->pc, bytes), &next);
}

bool accessor_result(Process *process, uint64_t method, uint64_t object, uint64_t *result)
{
    const Arch *arch = process->dump->arch;
    Machine machine = {process, read_memory, arch->word, method & arch->code_mask};
    uint64_t sp = machine.value[arch->sp] =
        MACHINE_STACK_START + MACHINE_STACK_SIZE - CALLERS_FRAME;
    if (arch->pushed_by_call)
        machine_store(&machine, sp, arch->word, RETURN_ADDRESS);
    else
        machine.value[arch->link] = RETURN_ADDRESS;
    if (arch->arguments_on_stack)
        machine_store(&machine, sp + arch->pushed_by_call, arch->word, object);
    else
        machine.value[arch->arguments[0]] = object;
    for (int i = 0; i < STEPS_MAX && !machine.failed && machine.pc != RETURN_ADDRESS; i++)
        step(process, &machine);
    *result = machine.value[arch->result];
    return !machine.failed && machine.pc == RETURN_ADDRESS;
}
