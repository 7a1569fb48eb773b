/* From an offset in an object to the member that lies there, as C and C++ write it.
 * Use these within attempt_guard. */
#pragma once

#include "dwarf/units.h"

/* Set `index`; the rest starts as zeros. */
typedef struct {
    DwarfIndex *index;
    Map definitions; /* by the address of a declaration */
    Arena arena;
    int visited;
} Types;

void types_free(Types *types);

/* The type of a variable, member or function, or that a pointer leads to, without typedefs and
 * qualifiers. Its `addr` is NULL for void. */
Dwarf_Die dwarf_type_of(Types *types, Dwarf_Die entry);
uint64_t size_of_type(Types *types, Dwarf_Die type); /* 0 if unknown */

typedef enum { TYPE_OTHER, TYPE_INTEGER, TYPE_POINTER, TYPE_REFERENCE } TypeClass;
TypeClass class_of_type(Dwarf_Die type);

/* A variable part of an offset. */
typedef struct {
    const char *text; /* NULL if it has no name */
    int64_t stride;   /* 0 if there is none */
} Subscript;

typedef struct {
    /* What is asked. */
    const char *root;
    bool root_is_pointer; /* to the object, and not the object itself */
    Dwarf_Die type;       /* of the object, and in the end of the member */
    int64_t offset;
    uint64_t size; /* 0 for the outermost member that starts there */
    Subscript subscript;
    bool wants_code;    /* a pointer to a function, */
    bool wants_pointer; /* or any pointer, to choose among a union's members */
    /* The answer. */
    const char *text;
    const char *outer_text;  /* without the insides of a library's class */
    const char *owner;       /* for a vtable pointer: the pointer or object that has it */
    bool is_exact;           /* it is a scalar of that size */
    bool is_unwrapped;       /* the pointer within a smart pointer or a container */
    bool is_untyped_pointer; /* in a class that is only declared */
    bool is_guess;           /* that such a class starts with a vtable pointer */
    bool may_be_bit_field;   /* so `text` is only the structure around it */
    const char *index;       /* as it is written in the subscript */
    int64_t array_start;     /* the offset of element 0 of the subscripted array */
    uint64_t element_size;
} Selection;

/* False if the type has nothing there, as after a cast. */
bool select_member(Types *types, Selection *selection);
