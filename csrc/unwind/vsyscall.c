#include "unwind/vsyscall.h"

bool step_out_of_vsyscall(Process *process, const Registers *registers, Registers *caller)
{
    static const uint8_t call_through_gs[] = {0x65, 0xff, 0x15, 0x10, 0, 0, 0};
    Dump *dump = process->dump;
    const Arch *arch = dump->arch;
    const Module *module = arch->machine == EM_386 ? dump_module_at(dump, registers->pc) : NULL;
    uint64_t sp = registers->value[arch->sp];
    struct {
        uint32_t ebp, edx, ecx, return_address;
    } pushed;
    uint8_t code[sizeof call_through_gs];
    if (!module || !module->is_vdso || module->image ||
        dump_read(dump, sp, &pushed, sizeof pushed) != sizeof pushed ||
        process_read(process, pushed.return_address - sizeof code, code, sizeof code) !=
            sizeof code ||
        memcmp(code, call_through_gs, sizeof code) != 0)
        return false;
    *caller = *registers;
    caller->pc = pushed.return_address;
    caller->known &= arch->callee_saved;
    register_set(caller, arch->fp, pushed.ebp);
    register_set(caller, arch->sp, sp + sizeof pushed);
    return true;
}
