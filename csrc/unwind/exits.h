/* Where a call in readable code can enter missing code, with no readable frame left in between:
 * straight through the PLT, or by way of tail calls. */
#pragma once

#include "unwind/library_functions.h"
#include "unwind/step.h"

enum { EXITS_MAX = 12 };

typedef struct {
    uint64_t entry;     /* 0 in a dump without offset tables */
    const char *import; /* may be NULL */
    Habits habits;
} Exit;

typedef struct {
    bool is_direct;  /* the call itself goes to the one exit */
    bool is_unbound; /* through a slot that the loader has yet to fill, so it has never returned */
    bool is_open;    /* it may also go anywhere, through a pointer */
    /* The call is through a function pointer; the exits are for its present value, which may have
     * changed. */
    bool is_by_variable;
    size_t count;
    Exit items[EXITS_MAX];
} Exits;

const Exits *exits_of_call(Unwinder *unwinder, uint64_t return_address);
/* The same for any call of the function that `address` is in. */
const Exits *exits_of_function(Unwinder *unwinder, uint64_t address);
/* The same for a call through a slot of an offset table. */
const Exits *exits_of_slot(Unwinder *unwinder, uint64_t slot);

/* Whether any of them may call the program in turn. */
bool calls_back(const Exits *exits);

static inline bool may_exit(const Exits *exits)
{
    return exits->count || exits->is_open || exits->is_by_variable;
}
