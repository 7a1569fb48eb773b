#include "unwind/go_runtime.h"

#include "base/text.h"

GoFunction go_function_at(Process *process, uint64_t pc, bool exact)
{
    Range function;
    const char *name = process_function_at(process, pc - !exact, &function);
    if (!name || !starts_with(name, "runtime."))
        return GO_ORDINARY;
    name += strlen("runtime.");
    if (in_word_list("sigpanic asyncPreempt asyncPreempt.abi0", name))
        return GO_INJECTED;
    if (same_text(name, "mcall") ||
        (!exact && in_word_list("clone clone.abi0 rt0_go rt0_go.abi0", name)))
        return GO_OUTERMOST;
    return in_word_list("systemstack systemstack.abi0 morestack morestack.abi0 asmcgocall "
                        "asmcgocall.abi0",
                        name)
               ? GO_LEAVES_STACK
               : GO_ORDINARY;
}
