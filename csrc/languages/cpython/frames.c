#include "languages/cpython/frames.h"

#include "languages/cpython/code.h"

enum { FRAMES_MAX = 1 << 22 };

/* In a free-threaded build each thread may run its own copy of the bytecode. */
static uint64_t bytecode_of(Heap *heap, uint64_t frame, Object code)
{
    uint64_t copy = field_uint(heap, frame, PY_FRAME_BYTECODE_COPY, 4);
    return copy ? word_at(heap, field_word(heap, code, PY_CODE_BYTECODE_COPIES) + 8 * (1 + copy))
                : field_address(heap, code, PY_CODE_BYTECODE);
}

int64_t bytecode_offset(Heap *heap, uint64_t frame, Object code)
{
    if (!has_field(heap, PY_FRAME_LASTI))
        return (int64_t)(field_word(heap, frame, PY_FRAME_INSTRUCTION) -
                         bytecode_of(heap, frame, code));
    int64_t last = (int32_t)field_uint(heap, frame, PY_FRAME_LASTI, 4);
    return heap->layout.of[PY_MINOR_VERSION] < 10 ? last : 2 * last;
}

/* A call that is still being set up, or a shim that never gets further. */
static bool is_incomplete(Heap *heap, int64_t owner, Object code, int64_t offset)
{
    return has_field(heap, PY_CODE_FIRST_TRACEABLE) && offset >= -2 &&
           owner != heap->layout.of[PY_OWNER_GENERATOR] &&
           offset < 2 * (int64_t)field_uint(heap, code, PY_CODE_FIRST_TRACEABLE, 4);
}

bool add_python_frame(Heap *heap, PythonFrame frame, int64_t owner, PythonFrames *frames)
{
    frame.code = field_word(heap, frame.address, PY_FRAME_CODE) & ~(uint64_t)REFERENCE_TAG;
    const Code *code = code_at(heap, frame.code, field_word(heap, frame.address, PY_FRAME_GLOBALS));
    /* From 3.13 the only code inside the interpreter's image is the shim behind an inlined
     * __init__. It is constant, so a core need not hold it. */
    if (!code)
        return heap->layout.of[PY_MINOR_VERSION] >= 13 &&
               dump_module_at(heap->process->dump, frame.code);
    int64_t offset = bytecode_offset(heap, frame.address, frame.code);
    frame.function = code->function;
    frame.file = code->file;
    return is_incomplete(heap, owner, frame.code, offset) ||
           (code_line(code, offset, &frame.line) && VEC_PUSH(frames, frame));
}

/* Each call of the eval loop keeps a record on the C stack: in 3.10 and 3.11 a `cframe`, and from
 * 3.12 an entry frame, which follows the frames that the call runs. */
bool read_frames(Heap *heap, uint64_t state, int64_t interpreter, Map *seen, PythonFrames *frames)
{
    uint64_t cframe = field_word(heap, state, PY_THREAD_CFRAME), previous;
    uint64_t frame = has_field(heap, PY_THREAD_FRAME) ? field_word(heap, state, PY_THREAD_FRAME)
                                                      : field_word(heap, cframe, PY_CFRAME_FRAME);
    bool has_entry_frames = has_field(heap, PY_OWNER_ENTRY);
    for (size_t run = frames->count; frame; frame = previous) {
        if (map_get(seen, frame) || seen->count >= FRAMES_MAX ||
            !dump_read_uint(heap->process->dump, field_address(heap, frame, PY_FRAME_PREVIOUS), 8,
                            &previous) ||
            !map_put(seen, frame, heap))
            return false;
        int64_t owner = (int64_t)field_uint(heap, frame, PY_FRAME_OWNER, 1);
        if (has_entry_frames && owner >= heap->layout.of[PY_OWNER_ENTRY]) {
            if (owner > heap->layout.of[PY_OWNER_ENTRY] + 1)
                return false;
            while (run < frames->count)
                frames->items[run++].anchor = frame;
            continue;
        }
        PythonFrame found = {frame, .interpreter = interpreter,
                             .anchor = has_entry_frames ? 0 : cframe, .physical = UNPLACED};
        if (!add_python_frame(heap, found, owner, frames))
            return false;
        if (!has_field(heap, PY_FRAME_IS_ENTRY) || field_uint(heap, frame, PY_FRAME_IS_ENTRY, 1))
            cframe = field_word(heap, cframe, PY_CFRAME_PREVIOUS);
    }
    return true;
}

Frame reported_frame(PythonFrame *frame, size_t index)
{
    return (Frame){.function = frame->function,
                   .file = frame->file,
                   .line = frame->line,
                   .trust = TRUST_CFI,
                   .repeat = 1,
                   .variables = frame->variables.items ? &frame->variables : NULL,
                   .interpreter = frame->interpreter,
                   .language = LANGUAGE_PYTHON,
                   .host = NO_HOST,
                   .physical = (uint32_t)index};
}

ptrdiff_t physical_at(const Stack *stack, size_t first, uint64_t address)
{
    const StackFrame *frames = stack->frames.items;
    for (size_t i = first; i + 1 < stack->frames.count; i++) {
        /* A signal handler may have a stack of its own. */
        if (address >= frames[i].sp && address < frames[i + 1].sp && !frames[i].is_trampoline &&
            !frames[i + 1].after_gap)
            return (ptrdiff_t)i;
    }
    return UNPLACED;
}

static void place_by_anchors(Process *process, const Module *interpreter, const Stack *stack,
                             PythonFrames *frames)
{
    size_t first = 0;
    VEC_EACH (frame, frames) {
        ptrdiff_t index = physical_at(stack, first, frame->anchor);
        if (index == UNPLACED ||
            dump_module_at(process->dump, frame_address(&stack->frames.items[index])) !=
                interpreter)
            return;
        frame->physical = index;
        first = (size_t)index;
    }
}

/* Before 3.10 a frame has no pointer into the C stack, so match frames to calls of the eval loop by
 * counting. */
static void place_by_count(Process *process, const Stack *stack, PythonFrames *frames)
{
    AUTO_VEC VEC(ptrdiff_t) loops = {0};
    VEC_EACH (frame, &stack->frames) {
        if (frame->trust != TRUST_TAIL_CALL &&
            is_eval_loop(process_physical_function(process, frame_address(frame))) &&
            !VEC_PUSH(&loops, frame - stack->frames.items))
            return;
    }
    /* The innermost call may not have linked its frame yet. */
    size_t spare = loops.count - frames->count;
    if (!loops.items || spare > 1)
        return;
    for (size_t i = 0; i < frames->count; i++)
        frames->items[i].physical = loops.items[spare + i];
}

void place_frames(Process *process, const Module *interpreter, const Stack *stack,
                  PythonThread *thread)
{
    PythonFrames *frames = &thread->frames;
    if (frames->count && frames->items[0].anchor)
        place_by_anchors(process, interpreter, stack, frames);
    else if (frames->count && !thread->is_damaged)
        place_by_count(process, stack, frames);
}
