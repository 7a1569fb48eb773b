#include "unwind/go_runtime.h"

#include "base/text.h"

/* Loading a symbol table only to ask would be most of a small report's work. */
static bool may_have_go(Process *process, const Module *module)
{
    const Binary *binary = process_binary_with_code(process, module);
    const ElfFile *file = binary->code ?: binary->debug;
    if (file && file->has_go)
        return true;
    /* A stand-in has no such sections, and is written with only the symbols that were looked up. */
    return binary->usage || process_stand_in(process, module);
}

GoFunction go_function_at(Unwinder *unwinder, uint64_t pc, bool exact)
{
    const Module *module = dump_module_at(unwinder->dump, pc - !exact);
    if (!module || module == unwinder->without_go || !may_have_go(unwinder->process, module)) {
        unwinder->without_go = module;
        return GO_ORDINARY;
    }
    const char *name = process_name_at(unwinder->process, pc - !exact);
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
