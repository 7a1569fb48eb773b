/* Names for the values of one function: its variables, and what was loaded through them.
 * Use these within attempt_guard. */
#pragma once

#include "cause/pointer_origins.h"
#include "dwarf/scopes.h"
#include "dwarf/types.h"

enum { NAMES_MAX = 6, SUBSCRIPTS_MAX = 4, GLOBAL_SCOPE = -1 };

typedef enum { NAMES_POINTER, NAMES_OBJECT, NAMES_INTEGER } NameKind;

/* The ways to read an index: `rax` may be `i` times 24, or 3 * `i` times 8. */
typedef struct {
    size_t count;
    struct {
        Subscript subscript;
        int64_t offset;
        int scope;
    } items[SUBSCRIPTS_MAX];
} Subscripts;

/* A value, as a named one plus an offset and perhaps an index. For an object, that is its address.
 */
typedef struct ValueName {
    const char *text;
    NameKind kind;
    Dwarf_Die type; /* of the object, or of what the pointer leads to */
    Origin origin;  /* of the named value */
    int64_t offset;
    const Subscripts *subscripts;   /* NULL if there is no index */
    int scope;                      /* the block of the function whose names it uses */
    int cost;                       /* the lowest is the most helpful */
    const char *owner;              /* if it is a vtable pointer, whose */
    bool is_guess;                  /* that it is one; only a call through it can confirm that */
    const struct ValueName *parent; /* the address that it was loaded from, or NULL */
} ValueName;

typedef struct {
    size_t count;
    ValueName items[NAMES_MAX];
} ValueNames;

typedef struct {
    Flow *flow;
    Function *function;
    uint32_t use; /* the instruction at which the names must hold */
    Scopes scopes;
    Types types;
    Arena arena;
    int steps;
} Namer;

void name_sum(Namer *namer, const Sum *sum, uint32_t at, ValueNames *names);
/* What lies at a named address; set the target's size first. `*scope` becomes that of the result.
 */
bool name_target(Namer *namer, const ValueName *address, Selection *target, int *scope);
/* The function that a direct call names. */
bool callee_of(Namer *namer, const Node *call, Dwarf_Die *callee);
