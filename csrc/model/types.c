#include "model/types.h"

#include "base/reader.h"
#include "base/text.h"

#define PLAIN(name, form) const ModelType name##_type = {form, sizeof(name)}
PLAIN(Flag, FORM_FLAG);
PLAIN(Integer, FORM_SIGNED);
PLAIN(Long, FORM_SIGNED);
PLAIN(Count, FORM_UNSIGNED);
PLAIN(Size, FORM_UNSIGNED);
PLAIN(Address, FORM_ADDRESS);
PLAIN(ModuleIndex, FORM_MODULE);
PLAIN(String, FORM_STRING);
PLAIN(Hex, FORM_STRING);
PLAIN(SignalName, FORM_STRING);
PLAIN(Path, FORM_PATH);
PLAIN(Name, FORM_NAME);
const ModelType Attributes_type = {FORM_ATTRIBUTES, sizeof(Attributes), .item = &String_type};

uint64_t number_at(const ModelType *type, const void *value)
{
    uint64_t number = type->size == 1   ? *(const uint8_t *)value
                      : type->size == 4 ? *(const uint32_t *)value
                                        : *(const uint64_t *)value;
    return type->form == FORM_SIGNED ? (uint64_t)sign_extend(number, (unsigned)type->size * 8)
                                     : number;
}

static bool is_empty(const ModelType *type, const void *value)
{
    if (type->item)
        return !((const List *)value)->count;
    if (!type->fields)
        return !number_at(type, value); /* or a null string */
    FIELD_EACH (field, type) {
        if (!is_empty(field->is_pointer ? &Address_type : field->type,
                      (const char *)value + field->offset))
            return false;
    }
    return true;
}

const void *field_value(const ModelField *field, const void *record)
{
    const void *value = (const char *)record + field->offset;
    if (field->is_pointer)
        return *(const void *const *)value;
    if (field->presence == WITH_PREVIOUS)
        return field_value(field - 1, record) ? value : NULL;
    return field->presence == ALWAYS || !is_empty(field->type, value) ? value : NULL;
}

int word_index(const ModelType *type, const char *word)
{
    for (size_t i = 0; i < type->word_count; i++) {
        if (same_text(type->words[i], word))
            return (int)i;
    }
    return -1;
}

bool values_equal(const ModelType *type, const void *a, const void *b)
{
    if (!a || !b)
        return a == b;
    if (memcmp(a, b, type->size) == 0)
        return true;
    if (type->fields) {
        FIELD_EACH (field, type) {
            if (!values_equal(field->type, field_value(field, a), field_value(field, b)))
                return false;
        }
        return true;
    }
    if (!type->item)
        return type->form >= FORM_STRING && same_text(*(const String *)a, *(const String *)b);
    size_t count = ((const List *)a)->count;
    bool equal = count == ((const List *)b)->count;
    for (size_t i = 0; equal && i < count; i++)
        equal = values_equal(type->item, list_item(type, a, i), list_item(type, b, i));
    return equal;
}

/* What a pointer or a slice leads to lies in an arena, and holds no vector. */
static bool holds_vector(const ModelType *type)
{
    if (!type->fields)
        return type->form == FORM_VECTOR;
    FIELD_EACH (field, type) {
        if (!field->is_pointer && holds_vector(field->type))
            return true;
    }
    return false;
}

void value_free(const ModelType *type, void *value)
{
    if (type->fields) {
        FIELD_EACH (field, type) {
            if (!field->is_pointer)
                value_free(field->type, (char *)value + field->offset);
        }
    } else if (type->form == FORM_VECTOR) {
        const List *list = value;
        for (size_t i = holds_vector(type->item) ? list->count : 0; i--;)
            value_free(type->item, list_item(type, list, i));
        free(list->items);
        memset(value, 0, type->size);
    }
}
