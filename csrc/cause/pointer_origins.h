/* Where the values in a function's registers and stack slots come from. A value "at" an instruction
 * is the one before it runs. */
#pragma once

#include "cause/pointer_flow.h"

enum { IN_FRAME = -2, DEFINITIONS_MAX = 16 };
/* In place of an instruction: the value came with the call, or by a way that is not known. */
static const uint32_t BY_CALLER = UINT32_MAX, BY_UNKNOWN = UINT32_MAX - 1;

typedef struct {
    int8_t number; /* of a register, or IN_FRAME */
    uint8_t size;
    int64_t slot; /* from the canonical frame address (CFA) */
} Place;

typedef enum {
    FROM_NUMBER,
    FROM_ADDRESS, /* of the module's code or data */
    FROM_FRAME,   /* the CFA */
    FROM_ENTRY,   /* `id` is the register */
    FROM_CODE,    /* `id` stands for the instructions that may have made it */
} OriginKind;

/* A value, as a constant away from one that was not copied from any other. */
typedef struct {
    OriginKind kind;
    uint64_t id, offset;
    bool is_narrow;    /* it passed through 32 bits */
    bool crosses_call; /* in a register that the callee was free to change */
} Origin;

typedef struct {
    uint32_t count; /* may exceed what `items` holds */
    uint32_t items[DEFINITIONS_MAX];
    uint64_t id;
    bool crosses_call;
} Definitions;

/* The instructions that may have been the last to write a place. */
Definitions flow_definitions(Flow *flow, Place place, uint32_t at);

/* What an instruction puts in a place: a sum, or the `loaded` bytes at it. */
typedef struct {
    Sum sum;
    uint8_t loaded;
    bool is_narrow;
} Source;

bool flow_source(const Flow *flow, uint32_t definition, Place place, Source *source);
Origin flow_origin(Flow *flow, Place place, uint32_t at);
/* That of what one instruction puts in a place. */
Origin flow_defined_origin(Flow *flow, Place place, uint32_t definition);
/* That of the base and the displacement; the index is left out. */
Origin flow_sum_origin(Flow *flow, const Sum *sum, uint32_t at);
/* Whether, as far as this function's own stores go, the memory from which `load` read `loaded`
 * still holds that at `at`, or that plus `*change`, as after `*s->cursor++`. */
bool flow_keeps(Flow *flow, const Source *source, Origin loaded, uint32_t load, uint32_t at,
                int64_t *change);

static inline Place in_register(int number)
{
    return (Place){.number = (int8_t)number};
}

static inline bool same_root(Origin a, Origin b)
{
    return a.kind == b.kind && a.id == b.id;
}

static inline bool same_origin(Origin a, Origin b)
{
    return same_root(a, b) && a.offset == b.offset;
}
