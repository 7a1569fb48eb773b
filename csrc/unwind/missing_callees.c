#include "unwind/missing_callees.h"

#include "elf/demangle.h"
#include "elf/relocations.h"
#include "unwind/gap.h"
#include "unwind/landmarks.h"

/* A vtable's relocation names what is called through it, as __cxa_pure_virtual. Where that function
 * ends is not known, so only its very start counts. */
static const char *callee_by_pointer(Unwinder *unwinder, const StackFrame *frame,
                                     const StackFrame *caller)
{
    Process *process = unwinder->process;
    Dump *dump = process->dump;
    uint64_t address = frame_address(frame);
    if (caller->after_gap) {
        Cursor cursor = {{.pc = frame->pc}, .exact = frame->exact};
        register_set(&cursor.registers, dump->arch->sp, frame->sp);
        CLEANUP(gap_free) Gap gap = gap_above(unwinder, &cursor, false);
        address = footprint_below(&gap, caller->sp - dump->arch->word).address;
    }
    const Module *users[] = {dump_module_at(dump, caller->pc), dump->executable};
    for (size_t i = 0; i < COUNT_OF(users); i++) {
        Landmark landmark = landmark_before(unwinder, users[i], address);
        const ElfFile *file = users[i] ? process_binary(process, users[i])->code : NULL;
        if (file && dump_module_at(dump, landmark.holder) == users[i] &&
            address - landmark.address < TINY_FUNCTION)
            return elf_file_pointee(file, landmark.holder - users[i]->start).symbol;
    }
    return NULL;
}

static const char *callee_of(Unwinder *unwinder, const StackFrame *frame, const StackFrame *caller)
{
    if (caller->trust == TRUST_TAIL_CALL) {
        Instruction jump = transfer_before(unwinder->process, caller->pc, JUMPS);
        return import_called(unwinder->process, &jump);
    }
    const Exits *exits = exits_of_call(unwinder, caller->pc);
    if (exits->is_open || exits->is_by_variable)
        return frame->is_missing ? callee_by_pointer(unwinder, frame, caller) : NULL;
    return exits->count == 1 ? exits->items[0].import : NULL;
}

void name_missing_callees(Unwinder *unwinder, Stack *stack, Arena *arena)
{
    /* A Sentry event names no exception. Without libstdc++, only the call shows `__cxa_throw`. */
    const LogTrace *log = unwinder->process->dump->log;
    bool is_event = log && log->is_event;
    for (size_t i = 1; (stack->crossings.count || is_event) && i < stack->frames.count; i++) {
        StackFrame *frame = &stack->frames.items[i - 1];
        const StackFrame *caller = frame + 1;
        bool enters_missing =
            is_event ? process_lacks_code(unwinder->process, frame_address(frame)) &&
                           !process_lacks_code(unwinder->process, frame_address(caller))
                     : frame->is_missing && !caller->is_missing;
        const char *symbol = enters_missing && !caller->exact && !caller->is_unsure
                                 ? callee_of(unwinder, frame, caller)
                                 : NULL;
        if (!symbol || (frame->within = map_get(&unwinder->import_names, (uintptr_t)symbol)))
            continue;
        AUTO_FREE Text name = {0};
        demangle(symbol, &name);
        if ((frame->within = arena_strdup(arena, name.bytes)))
            map_add(&unwinder->import_names, (uintptr_t)symbol, frame->within);
    }
}
