#include "languages/cpython/values.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "languages/cpython/dicts.h"

enum {
    DEPTH_MAX = 3,
    ITEMS_MAX = 16,
    CHARACTERS_MAX = 200,
    TEXT_MAX = 400, /* no further item is begun after so many bytes */
    DIGITS_MAX = 16,
    SET_SLOTS_MAX = 1 << 12,
};

static void append_value(Heap *heap, Text *text, Object object, unsigned depth);

static void append_quoted(Text *text, const uint32_t *characters, uint64_t length, bool is_bytes)
{
    size_t count = min_u64(length, CHARACTERS_MAX);
    bool has_single = false, has_double = false;
    for (size_t i = 0; i < count; i++) {
        has_single |= characters[i] == '\'';
        has_double |= characters[i] == '"';
    }
    char quote = has_single && !has_double ? '"' : '\'';
    text_printf(text, "%s%c", is_bytes ? "b" : "", quote);
    for (size_t i = 0; i < count; i++) {
        uint32_t c = characters[i];
        if (c == '\\' || c == (uint32_t)quote)
            text_printf(text, "\\%c", (char)c);
        else if (c == '\n' || c == '\r' || c == '\t')
            text_add(text, c == '\n' ? "\\n" : c == '\r' ? "\\r" : "\\t");
        else if (c < ' ' || (c >= 0x7f && (is_bytes || c <= 0xa0 || c == 0xad)))
            text_printf(text, "\\x%02x", c);
        else if (c >= 0xd800 && c <= 0xdfff)
            text_printf(text, "\\u%04x", c);
        else
            append_utf8(text, c);
    }
    text_printf(text, "%c", quote);
    if (count < length)
        text_printf(text, "... (%" PRIu64 " in all)", length);
}

static bool append_string(Heap *heap, Text *text, const Str *str, bool is_bytes)
{
    uint32_t characters[CHARACTERS_MAX];
    if (!str_read(heap, str, characters, CHARACTERS_MAX))
        return false;
    append_quoted(text, characters, str->length, is_bytes);
    return true;
}

static void append_int(Heap *heap, Text *text, const Int *number)
{
    enum { BILLION = 1000000000 };
    if (number->count > DIGITS_MAX) {
        uint32_t top = int_digit(heap, number, number->count - 1) | 1;
        text_printf(text, "<int of %" PRIu64 " bits>",
                    (number->count - 1) * DIGIT_BITS + 32 - (unsigned)__builtin_clz(top));
        return;
    }
    uint32_t groups[DIGITS_MAX + 2] = {0}; /* of nine decimal digits, the lowest first */
    size_t used = 1;
    for (uint64_t i = number->count; i--;) {
        uint64_t carry = int_digit(heap, number, i);
        for (size_t j = 0; j < used || carry; j++) {
            carry += (uint64_t)groups[j] << DIGIT_BITS;
            groups[j] = (uint32_t)(carry % BILLION);
            carry /= BILLION;
            used = max_u64(used, j + 1);
        }
    }
    text_printf(text, "%s%u", number->negative ? "-" : "", groups[--used]);
    while (used--)
        text_printf(text, "%09u", groups[used]);
}

/* The shortest digits that read back as the same number, laid out as Python does. */
static void append_float(Text *text, uint64_t bits)
{
    double value;
    char digits[32];
    memcpy(&value, &bits, sizeof value);
    if (!isfinite(value)) {
        text_add(text, isnan(value) ? "nan" : value < 0 ? "-inf" : "inf");
        return;
    }
    int precision = -1;
    do
        snprintf(digits, sizeof digits, "%.*e", ++precision, value);
    while (precision < 16 && strtod(digits, NULL) != value);
    int exponent = (int)strtol(strrchr(digits, 'e') + 1, NULL, 10);
    if (exponent < -4 || exponent >= 16)
        text_add(text, digits);
    else
        text_printf(text, "%.*f", precision > exponent ? precision - exponent : 1, value);
}

typedef struct {
    const char *open, *close;
    uint64_t size, shown;
} Items;

/* Whether there is room for another item; if so, it is begun. */
static bool begin_item(Text *text, Items *items, unsigned depth)
{
    if (items->shown >= min_u64(items->size, ITEMS_MAX) || depth >= DEPTH_MAX ||
        text->size >= TEXT_MAX)
        return false;
    text_add(text, items->shown++ ? ", " : items->open);
    return true;
}

static void end_items(Text *text, const Items *items)
{
    if (!items->shown)
        text_add(text, items->open);
    if (items->shown < items->size)
        text_printf(text, "%s... (%" PRIu64 " in all)", items->shown ? ", " : "", items->size);
    text_add(text, items->close);
}

static void append_array(Heap *heap, Text *text, uint64_t array, Items items, unsigned depth)
{
    while (begin_item(text, &items, depth))
        append_value(heap, text, word_at(heap, array + 8 * (items.shown - 1)), depth + 1);
    end_items(text, &items);
}

static void append_dict(Heap *heap, Text *text, Object dict, unsigned depth)
{
    Items items = {"{", "}", field_word(heap, dict, PY_DICT_USED)};
    for (DictWalk walk = walk_dict(heap, dict);
         walk_on(heap, &walk) && begin_item(text, &items, depth);) {
        append_value(heap, text, walk.key, depth + 1);
        text_add(text, ": ");
        append_value(heap, text, walk.value, depth + 1);
    }
    end_items(text, &items);
}

static void append_set(Heap *heap, Text *text, Object set, bool frozen, unsigned depth)
{
    Items items = {frozen ? "frozenset({" : "{", frozen ? "})" : "}",
                   field_word(heap, set, PY_SET_USED)};
    if (!items.size)
        items = (Items){frozen ? "frozenset(" : "set(", ")"};
    for (SetWalk walk = walk_set(heap, set, SET_SLOTS_MAX);
         walk_set_on(heap, &walk) && begin_item(text, &items, depth);)
        append_value(heap, text, walk.key, depth + 1);
    end_items(text, &items);
}

static bool append_scalar(Heap *heap, Text *text, Object object, const char *type)
{
    Str str = {0, field_word(heap, object, PY_OBJECT_SIZE), 1, UINT8_MAX};
    Int number;
    if (same_text(type, "str"))
        return str_open(heap, object, &str) && append_string(heap, text, &str, false);
    if (same_text(type, "bytes")) {
        str.data = field_address(heap, object, PY_BYTES_DATA);
        return append_string(heap, text, &str, true);
    }
    if (same_text(type, "bytearray")) {
        str.data = field_word(heap, object, PY_BYTEARRAY_DATA);
        text_add(text, "bytearray(");
        text_add(text, append_string(heap, text, &str, true) ? ")" : "<unreadable>)");
    } else if (same_text(type, "NoneType")) {
        text_add(text, "None");
    } else if (same_text(type, "float")) {
        append_float(text, first_member(heap, object));
    } else if (same_text(type, "bool") && int_open(heap, object, &number)) {
        text_add(text, number.count ? "True" : "False");
    } else if (same_text(type, "int") && int_open(heap, object, &number)) {
        append_int(heap, text, &number);
    } else {
        return false;
    }
    return true;
}

static void append_value(Heap *heap, Text *text, Object object, unsigned depth)
{
    const Type *type = type_of(heap, object), *class;
    /* A class of the program's may have any name, and any layout. */
    const char *built_in = type && !(type->flags & IS_HEAP_TYPE) ? type->name : NULL;
    uint64_t size = field_word(heap, object, PY_OBJECT_SIZE);
    if (!type)
        text_add(text, "<unreadable>");
    else if (same_text(built_in, "tuple"))
        append_array(heap, text, field_address(heap, object, PY_TUPLE_ITEMS),
                     (Items){"(", size == 1 ? ",)" : ")", size}, depth);
    else if (same_text(built_in, "list"))
        append_array(heap, text, field_word(heap, object, PY_LIST_ITEMS), (Items){"[", "]", size},
                     depth);
    else if (same_text(built_in, "dict"))
        append_dict(heap, text, object, depth);
    else if (same_text(built_in, "set") || same_text(built_in, "frozenset"))
        append_set(heap, text, object, same_text(built_in, "frozenset"), depth);
    else if ((type->flags & IS_TYPE) && (class = type_at(heap, object)) && class->name)
        text_printf(text, "<class '%s'>", class->name);
    else if (!append_scalar(heap, text, object, built_in))
        text_printf(text, "<%s at 0x%" PRIx64 ">", type->name ?: "object", object);
}

const char *value_text(Heap *heap, Object object)
{
    AUTO_FREE Text text = {0};
    if (!type_of(heap, object))
        return NULL;
    append_value(heap, &text, object, 0);
    return heap_keep(heap, &text);
}

/* Other arguments are the program's data, such as all the bytes that could not be decoded. */
static void append_argument(Heap *heap, Text *message, Object argument)
{
    Int number;
    const char *text = str_text(heap, argument);
    if (!text && !int_open(heap, argument, &number))
        return;
    text_add(message, message->size ? ", " : "");
    if (text)
        text_add(message, text);
    else
        append_int(heap, message, &number);
}

PythonException describe_python_exception(Heap *heap, Object type, Object value)
{
    AUTO_FREE Text message = {0};
    bool is_instance = is_a(heap, value, IS_EXCEPTION);
    const Type *class = is_instance ? type_of(heap, value) : type_at(heap, type);
    if (!class || !(class->flags & IS_EXCEPTION))
        return (PythonException){0};
    Object arguments = is_instance ? field_word(heap, value, PY_EXCEPTION_ARGUMENTS) : value;
    /* A Unicode error's second argument is the whole text. */
    bool holds_text = class->name && starts_with(class->name, "Unicode");
    append_argument(heap, &message, arguments);
    for (uint64_t i = 0; i < min_u64(tuple_size(heap, arguments), ITEMS_MAX); i++) {
        if (!holds_text || i + 1 == tuple_size(heap, arguments))
            append_argument(heap, &message, tuple_item(heap, arguments, i));
    }
    return (PythonException){class->name ?: "an exception",
                             message.size ? heap_keep(heap, &message) : NULL};
}
