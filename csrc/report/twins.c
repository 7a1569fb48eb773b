#include "report/twins.h"

/* A frame as the caller of the next one in. */
typedef struct {
    Binary *binary; /* NULL if it cannot say whom it called */
    uint64_t offset;
    const char *function; /* its identity, if it has twins */
} Caller;

/* Works from the outermost frame inwards, since each frame is identified by its caller's call
 * site. */
const Location **tell_twins_apart(Process *process, const Stack *stack)
{
    const Location **told = allocated(calloc(stack->frames.count, sizeof(const Location *)));
    Progress *progress = process->progress;
    Caller caller = {0};
    for (size_t i = stack->frames.count; told && i--;) {
        const StackFrame *frame = &stack->frames.items[i];
        const Module *module = dump_module_at(process->dump, frame_address(frame));
        Caller own = {0};
        if (module)
            own = (Caller){process_binary(process, module), frame_address(frame) - module->start};
        bool has_twins = module && resolve_one(own.binary, own.offset, progress)->twins;
        if (has_twins && caller.binary)
            own.function =
                resolve_visit(caller.binary, caller.offset, caller.function, progress)->callee;
        if (own.function)
            told[i] = resolve_visit(own.binary, own.offset, own.function, progress)->location;
        bool is_witness = (told[i] || !has_twins) && !frame->exact && !frame->after_gap;
        caller = is_witness ? own : (Caller){0};
    }
    return told;
}
