#include "cause/failed_allocation.h"

#include "base/text.h"
#include "dump/runtimes.h"
#include "unwind/callees.h"
#include "unwind/cfi.h"

/* The part of operator new that throws often has no symbol, so the call has to tell. */
static bool calls_operator_new(Process *process, const StackFrame *caller)
{
    Instruction call = transfer_before(process, caller->pc, CALLS);

    const char *name = call.transfer != CALLS ? NULL
                                              : import_called(process, &call)
                                                    ?: process_name_at(process, destination_of(process, &call));
    return name && starts_with(name, "_Zn") && (name[3] == 'w' || name[3] == 'a') &&
           (name[4] == 'm' || name[4] == 'j') && (!name[5] || name[5] == '@');
}

/* A program's own operator new may keep anything in its registers. */
static bool is_library_code(Analysis *analysis, size_t physical)
{
    Process *process = &analysis->process;
    const ThreadReport *crashed = crashed_thread(analysis);
    const Module *module = dump_module_at(process->dump, crashed->stack->frames.items[physical].pc);
    if (!module || is_cxx_library(module))
        return module;
    VEC_EACH (frame, &crashed->frames) {
        if (frame->physical == physical && frame->file && !strstr(frame->file, "libsupc++"))
            return false;
    }
    /* A static link takes this in only with the library's operator new. */
    return process_symbol(process, module, "_ZSt15get_new_handlerv");
}

/* The library's operator new asks malloc again after each call to the new-handler, so it keeps the
 * size in a register that calls preserve. It keeps nothing else but addresses. */
static uint64_t size_in_registers(Process *process, const Stack *stack, const StackFrame *frame)
{
    const Arch *arch = process->dump->arch;
    CLEANUP(arena_free) Arena arena = {0};
    const FrameRules *rules = cfi_rules_at(process, frame_address(frame), &arena);
    Registers registers = stack_registers(stack, frame);
    uint64_t size = 0, offset;
    for (unsigned i = 0; rules && i < arch->register_count; i++) {
        uint64_t value = registers.value[i];
        if (!(arch->callee_saved >> i & 1) || !cfi_save_offset(arch, rules, i, &offset))
            continue;
        if (!register_known(&registers, i))
            return 0;
        if (!value || value == size || dump_segment_at(process->dump, value))
            continue;
        if (size)
            return 0;
        size = value;
    }
    return size;
}

uint64_t find_requested_size(Analysis *analysis)
{
    enum { FRAMES_SEARCHED = 16 };
    Process *process = &analysis->process;
    const Cause *cause = &analysis->cause;
    const Stack *stack = crashed_thread(analysis)->stack;
    if (cause->kind != KIND_UNCAUGHT_EXCEPTION || process->dump->log ||
        !same_text(cause->message, "std::bad_alloc"))
        return 0;
    for (size_t i = cause->frame; i + 1 < stack->frames.count && i < cause->frame + FRAMES_SEARCHED;
         i++) {
        const StackFrame *frame = &stack->frames.items[i], *caller = frame + 1;
        while (caller < VEC_LAST(&stack->frames) && caller->trust == TRUST_TAIL_CALL)
            caller++;
        if (caller->trust != TRUST_CFI || !calls_operator_new(process, caller))
            continue;
        if (process->dump->arch->arguments_on_stack)
            return dump_word(process->dump, caller->sp);
        return is_library_code(analysis, i) ? size_in_registers(process, stack, frame) : 0;
    }
    return 0;
}
