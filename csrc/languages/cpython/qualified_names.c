#include "languages/cpython/qualified_names.h"

#include "languages/cpython/dicts.h"

enum { DEPTH_MAX = 8, VISITS_MAX = 1 << 18 };

typedef struct {
    Heap *heap;
    size_t visits;
} Search;

static void remember(Heap *heap, Object code, Object name)
{
    if (is_a(heap, name, IS_STR) && !map_get(&heap->qualified_names, code))
        map_add(&heap->qualified_names, code, (void *)(uintptr_t)name);
}

/* The compiler loads a nested function's code and then its qualified name. */
static void search_constants(Search *search, Object code, unsigned depth)
{
    Heap *heap = search->heap;
    Object constants = field_word(heap, code, PY_CODE_CONSTANTS);
    uint64_t count = depth < DEPTH_MAX && map_add_new(&heap->searched_for_names, code)
                         ? tuple_size(heap, constants)
                         : 0;
    for (uint64_t i = 0; i + 1 < count && search->visits++ < VISITS_MAX; i++) {
        Object constant = tuple_item(heap, constants, i);
        if (!type_is_named(heap, constant, "code"))
            continue;
        remember(heap, constant, tuple_item(heap, constants, i + 1));
        search_constants(search, constant, depth + 1);
    }
}

static void search_object(Search *search, Object object, unsigned depth);

static void search_values(Search *search, DictWalk walk, unsigned depth)
{
    while (search->visits < VISITS_MAX && walk_on(search->heap, &walk))
        search_object(search, walk.value, depth + 1);
}

static void search_function(Search *search, Object function, unsigned depth)
{
    Heap *heap = search->heap;
    Object code = field_word(heap, function, PY_FUNCTION_CODE);
    Object closure = field_word(heap, function, PY_FUNCTION_CLOSURE);
    /* functools.wraps renames a wrapper, and keeps what it wraps in the closure. */
    if (!attribute_of(heap, function, "__wrapped__"))
        remember(heap, code, field_word(heap, function, PY_FUNCTION_NAME));
    search_constants(search, code, 0);
    for (uint64_t i = 0; i < tuple_size(heap, closure) && search->visits < VISITS_MAX; i++)
        search_object(search, first_member(heap, tuple_item(heap, closure, i)), depth + 1);
}

static void search_object(Search *search, Object object, unsigned depth)
{
    Heap *heap = search->heap;
    const Type *type = type_of(heap, object);
    if (search->visits++ >= VISITS_MAX || !type || depth > DEPTH_MAX)
        return;
    if (type->flags & IS_TYPE) {
        if ((field_word(heap, object, PY_TYPE_FLAGS) & IS_HEAP_TYPE) &&
            map_add_new(&heap->searched_for_names, object))
            search_values(search, walk_attributes(heap, object), depth);
    } else if (same_text(type->name, "function")) {
        if (map_add_new(&heap->searched_for_names, object))
            search_function(search, object, depth);
    } else if (in_word_list("staticmethod classmethod property", type->name)) {
        search_object(search, first_member(heap, object), depth + 1);
    }
}

const char *qualified_name(Heap *heap, Object code, const char *bare, Object globals)
{
    if (map_add_new(&heap->searched_for_names, globals))
        search_values(&(Search){heap}, walk_dict(heap, globals), 0);
    const char *name = str_name(heap, (uintptr_t)map_get(&heap->qualified_names, code));
    size_t prefix = name && ends_with(name, bare) ? strlen(name) - strlen(bare) : 0;
    return prefix && name[prefix - 1] == '.' ? name : bare;
}
