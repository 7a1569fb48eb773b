#include "dwarf/types.h"

#include <dwarf.h>
#include <inttypes.h>

#include "dwarf/definitions.h"

enum { NESTING_MAX = 32, VISITS_MAX = 1 << 17, WORD = 8 };

void types_free(Types *types)
{
    map_free(&types->definitions);
    arena_free(&types->arena);
}

static int tag_of(Dwarf_Die type)
{
    return type.addr ? dwarf_tag(&type) : DW_TAG_invalid;
}

static bool is_aggregate(Dwarf_Die type)
{
    int tag = tag_of(type);
    return tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type;
}

Dwarf_Die dwarf_type_of(Types *types, Dwarf_Die entry)
{
    if (entry.addr)
        entry = dwarf_holder_of(entry, DW_AT_type);
    for (int i = 0; entry.addr && i < NESTING_MAX; i++) {
        Dwarf_Die type;
        if (!dwarf_follow(&entry, DW_AT_type, &type))
            break;
        int tag = dwarf_tag(&type);
        if (tag != DW_TAG_typedef && tag != DW_TAG_const_type && tag != DW_TAG_volatile_type &&
            tag != DW_TAG_restrict_type && tag != DW_TAG_atomic_type)
            return dwarf_follow(&type, DW_AT_signature, &entry) ? entry : type;
        entry = type;
    }
    return (Dwarf_Die){0};
}

/* Compilers describe a class in full only in some units, such as the one with its vtable. */
static Dwarf_Die defined(Types *types, Dwarf_Die type)
{
    if (!is_aggregate(type) || !dwarf_hasattr(&type, DW_AT_declaration))
        return type;
    Dwarf_Die *known = map_get(&types->definitions, (uintptr_t)type.addr);
    enum { SEARCHES_MAX = 4 };
    if (!known && types->definitions.count < SEARCHES_MAX &&
        (known = arena_copy(&types->arena, &type, sizeof type))) {
        if (!starts_with(dwarf_own_name(&type) ?: "", "basic_"))
            map_add(&types->definitions, (uintptr_t)type.addr, known);
        find_class(types->index, known);
    }
    return known ? *known : type;
}

TypeClass class_of_type(Dwarf_Die type)
{
    switch (tag_of(type)) {
    case DW_TAG_pointer_type:
        return TYPE_POINTER;
    case DW_TAG_reference_type:
    case DW_TAG_rvalue_reference_type:
        return TYPE_REFERENCE;
    case DW_TAG_base_type:
        return dwarf_number(&type, DW_AT_encoding, 0) == DW_ATE_float ? TYPE_OTHER : TYPE_INTEGER;
    case DW_TAG_enumeration_type:
        return TYPE_INTEGER;
    default:
        return TYPE_OTHER;
    }
}

/* The lengths of an array's dimensions, with 0 for an unknown one. Returns their number. */
static size_t dimensions_of(Dwarf_Die array, uint64_t lengths[4])
{
    size_t count = 0;
    Dwarf_Die range;
    for (int more = dwarf_child(&array, &range); more == 0 && count < 4;
         more = dwarf_siblingof(&range, &range))
        lengths[count++] = dwarf_number(&range, DW_AT_count,
                                        dwarf_number(&range, DW_AT_upper_bound, UINT64_MAX) + 1);
    return count;
}

uint64_t size_of_type(Types *types, Dwarf_Die type)
{
    uint64_t count = 1, lengths[4];
    for (int depth = 0; tag_of(type) == DW_TAG_array_type && depth < NESTING_MAX; depth++) {
        for (size_t i = dimensions_of(type, lengths); i--;)
            count *= lengths[i];
        type = dwarf_type_of(types, type);
    }
    uint64_t otherwise = class_of_type(type) >= TYPE_POINTER ? WORD : 0;
    uint64_t size = type.addr ? count * dwarf_number(&type, DW_AT_byte_size, otherwise) : 0;
    return size <= UINT32_MAX ? size : 0;
}

/* As the operand of `.`, `->` or `[]`. */
static const char *operand(Types *types, const char *text)
{
    return *text == '*' || *text == '&' ? arena_printf(&types->arena, "(%s)", text) ?: "" : text;
}

static void step_to(Selection *at, const char *text, bool is_internal)
{
    bool was_outer = at->outer_text == at->text;
    at->text = text ?: "";
    at->root_is_pointer = false;
    if (was_outer && !is_internal)
        at->outer_text = at->text;
}

static void dereference(Types *types, Selection *at)
{
    if (at->root_is_pointer)
        step_to(at, arena_printf(&types->arena, "*%s", at->text), false);
}

/* `length` is 0 for an array that may be of any length. */
static bool select_element(Types *types, Selection *at, uint64_t size, uint64_t length,
                           int64_t start)
{
    if (!size)
        return false;
    int64_t within = (at->offset % (int64_t)size + (int64_t)size) % (int64_t)size;
    int64_t number = (at->offset - within) / (int64_t)size;
    Subscript *subscript = &at->subscript;
    bool is_variable = subscript->stride && (subscript->stride % (int64_t)size == 0 ||
                                             (size <= WORD && !is_aggregate(at->type)));
    if (!is_variable && length && (uint64_t)number >= length)
        return false;
    AUTO_FREE Text text = {0};
    const char *array = operand(types, at->text);
    size_t kept = strlen(array) - (ends_with(array, ".data()") ? strlen(".data()") : 0);
    if (!is_variable)
        text_printf(&text, "%" PRId64, number);
    else if (!subscript->text || subscript->stride != (int64_t)size)
        text_add(&text, "...");
    else if (number)
        text_printf(&text, "%s %c %" PRId64, subscript->text, number < 0 ? '-' : '+',
                    number < 0 ? -number : number);
    else
        text_add(&text, subscript->text);
    bool is_back = !is_variable && number == -1 && ends_with(array, ".end()");
    step_to(at,
            is_back
                ? arena_printf(&types->arena, "%.*sback()", (int)(kept - strlen("end()")), array)
                : arena_printf(&types->arena, "%.*s[%s]", (int)kept, array, text_string(&text)),
            false);
    if (is_variable) {
        at->index = arena_strdup(&types->arena, text.bytes);
        subscript->stride = 0;
        at->array_start = start;
        at->element_size = size;
    }
    at->offset = within;
    return true;
}

static bool descend(Types *types, Selection *at, int64_t asked, bool is_base, int depth);

static bool select_in_array(Types *types, Selection *at, int64_t asked, int depth)
{
    uint64_t lengths[4];
    size_t count = dimensions_of(at->type, lengths);
    at->type = defined(types, dwarf_type_of(types, at->type));
    dereference(types, at);
    for (size_t i = 0; i < count; i++) {
        uint64_t size = size_of_type(types, at->type);
        for (size_t inner = i + 1; inner < count; inner++)
            size *= lengths[inner];
        /* `T items[1]` at the end of a structure is longer than it says. */
        if (size > UINT32_MAX ||
            !select_element(types, at, size, lengths[i] > 1 ? lengths[i] : 0, asked - at->offset))
            return false;
    }
    return count && descend(types, at, asked, false, depth + 1);
}

/* UINT64_MAX for anything but data at a fixed place: a virtual base's place is an expression. */
static uint64_t start_of(Dwarf_Die *member)
{
    int tag = dwarf_tag(member);
    if ((tag != DW_TAG_member && tag != DW_TAG_inheritance) ||
        dwarf_hasattr(member, DW_AT_declaration) || dwarf_hasattr(member, DW_AT_bit_size))
        return UINT64_MAX;
    return dwarf_hasattr(member, DW_AT_data_member_location)
               ? dwarf_number(member, DW_AT_data_member_location, UINT64_MAX)
               : 0;
}

/* A tuple's elements all have one member name, in bases such as `_Head_base<1, T>`. */
static bool name_tuple_element(Types *types, Selection *at)
{
    const char *base = dwarf_own_name(&at->type) ?: "";
    if (!starts_with(base, "_Head_base<") && !starts_with(base, "__tuple_leaf<"))
        return false;
    dereference(types, at);
    size_t kept = strlen(at->text) - (ends_with(at->text, ".__base_") ? strlen(".__base_") : 0);
    step_to(at,
            arena_printf(&types->arena, "std::get<%lu>(%.*s)",
                         strtoul(strchr(base, '<') + 1, NULL, 10), (int)kept, at->text),
            false);
    return true;
}

static bool select_in_member(Types *types, Selection *at, Dwarf_Die *member, int64_t asked,
                             int depth)
{
    bool is_element = name_tuple_element(types, at);
    at->type = dwarf_type_of(types, *member);
    at->offset -= (int64_t)start_of(member);
    if (is_element)
        return descend(types, at, asked, false, depth + 1);
    const char *name = dwarf_tag(member) == DW_TAG_member ? dwarf_own_name(member) : NULL;
    if (name && starts_with(name, "_vptr")) {
        at->owner = at->text;
        name = "_vptr";
    }
    bool is_internal = name && (starts_with(name, "_M_") || starts_with(name, "__"));
    if (is_internal && at->root_is_pointer && at->outer_text == at->text)
        at->outer_text = arena_printf(&types->arena, "*%s", at->text);
    if (name && !(in_word_list("_M_elems __elems_", name) && !at->root_is_pointer))
        step_to(at,
                arena_printf(&types->arena, "%s%s%s", operand(types, at->text),
                             at->root_is_pointer ? "->" : ".", name),
                is_internal);
    return descend(types, at, asked, !name, depth + 1);
}

static bool is_wanted(Types *types, const Selection *selection)
{
    if (selection->wants_code)
        return tag_of(dwarf_type_of(types, selection->type)) == DW_TAG_subroutine_type;
    return !selection->wants_pointer || selection->is_untyped_pointer ||
           class_of_type(selection->type) >= TYPE_POINTER;
}

/* Empty members overlap others, so an exact one is preferred. In a union it must be the only one.
 */
static bool select_in_class(Types *types, Selection *at, int64_t asked, int depth)
{
    Selection best;
    size_t found = 0, exact = 0;
    Dwarf_Die type = at->type, member;
    bool is_union = dwarf_tag(&type) == DW_TAG_union_type;
    uint64_t size = size_of_type(types, type);
    uint64_t offset = (uint64_t)at->offset, nearest = 0;
    bool has_bit_fields = false;
    for (int more = dwarf_child(&type, &member); more == 0;
         more = dwarf_siblingof(&member, &member)) {
        uint64_t start = start_of(&member);
        nearest = start <= offset ? max_u64(nearest, start) : nearest;
        has_bit_fields |= dwarf_hasattr(&member, DW_AT_bit_size);
        if (++types->visited > VISITS_MAX)
            return false;
    }
    for (int more = dwarf_child(&type, &member); more == 0 && (is_union || !exact);
         more = dwarf_siblingof(&member, &member)) {
        Selection tried = *at;
        uint64_t start = start_of(&member);
        /* The nearest may be longer than its type says, or its type may be only declared. */
        if (start > offset ||
            (start != nearest &&
             offset - start >= size_of_type(types, dwarf_type_of(types, member))) ||
            !select_in_member(types, &tried, &member, asked, depth))
            continue;
        bool fits = tried.is_exact && (!is_union || is_wanted(types, &tried));
        if (fits || !exact)
            best = tried;
        found++;
        exact += fits;
    }
    if (found && (!is_union || exact == 1)) {
        *at = best;
        return true;
    }
    dereference(types, at);
    at->may_be_bit_field = has_bit_fields;
    return (uint64_t)at->offset < size && !at->subscript.stride && size > 1;
}

/* What to write after one of the standard library's objects for the pointer at `offset`. */
static const char *pointer_within(Dwarf_Die type, int64_t offset)
{
    const char *name = dwarf_own_name(&type) ?: "";
    if (offset)
        return offset == WORD && starts_with(name, "vector<") && !starts_with(name, "vector<bool")
                   ? ".end()"
                   : NULL;
    char stem[32] = {0};
    memcpy(stem, name, min_u64(strcspn(name, "<"), sizeof stem - 1));
    if (in_word_list("unique_ptr shared_ptr auto_ptr intrusive_ptr scoped_ptr atomic "
                     "__normal_iterator __wrap_iter",
                     stem))
        return "";
    return in_word_list("vector basic_string", stem) && !starts_with(name, "vector<bool")
               ? ".data()"
               : NULL;
}

/* The first word of a class that another library defines: a string's characters, or perhaps the
 * vtable pointer. */
static bool select_in_declared(Types *types, Selection *at)
{
    at->is_unwrapped = starts_with(dwarf_own_name(&at->type) ?: "", "basic_string<");
    at->owner = at->is_unwrapped ? NULL : at->text;
    at->is_untyped_pointer = at->is_exact = true;
    at->is_guess = !at->is_unwrapped;
    const char *member = at->is_unwrapped ? "data()" : "_vptr", *text = operand(types, at->text);
    const char *arrow = at->root_is_pointer ? "->" : ".";
    dereference(types, at);
    at->text =
        arena_printf(&types->arena, "%s%s%s", at->is_unwrapped ? operand(types, at->text) : text,
                     at->is_unwrapped ? "." : arrow, member)
            ?: "";
    return true;
}

static bool descend(Types *types, Selection *at, int64_t asked, bool is_base, int depth)
{
    if (depth > NESTING_MAX || !at->type.addr || at->offset < 0)
        return false;
    if (!at->size && !at->offset && !at->subscript.stride && !is_base) {
        dereference(types, at);
        return true;
    }
    if (tag_of(at->type) == DW_TAG_array_type)
        return select_in_array(types, at, asked, depth);
    if (!is_aggregate(at->type)) {
        uint64_t size = size_of_type(types, at->type);
        dereference(types, at);
        at->is_exact = !at->offset && size == at->size;
        return (uint64_t)at->offset < size && !at->subscript.stride;
    }
    Selection whole = *at;
    at->type = defined(types, at->type);
    if (dwarf_hasattr(&at->type, DW_AT_declaration) && !at->offset && at->size == WORD &&
        !at->subscript.stride)
        return select_in_declared(types, at);
    if (!select_in_class(types, at, asked, depth))
        return false;
    const char *suffix = is_base ? NULL : pointer_within(whole.type, whole.offset);
    /* A class of the program's own may be called `vector` too. */
    if (whole.offset && !ends_with(at->text, "._M_finish") && !ends_with(at->text, "__end_"))
        suffix = NULL;
    if (suffix && at->is_exact && class_of_type(at->type) == TYPE_POINTER) {
        dereference(types, &whole);
        at->text = arena_printf(&types->arena, "%s%s",
                                *suffix ? operand(types, whole.text) : whole.text, suffix)
                       ?: "";
        at->outer_text = whole.outer_text;
        at->is_unwrapped = true;
    }
    return true;
}

bool select_member(Types *types, Selection *selection)
{
    enum { OFFSET_MAX = 1 << 30 };
    int64_t asked = selection->offset, stride = selection->subscript.stride;
    selection->text = selection->outer_text = selection->root;
    selection->type = defined(types, selection->type);
    if (asked > OFFSET_MAX || asked < -OFFSET_MAX)
        return false;
    uint64_t size = size_of_type(types, selection->type);
    bool is_scalar = !is_aggregate(selection->type);
    /* Past the end of `*p` is `p[1]` for a char. For a structure it is more often a derived one. */
    bool is_element = is_scalar ? stride || asked || ends_with(selection->root, ".data()")
                                : size && (stride == (int64_t)size ||
                                           (!stride && ends_with(selection->root, ".data()")));
    if (selection->root_is_pointer && is_element && !select_element(types, selection, size, 0, 0))
        return false;
    return descend(types, selection, asked, false, 0);
}
