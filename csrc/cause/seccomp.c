#include "cause/seccomp.h"

#include <signal.h>

#include "arch/system_calls.h"
#include "unwind/instruction.h"

/* A minidump has no siginfo, but the kernel has put the call's number back into its register. */
static bool find_call_in_registers(Analysis *analysis, Signal *signal)
{
    const Arch *arch = analysis->process.dump->arch;
    const Registers *registers = analysis->cause.registers;
    if (!register_known(registers, arch->syscall.number) ||
        !ends_system_call(&analysis->process, registers->pc))
        return false;
    signal->system_call = (int)registers->value[arch->syscall.number];
    signal->abi = own_abi(arch);
    return true;
}

static const char *describe_call(Analysis *analysis, const Signal *signal)
{
    Report *report = &analysis->report;
    NamedCall named =
        name_system_call(analysis->process.dump->arch, signal->abi, signal->system_call);
    AUTO_FREE char *name = named.name;
    SystemCall call = {named.number, arena_strdup(&report->arena, name), named.abi};
    report->crash.system_call = arena_copy(&report->arena, &call, sizeof call);
    AUTO_FREE Text text = {0};
    text_printf(&text, "a seccomp filter forbade the %s%ssystem call ", call.abi ?: "",
                call.abi ? " " : "");
    if (name)
        text_printf(&text, "%s (%d)", name, call.number);
    else
        text_printf(&text, "%d", call.number);
    return arena_strdup(&report->arena, text.bytes);
}

void explain_refused_call(Analysis *analysis)
{
    Cause *cause = &analysis->cause;
    Signal signal = cause->signal;
    if (is_from_seccomp(&signal)) {
        cause->message = signal.abi || find_call_in_registers(analysis, &signal)
                             ? describe_call(analysis, &signal)
                             : "a seccomp filter forbade a system call";
        return;
    }
    const Stack *stack = crashed_thread(analysis)->stack;
    const Signal *handled =
        stack->interruptions.count ? &stack->interruptions.items->refusal : NULL;
    if (!handled || !handled->number)
        return;
    if (cause->kind == KIND_KILLED && signal.number == SIGSYS && cause->frame)
        cause->message = describe_call(analysis, handled);
    else if (cause->kind == KIND_ABORT && !cause->message)
        cause->message =
            arena_printf(&analysis->report.arena, "the handler of SIGSYS aborted, after %s",
                         describe_call(analysis, handled) ?: "");
}
