#include "languages/cpython/objects.h"

enum { TYPE_NAME_MAX = 256, TYPE_IS_READY = 1 << 12 };

void heap_free(Heap *heap)
{
    map_free(&heap->types);
    map_free(&heap->codes);
    map_free(&heap->qualified_names);
    map_free(&heap->searched_for_names);
    arena_free(&heap->arena);
}

const char *heap_keep(Heap *heap, const Text *text)
{
    return text->failed ? NULL : arena_strdup(&heap->arena, text_string(text));
}

uint64_t word_at(Heap *heap, uint64_t address)
{
    return dump_word(heap->process->dump, address);
}

uint64_t field_uint(Heap *heap, uint64_t base, Field field, size_t size)
{
    return base && has_field(heap, field)
               ? dump_uint(heap->process->dump, field_address(heap, base, field), size)
               : 0;
}

uint64_t field_word(Heap *heap, uint64_t base, Field field)
{
    return field_uint(heap, base, field, 8);
}

const Type *type_at(Heap *heap, Object address)
{
    Type *type = map_get(&heap->types, address);
    if (type)
        return type;
    uint64_t flags = field_word(heap, address, PY_TYPE_FLAGS);
    Object metatype = field_word(heap, address, PY_OBJECT_TYPE);
    if (!(flags & TYPE_IS_READY) || flags >> 32 ||
        !(field_word(heap, metatype, PY_TYPE_FLAGS) & IS_TYPE))
        return NULL;
    const char *name = process_string(heap->process, field_word(heap, address, PY_TYPE_NAME),
                                      TYPE_NAME_MAX, &heap->arena);
    return map_add_copy(&heap->types, address, &(Type){address, flags, name}, sizeof *type,
                        &heap->arena);
}

const Type *type_of(Heap *heap, Object object)
{
    return object % 8 ? NULL : type_at(heap, field_word(heap, object, PY_OBJECT_TYPE));
}

bool is_a(Heap *heap, Object object, uint64_t flag)
{
    const Type *type = type_of(heap, object);
    return type && (type->flags & flag);
}

bool type_is_named(Heap *heap, Object object, const char *name)
{
    const Type *type = type_of(heap, object);
    return type && same_text(type->name, name);
}

bool str_open(Heap *heap, Object object, Str *str)
{
    if (!is_a(heap, object, IS_STR))
        return false;
    const int32_t *layout = heap->layout.of;
    uint64_t state = field_uint(heap, object, PY_STR_STATE, 4);
    bool is_ascii = state >> layout[PY_STR_ASCII_BIT] & 1;
    str->width = state >> layout[PY_STR_KIND_BIT] & 7;
    str->length = field_word(heap, object, PY_STR_LENGTH);
    str->data = state >> layout[PY_STR_COMPACT_BIT] & 1
                    ? field_address(heap, object, is_ascii ? PY_STR_ASCII_DATA : PY_STR_DATA)
                    : field_word(heap, object, PY_STR_DATA);
    str->largest = is_ascii ? 0x7f : 0x10ffff;
    /* CPython ends every string with a zero, which a write over its tail destroys. */
    return (str->width == 1 || str->width == 2 || str->width == 4) && !(str->length >> 48) &&
           !dump_uint(heap->process->dump, str->data + str->length * str->width, str->width);
}

bool str_read(Heap *heap, const Str *str, uint32_t *characters, size_t limit)
{
    size_t count = min_u64(str->length, limit), size = count * str->width;
    if (dump_read(heap->process->dump, str->data, characters, size) != size)
        return false;
    /* Widened in place, from the end. */
    for (Reader narrow = reader_over(characters, size); count--;) {
        characters[count] = (uint32_t)read_uint_at(&narrow, count * str->width, str->width);
        if (characters[count] > str->largest)
            return false;
    }
    return true;
}

static const char *text_of(Heap *heap, Object object, bool may_hold_zeros)
{
    Str str;
    uint32_t characters[STR_MAX];
    if (!str_open(heap, object, &str) || !str_read(heap, &str, characters, STR_MAX))
        return NULL;
    AUTO_FREE Text text = {0};
    for (size_t i = 0; i < min_u64(str.length, STR_MAX); i++) {
        if (characters[i])
            append_utf8(&text, characters[i]);
        else if (may_hold_zeros)
            text_add(&text, "\\x00");
        else
            return NULL;
    }
    return heap_keep(heap, &text);
}

const char *str_text(Heap *heap, Object object)
{
    return text_of(heap, object, true);
}

const char *str_name(Heap *heap, Object object)
{
    return text_of(heap, object, false);
}

bool int_open(Heap *heap, Object object, Int *number)
{
    enum { SIGN_MASK = 3, NEGATIVE = 2, TAG_BITS = 3 };
    if (!is_a(heap, object, IS_INT))
        return false;
    number->digits = field_address(heap, object, PY_INT_DIGITS);
    if (has_field(heap, PY_INT_TAG)) {
        uint64_t tag = field_word(heap, object, PY_INT_TAG);
        number->negative = (tag & SIGN_MASK) == NEGATIVE;
        number->count = tag >> TAG_BITS;
    } else {
        uint64_t size = field_word(heap, object, PY_OBJECT_SIZE);
        number->negative = (int64_t)size < 0;
        number->count = number->negative ? -size : size;
    }
    return !(number->count >> 48);
}

uint32_t int_digit(Heap *heap, const Int *number, uint64_t index)
{
    uint64_t digit = 0;
    if (index < number->count)
        dump_read_uint(heap->process->dump, number->digits + 4 * index, 4, &digit);
    return (uint32_t)digit & ((1U << DIGIT_BITS) - 1);
}

uint64_t int_low_word(Heap *heap, const Int *number)
{
    uint64_t word = 0;
    for (unsigned i = 0; i * DIGIT_BITS < 64; i++)
        word |= (uint64_t)int_digit(heap, number, i) << (i * DIGIT_BITS);
    return word;
}

uint64_t tuple_size(Heap *heap, Object tuple)
{
    return is_a(heap, tuple, IS_TUPLE) ? field_uint(heap, tuple, PY_OBJECT_SIZE, 4) : 0;
}

Object tuple_item(Heap *heap, Object tuple, uint64_t index)
{
    return word_at(heap, field_address(heap, tuple, PY_TUPLE_ITEMS) + 8 * index);
}

Object first_member(Heap *heap, Object object)
{
    return field_word(heap, object, PY_OBJECT_BODY);
}
