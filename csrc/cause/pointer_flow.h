/* One function's code as a graph, and where the values in its registers and stack slots come from.
 * An instruction is known by its index, and a value "at" it is the one before it runs. Addresses
 * are as in the file. Use a Flow only within attempt_guard. */
#pragma once

#include "arch/arch.h"
#include "arch/operands.h"
#include "base/map.h"
#include "elf/elf_file.h"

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
    uint64_t address, target;
    uint8_t length;
    Transfer transfer;
    Operation operation;
    StackEffect stack_effect;
    int64_t stack_amount;
    bool falls_through, is_table_target, has_sp, has_fp;
    int64_t sp, fp;      /* from the CFA */
    uint32_t first_jump; /* of those that lead here, from 1; each has the next */
    uint32_t next_jump;
    uint32_t mark;
} Node;

typedef VEC(uint32_t) NodeList;

typedef struct {
    const Arch *arch;
    const ElfFile *file;
    VEC(Node) nodes;
    uint32_t entry;
    NodeList table_jumps, table_targets, pending;
    Addresses escapes; /* slots whose addresses are taken */
    Map origins;
    Arena arena;
    uint32_t mark;
    int64_t budget;
} Flow;

/* Set `arch` and `file` first. `parts` are the function's ranges, that of its entry first. */
bool flow_decode(Flow *flow, Disassembler *disassembler, const Ranges *parts);
/* Before this, clear `falls_through` of the calls that never return. `labels` may be jumped to. */
void flow_connect(Flow *flow, const Addresses *labels);
void flow_free(Flow *flow);
/* The instruction that starts there, or NULL. */
Node *flow_node_at(const Flow *flow, uint64_t address);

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
