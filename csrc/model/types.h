/* The types that fields.def is written in, described so that one walk can write, convert, compare
 * or free any part of a report. */
#pragma once

#include "base/vec.h"

typedef enum {
    FORM_FLAG,
    FORM_SIGNED,
    FORM_UNSIGNED,
    FORM_ADDRESS,
    FORM_WORD,
    FORM_MODULE,
    /* The strings differ in what becomes of a byte that is not UTF-8. */
    FORM_STRING, /* the four characters \xff */
    FORM_PATH,   /* a surrogate, as from os.fsdecode */
    FORM_NAME,   /* likewise, in any locale */
    FORM_ATTRIBUTES,
    FORM_SLICE,
    FORM_VECTOR,
    FORM_RECORD,
} Form;

/* What the JSON has for a value that is zero or empty. */
typedef enum {
    ALWAYS,
    OR_NULL,
    WITH_PREVIOUS, /* null if the field before it is, whatever its own value */
    IF_SET,        /* nothing */
} Presence;

typedef struct ModelType ModelType;

typedef struct {
    const char *name; /* NULL ends a record's fields */
    const ModelType *type;
    size_t offset;
    Presence presence;
    bool is_pointer;
} ModelField;

struct ModelType {
    Form form;
    size_t size;
    const char *name;                  /* of a record, in Python */
    const ModelField *(*fields)(void); /* of a record */
    const ModelType *item;             /* of a list */
    const char *const *words;
    size_t word_count;
};

/* How every list begins. */
typedef struct __attribute__((may_alias)) {
    void *items;
    size_t count;
} List;

/* Keys and values in turn. */
typedef struct {
    const char **items;
    size_t count;
} Attributes;

typedef bool Flag;
typedef int Integer;
typedef int64_t Long;
typedef uint32_t Count;
typedef uint64_t Size, Address;
typedef uint32_t ModuleIndex; /* into the report's modules, from 1; 0 for none */
typedef const char *String, *Hex, *SignalName, *Path, *Name;

extern const ModelType Flag_type, Integer_type, Long_type, Count_type, Size_type, Address_type,
    ModuleIndex_type, String_type, Hex_type, SignalName_type, Path_type, Name_type, Attributes_type;

#define FIELD_EACH(field, type)                                                                    \
    for (const ModelField *field = (type)->fields(); (field)->name; (field)++)

static inline void *list_item(const ModelType *type, const List *list, size_t index)
{
    return (char *)list->items + index * type->item->size;
}

/* The value of a record's field, or NULL if the JSON has null or nothing for it. */
const void *field_value(const ModelField *field, const void *record);
/* For the forms up to FORM_MODULE. */
uint64_t number_at(const ModelType *type, const void *value);
/* The value that a word stands for, or -1. */
int word_index(const ModelType *type, const char *word);

bool values_equal(const ModelType *type, const void *a, const void *b);
void value_free(const ModelType *type, void *value);
