#include "languages/cpython/variables.h"

#include "languages/cpython/dicts.h"
#include "languages/cpython/values.h"

enum { FRAMES_MAX = 256, VARIABLES_MAX = 100 };
enum { CO_OPTIMIZED = 1, CO_VARARGS = 4, CO_VARKEYWORDS = 8 };

typedef struct {
    Variable items[VARIABLES_MAX];
    size_t count;
} Found;

static void add_variable(Heap *heap, Found *found, const char *name, Object value, bool is_argument)
{
    const Type *type = type_of(heap, value);
    if (name && value && found->count < VARIABLES_MAX)
        found->items[found->count++] =
            (Variable){name, type ? type->name : NULL, value_text(heap, value), is_argument};
}

static bool is_among(Heap *heap, Object names, uint64_t count, Object name)
{
    for (uint64_t i = 0; i < min_u64(count, VARIABLES_MAX); i++) {
        if (tuple_item(heap, names, i) == name) /* names are interned */
            return true;
    }
    return false;
}

/* Before 3.11 there are three lists of names, and an argument that a closure shares is in two. */
static void read_slots(Heap *heap, const PythonFrame *frame, uint64_t flags, Found *found)
{
    static const Field lists[] = {PY_CODE_SLOT_NAMES, PY_CODE_CELL_NAMES, PY_CODE_FREE_NAMES};
    Object code = frame->code, first_names = field_word(heap, code, lists[0]);
    uint64_t arguments = field_uint(heap, code, PY_CODE_ARGUMENTS, 4) +
                         field_uint(heap, code, PY_CODE_KEYWORD_ARGUMENTS, 4) +
                         !!(flags & CO_VARARGS) + !!(flags & CO_VARKEYWORDS);
    uint64_t slots = field_address(heap, frame->address, PY_FRAME_SLOTS);
    for (size_t list = 0; list < COUNT_OF(lists); list++) {
        Object names = field_word(heap, code, lists[list]);
        uint64_t count = tuple_size(heap, names);
        for (uint64_t i = 0; i < min_u64(count, VARIABLES_MAX); i++) {
            Object name = tuple_item(heap, names, i);
            Object value = word_at(heap, slots + 8 * i) & ~(uint64_t)REFERENCE_TAG;
            if (type_is_named(heap, value, "cell"))
                value = first_member(heap, value);
            add_variable(heap, found, str_text(heap, name), value,
                         is_among(heap, first_names, arguments, name));
        }
        slots += 8 * count;
    }
}

/* A module's or a class's body: its data, without what it imports and defines. */
static void read_namespace(Heap *heap, Object namespace, Found *found)
{
    DictWalk walk = walk_dict(heap, namespace);
    walk.count = min_u64(walk.count, 10 * (uint64_t)VARIABLES_MAX);
    while (found->count < VARIABLES_MAX && walk_on(heap, &walk)) {
        const Type *type = type_of(heap, walk.value);
        const char *name = str_text(heap, walk.key);
        if (name && !starts_with(name, "__") && type && !(type->flags & IS_TYPE) &&
            !in_word_list("module function builtin_function_or_method", type->name))
            add_variable(heap, found, name, walk.value, false);
    }
}

void read_variables(Heap *heap, PythonFrame *frame)
{
    Found found = {.count = 0};
    uint64_t flags = field_uint(heap, frame->code, PY_CODE_FLAGS, 4);
    read_slots(heap, frame, flags, &found);
    if (!(flags & CO_OPTIMIZED))
        read_namespace(heap, field_word(heap, frame->address, PY_FRAME_NAMESPACE), &found);
    /* Allocate at least one item, since NULL means that variables were not asked for. */
    Variable *copy = arena_alloc(&heap->arena, (found.count + 1) * sizeof *copy);

    if (!copy)
        return;
    frame->variables =
        (Variables){memcpy(copy, found.items, found.count * sizeof *copy), found.count};
}

bool python_read_variables(Python *python, Error *error)
{
    VEC_EACH (thread, &python->threads) {
        if (!progress_tick(python->heap->process->progress, "Reading Python variables",
                           (uint64_t)(thread - python->threads.items), python->threads.count))
            return fail_cancelled(error);
        for (size_t i = 0; i < min_u64(thread->frames.count, FRAMES_MAX); i++)
            read_variables(python->heap, &thread->frames.items[i]);
    }
    return !attempt_failed() || fail_memory(error);
}
