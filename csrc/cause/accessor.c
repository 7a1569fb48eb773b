#include "cause/accessor.h"

#include "cause/accessor_machine.h"
#include "elf/relocations.h"
#include "unwind/x86_fields.h"

/* No process has memory at these addresses. */
enum { RETURN_ADDRESS = 0x100, STACK_START = 0x400 };
enum { STEPS_MAX = 512, AARCH64_LINK = 30, AARCH64_SP = 31 };

static uint8_t *on_stack(Machine *machine, uint64_t address, size_t size)
{
    return address - STACK_START <= MACHINE_STACK_SIZE - size
               ? machine->stack + (address - STACK_START)
               : NULL;
}

uint64_t machine_load(Machine *machine, uint64_t address, size_t size)
{
    uint64_t value = 0;
    const uint8_t *own = on_stack(machine, address, size);
    /* A file has constants, but a pointer in it may be yet to be relocated. */
    bool may_be_pointer = size == machine->process->dump->arch->word;
    if (own)
        memcpy(&value, own, size);
    else if (may_be_pointer)
        machine->failed |= !dump_read_uint(machine->process->dump, address, size, &value);
    else
        machine->failed |= process_read(machine->process, address, &value, size) != size;
    return value;
}

void machine_store(Machine *machine, uint64_t address, size_t size, uint64_t value)
{
    uint8_t *own = on_stack(machine, address, size);
    if (own)
        memcpy(own, &value, size);
    machine->failed |= !own;
}

/* Which word of its object a method of the C++ library returns, or -1. Going by the name serves
 * where the library's file is missing, or the call has not been bound yet. */
static int returned_word(Process *process, uint64_t slot)
{
    const Module *module = dump_module_at(process->dump, slot);
    const ElfFile *file = module ? process_binary_with_code(process, module)->code : NULL;
    const char *name = file ? elf_file_pointee(file, slot - module->start).symbol : NULL;
    if (in_word_list("_ZNKSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEE5c_strEv "
                     "_ZNKSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEE4dataEv "
                     "_ZNKSs5c_strEv _ZNKSs4dataEv",
                     name))
        return 0;
    return in_word_list("_ZNKSt13runtime_error4whatEv _ZNKSt11logic_error4whatEv", name) ? 1 : -1;
}

static void return_word(Machine *machine, int index)
{
    const Arch *arch = machine->process->dump->arch;
    uint64_t *value = machine->value, object = value[0];
    if (arch->machine == EM_AARCH64) {
        machine->pc = value[AARCH64_LINK];
    } else {
        machine->pc = machine_load(machine, value[X86_SP], arch->word);
        value[X86_SP] += arch->word;
        object = arch->word == 8 ? value[X86_DI] : machine_load(machine, value[X86_SP], 4);
    }
    value[0] = machine_load(machine, object + (uint64_t)index * arch->word, arch->word);
}

static void step(Machine *machine)
{
    Process *process = machine->process;
    Instruction next = instruction_at(process, machine->pc);
    uint8_t bytes[INSTRUCTION_WINDOW];
    Reader code = reader_over(bytes, process_read(process, machine->pc, bytes, sizeof bytes));
    int index = next.transfer == JUMPS && next.slot ? returned_word(process, next.slot) : -1;
    if (index >= 0)
        return_word(machine, index);
    else if (next.transfer == TRAPS || next.transfer == UNDECODABLE || next.transfer == UNREADABLE)
        machine->failed = true;
    else if (process->dump->arch->machine == EM_AARCH64)
        step_aarch64(machine, code, &next);
    else
        step_x86(machine, code, &next);
}

bool accessor_result(Process *process, uint64_t method, uint64_t object, uint64_t *result)
{
    const Arch *arch = process->dump->arch;
    Machine machine = {process, method};
    uint64_t sp = STACK_START + MACHINE_STACK_SIZE - 16;
    if (arch->machine == EM_AARCH64) {
        machine.value[0] = object;
        machine.value[AARCH64_LINK] = RETURN_ADDRESS;
        machine.value[AARCH64_SP] = sp;
    } else {
        machine.value[X86_DI] = object;
        machine.value[X86_SP] = sp;
        machine_store(&machine, sp, arch->word, RETURN_ADDRESS);
        machine_store(&machine, sp + arch->word, arch->word, object); /* for i386 */
    }
    for (int i = 0; i < STEPS_MAX && !machine.failed && machine.pc != RETURN_ADDRESS; i++)
        step(&machine);
    *result = machine.value[0];
    return !machine.failed && machine.pc == RETURN_ADDRESS;
}
