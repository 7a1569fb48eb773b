#include "unwind/vsyscall.h"

#include "unwind/instruction.h"

bool step_out_of_vsyscall(Process *process, const Registers *registers, Registers *caller)
{
    Dump *dump = process->dump;
    const Arch *arch = dump->arch;
    FixedCode call = arch->vsyscall.call;
    const Module *module = call.size ? dump_module_at(dump, registers->pc) : NULL;
    if (!module || !module->is_vdso || module->image)
        return false;
    uint64_t sp = registers->value[arch->sp], word = arch->word, fp;
    uint64_t slot = sp + arch->vsyscall.return_slot * word, pc = dump_word(dump, slot);
    if (!dump_read_uint(dump, sp + arch->vsyscall.fp_slot * word, word, &fp) ||
        !has_code_at(process, pc - call.size, call))
        return false;
    *caller = *registers;
    caller->pc = pc;
    caller->known &= arch->callee_saved;
    register_set(caller, arch->fp, fp);
    register_set(caller, arch->sp, slot + word);
    return true;
}
