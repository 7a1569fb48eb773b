/* One function's code as a graph, with the stack frame's size at each instruction. An instruction
 * is known by its index. Addresses are as in the file. Use a Flow only within attempt_guard. */
#pragma once

#include "arch/arch.h"
#include "arch/operands.h"
#include "base/map.h"
#include "elf/elf_file.h"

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

static inline Node *flow_node(const Flow *flow, uint32_t index)
{
    return &flow->nodes.items[index];
}

/* Where a base register points in the frame, if it is the stack or frame pointer. */
static inline bool frame_offset(const Flow *flow, const Node *at, int number, int64_t *offset)
{
    bool is_sp = number == flow->arch->sp;
    *offset = is_sp ? at->sp : at->fp;
    return is_sp ? at->has_sp : number == flow->arch->fp && at->has_fp;
}
