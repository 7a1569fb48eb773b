/* Reads Python objects out of a dump. An object is its address, and 0 stands for anything that is
 * absent, unreadable or of the wrong type. */
#pragma once

#include "languages/cpython/layout.h"
#include "process/process.h"

typedef uint64_t Object;
enum { REFERENCE_TAG = 3 }; /* from 3.14, flags in the references that a frame holds */

typedef struct PythonHeap {
    Process *process;
    Layout layout;
    Arena arena; /* holds every string and record that is read */
    Map types, codes, qualified_names, searched_for_names;

} Heap;

/* tp_flags; the stable ABI fixes these. */
enum {
    IS_HEAP_TYPE = 1 << 9,
    IS_INT = 1 << 24,
    IS_LIST = 1 << 25,
    IS_TUPLE = 1 << 26,
    IS_BYTES = 1 << 27,
    IS_STR = 1 << 28,
    IS_DICT = 1 << 29,
    IS_EXCEPTION = 1 << 30,
};
#define IS_TYPE ((uint64_t)1 << 31)

typedef struct {
    Object address;
    uint64_t flags;
    const char *name; /* NULL where it is in a file that was not found */
} Type;

void heap_free(Heap *heap);

const char *heap_keep(Heap *heap, const Text *text);

static inline bool has_field(const Heap *heap, Field field)
{
    return heap->layout.of[field] != NONE;
}

static inline uint64_t field_address(const Heap *heap, uint64_t base, Field field)
{
    return base + (uint64_t)(int64_t)heap->layout.of[field];
}

uint64_t word_at(Heap *heap, uint64_t address);
/* These give 0 if `base` is 0, or if the build or the dump lacks the field. */
uint64_t field_uint(Heap *heap, uint64_t base, Field field, size_t size);
uint64_t field_word(Heap *heap, uint64_t base, Field field);

const Type *type_of(Heap *heap, Object object); /* NULL unless it looks like an object */
const Type *type_at(Heap *heap, Object type);
bool is_a(Heap *heap, Object object, uint64_t flag);
bool type_is_named(Heap *heap, Object object, const char *name);

typedef struct {
    uint64_t data, length;
    unsigned width;   /* bytes for each character */
    uint32_t largest; /* a character above this means that the string was overwritten */
} Str;

bool str_open(Heap *heap, Object object, Str *str);
/* Reads at most `limit` characters. Returns false if the dump lacks some. */
bool str_read(Heap *heap, const Str *str, uint32_t *characters, size_t limit);

/* As UTF-8, cut at STR_MAX characters. */
enum { STR_MAX = 4096 };
const char *str_text(Heap *heap, Object object);
/* The same for the name of a function or file, in which a zero can only be damage. */
const char *str_name(Heap *heap, Object object);

enum { DIGIT_BITS = 30 };
typedef struct {
    uint64_t digits, count;
    bool negative;
} Int;

bool int_open(Heap *heap, Object object, Int *number);
uint32_t int_digit(Heap *heap, const Int *number, uint64_t index);
uint64_t int_low_word(Heap *heap, const Int *number); /* of its magnitude */

uint64_t tuple_size(Heap *heap, Object tuple);
Object tuple_item(Heap *heap, Object tuple, uint64_t index);
/* A cell's content, a static or class method's function, a property's getter, a weak reference's
 * target. */
Object first_member(Heap *heap, Object object);
