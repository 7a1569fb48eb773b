#include "unwind/v8_frames.h"

bool step_out_of_v8_builtin(Process *process, const Registers *frame, Registers *caller)
{
    Dump *dump = process->dump;
    const Arch *arch = dump->arch;
    uint64_t fp = frame->value[arch->fp], sp = frame->value[arch->sp];
    if (!register_known(frame, arch->fp) || fp < sp ||
        !is_v8_builtin(process_name_at(process, frame->pc)) ||
        dump_stack_at(dump, fp) != dump_stack_at(dump, sp))
        return false;
    *caller = (Registers){.pc = dump_code_pointer(dump, fp + arch->word)};
    register_set(caller, arch->sp, fp + 2 * (uint64_t)arch->word);
    register_set(caller, arch->fp, dump_word(dump, fp));
    /* Where calls push nothing, the builtin that C++ enters saves registers above its record. */
    bool has_sp = arch->pushed_by_call || !dump_module_at(dump, caller->pc) ||
                  is_v8_builtin(process_name_at(process, caller->pc));
    return has_sp && dump_is_code(dump, caller->pc);
}
