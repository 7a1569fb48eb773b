#include "languages/cpython/coroutines.h"

#include "languages/cpython/dicts.h"
#include "languages/cpython/frames.h"

enum { WRAPPERS_MAX = 4 };

/* Each has the object that it forwards to as its first member. */
static const char WRAPPERS[] =
    "coroutine_wrapper async_generator_asend async_generator_athrow anext_awaitable";

GeneratorTypes generator_types(Heap *heap, Object sys_modules)
{
    Object types = walk_to(heap, walk_dict(heap, sys_modules), "types");
    return (GeneratorTypes){{attribute_of(heap, types, "CoroutineType"),
                             attribute_of(heap, types, "GeneratorType"),
                             attribute_of(heap, types, "AsyncGeneratorType")}};
}

static Object unwrap(Heap *heap, const GeneratorTypes *types, Object object)
{
    for (unsigned depth = 0; depth < WRAPPERS_MAX; depth++) {
        const Type *type = type_of(heap, object);
        if (!type)
            break;
        for (size_t i = 0; i < COUNT_OF(types->items); i++) {
            if (type->address == types->items[i])
                return object;
        }
        /* A built-in type without a name passes if it leads to a generator. */
        if ((type->flags & IS_HEAP_TYPE) || (type->name && !in_word_list(WRAPPERS, type->name)) ||
            field_word(heap, type->address, PY_TYPE_BASIC_SIZE) <=
                field_address(heap, 0, PY_OBJECT_BODY))
            break;
        object = type->name ? first_member(heap, object)
                            : dump_peek_word(heap->process->dump,
                                             field_address(heap, object, PY_OBJECT_BODY));
    }
    return 0;
}

static int frame_state(Heap *heap, Object generator, uint64_t frame)
{
    return (int8_t)(has_field(heap, PY_GENERATOR_STATE)
                        ? field_uint(heap, generator, PY_GENERATOR_STATE, 1)
                        : field_uint(heap, frame, PY_FRAME_STATE, 1));
}

static CoroutineState state_of(Heap *heap, Object generator, uint64_t frame)
{
    if (!frame)
        return COROUTINE_FINISHED;
    if (has_field(heap, PY_GENERATOR_RUNNING))
        return field_uint(heap, generator, PY_GENERATOR_RUNNING, 1) ? COROUTINE_RUNNING
               : bytecode_offset(heap, frame, 0) < 0                ? COROUTINE_CREATED
                                                                    : COROUTINE_SUSPENDED;
    int state = frame_state(heap, generator, frame);
    int executing = heap->layout.of[PY_STATE_EXECUTING];
    return state == heap->layout.of[PY_STATE_CREATED] ? COROUTINE_CREATED
           : state < executing                        ? COROUTINE_SUSPENDED
           : state == executing                       ? COROUTINE_RUNNING
                                                      : COROUTINE_FINISHED;
}

Coroutine coroutine_at(Heap *heap, const GeneratorTypes *types, Object object)
{
    Object generator = unwrap(heap, types, object);
    if (!generator)
        return (Coroutine){COROUTINE_FOREIGN};
    /* From 3.11 the frame is part of the generator. */
    uint64_t frame = has_field(heap, PY_GENERATOR_STATE)
                         ? field_address(heap, generator, PY_GENERATOR_FRAME)
                         : field_word(heap, generator, PY_GENERATOR_FRAME);
    return (Coroutine){state_of(heap, generator, frame), frame};
}

/* Whether a suspended frame is at an `await` or a `yield from`. At a plain `yield`, the top of its
 * stack is something else, such as the generator of a `for` loop. */
static bool is_delegating(Heap *heap, const PythonFrame *frame)
{
    enum { INSTRUCTION = 2, RESUME_AFTER_YIELD_FROM = 2 };
    const int32_t *layout = heap->layout.of;
    uint64_t next;
    if (has_field(heap, PY_STATE_DELEGATING))
        return frame_state(heap, frame->address - (uint64_t)layout[PY_GENERATOR_FRAME], 0) >=
               layout[PY_STATE_DELEGATING];
    if (!has_field(heap, PY_OPCODE_YIELD_FROM)) {
        /* The next instruction is a RESUME, whose argument says what it follows. */
        next = field_word(heap, frame->address, PY_FRAME_INSTRUCTION) + INSTRUCTION;
        return dump_read_uint(heap->process->dump, next + 1, 1, &next) &&
               next >= RESUME_AFTER_YIELD_FROM;
    }
    /* The frame has stepped back, so as to run YIELD_FROM again. */
    next = field_address(heap, field_word(heap, frame->code, PY_CODE_BYTECODE), PY_BYTES_DATA) +
           (uint64_t)bytecode_offset(heap, frame->address, frame->code) + INSTRUCTION;
    return dump_read_uint(heap->process->dump, next, 1, &next) &&
           next == (uint64_t)layout[PY_OPCODE_YIELD_FROM];
}

/* What a delegating frame awaits is on top of its value stack. From 3.15 an index lies above it. */
static Object delegate_of(Heap *heap, uint64_t frame)
{
    uint64_t top = field_word(heap, frame, PY_FRAME_STACK_TOP);
    if (!has_field(heap, PY_FRAME_STACK_TOP))
        top = (has_field(heap, PY_FRAME_STACK) ? field_word(heap, frame, PY_FRAME_STACK)
                                               : field_address(heap, frame, PY_FRAME_SLOTS)) +
              8 * field_uint(heap, frame, PY_FRAME_STACK_DEPTH, 4);
    uint64_t below = heap->layout.of[PY_MINOR_VERSION] >= 15 ? 16 : 8;
    return word_at(heap, top - below) & ~(uint64_t)REFERENCE_TAG;
}

Stop read_await_chain(Heap *heap, const GeneratorTypes *types, Coroutine coroutine, size_t most,
                      PythonFrames *frames)
{
    while (coroutine.state != COROUTINE_FOREIGN && coroutine.state != COROUTINE_FINISHED) {
        size_t before = frames->count;
        if (before >= most)
            return STOP_FRAME_LIMIT;
        if (!add_python_frame(heap, (PythonFrame){coroutine.frame, .physical = UNPLACED},
                              heap->layout.of[PY_OWNER_GENERATOR], frames) ||
            frames->count == before)
            return STOP_MEMORY_MISSING;
        if (coroutine.state != COROUTINE_SUSPENDED || !is_delegating(heap, VEC_LAST(frames)))
            break;
        Object delegate = delegate_of(heap, coroutine.frame);
        if (!type_of(heap, delegate))
            return STOP_MEMORY_MISSING;
        coroutine = coroutine_at(heap, types, delegate);
    }
    return STOP_OUTERMOST;
}
