#include "cause/pointer_flow.h"

enum { CODE_MAX = 256 << 10, STEPS_MAX = 4 << 20 };
enum { TABLE_MAX = 1024, TABLE_LOOK_BACK = 4096 };
static uint32_t index_of(const Flow *flow, const Node *of)
{
    return (uint32_t)(of - flow->nodes.items);
}

Node *flow_node_at(const Flow *flow, uint64_t address)
{
    Node *found = VEC_FLOOR(&flow->nodes, address);
    return found && found->address == address ? found : NULL;
}

static bool decode_part(Flow *flow, Disassembler *disassembler, Range part)
{
    size_t size = part.end - part.start;
    AUTO_FREE uint8_t *bytes = allocated(malloc(size + 1));
    if (!bytes ||
        elf_file_read(flow->file, part.start - flow->file->link_base, bytes, size) != size)
        return false;
    for (size_t at = 0; at < size;) {
        uint64_t address = part.start + at;
        Reader code = reader_over(bytes + at, min_u64(size - at, INSTRUCTION_WINDOW));
        Instruction found = flow->arch->decode(flow->arch, code, address);
        if (!found.length || found.transfer >= UNDECODABLE)
            return false;
        bool goes_on =
            found.transfer == GOES_ON || found.transfer == CALLS || found.transfer == BRANCHES;
        at += found.length;
        if (!VEC_PUSH(&flow->nodes, (Node){address, found.target, found.length, found.transfer,
                                           disassemble(disassembler, code, address), found.effect,
                                           found.amount, goes_on && at < size}))
            return false;
    }
    return true;
}

bool flow_decode(Flow *flow, Disassembler *disassembler, const Ranges *parts)
{
    uint64_t left = CODE_MAX;
    flow->budget = STEPS_MAX;
    VEC_EACH (part, parts) {
        if (part->end - part->start > left || !decode_part(flow, disassembler, *part))
            return false;
        left -= part->end - part->start;
    }
    if (!flow->nodes.count || !VEC_SORT(&flow->nodes))
        return false;
    VEC_LAST(&flow->nodes)->falls_through = false;
    const Node *entry = flow_node_at(flow, parts->items[0].start);
    flow->entry = entry ? index_of(flow, entry) : 0;
    return entry != NULL;
}

void flow_free(Flow *flow)
{
    VEC_FREE(&flow->nodes);
    VEC_FREE(&flow->table_jumps);
    VEC_FREE(&flow->table_targets);
    VEC_FREE(&flow->pending);
    VEC_FREE(&flow->escapes);
    map_free(&flow->origins);
    arena_free(&flow->arena);
}

/* A value on the way to a switch's jump: constant + scale * (an entry of the table). */
typedef struct {
    bool is_known, is_signed;
    uint8_t entry_size; /* 0 for a plain constant */
    uint64_t constant, table, scale;
} TableValue;

static TableValue table_value(Flow *flow, int number, uint32_t at, int depth);

static TableValue table_entry(Flow *flow, const Operation *load, uint32_t at, int depth)
{
    const Sum *sum = &load->sum;
    TableValue start = table_value(flow, sum->base, at, depth + 1);
    if (!start.is_known && sum->scale == 1) /* gcc -O0 swaps the two */
        start = table_value(flow, sum->index, at, depth + 1);
    return (TableValue){start.is_known && !start.entry_size && sum->index != NO_OPERAND &&
                            load->size && load->size <= 8,
                        true, load->size, .table = start.constant + (uint64_t)sum->displacement,
                        .scale = 1};
}

/* There is no graph yet, so this takes the nearest writer above. A wrong table only adds edges. */
static TableValue table_value(Flow *flow, int number, uint32_t at, int depth)
{
    if (number == NO_OPERAND)
        return (TableValue){.is_known = true};
    for (uint32_t left = TABLE_LOOK_BACK; at && left && depth < 8 && --flow->budget > 0; left--) {
        const Operation *writer = &flow_node(flow, --at)->operation;
        bool restores =
            !writer->accesses && flow_node(flow, at)->stack_amount > 0; /* an epilogue */
        if (!(writer->changed & register_bit(number)) || restores)
            continue;
        if (writer->effect == DOES_LOAD)
            return table_entry(flow, writer, at, depth);
        if (writer->effect != DOES_COMPUTE)
            break;
        TableValue base = table_value(flow, writer->sum.base, at, depth + 1);
        TableValue index = table_value(flow, writer->sum.index, at, depth + 1);
        index.scale *= (uint64_t)writer->sum.scale;
        TableValue both = index.entry_size ? index : base;
        both.is_known = base.is_known && index.is_known;
        both.constant = base.constant + index.constant + (uint64_t)writer->sum.displacement;
        return both;
    }
    return (TableValue){0};
}

static bool add_table_target(Flow *flow, uint64_t address)
{
    Node *target = flow_node_at(flow, address);
    if (target && !target->is_table_target) {
        target->is_table_target = true;
        VEC_ADD(&flow->table_targets, index_of(flow, target));
    }
    return target != NULL;
}

/* A table's length is not known, so it ends at the first entry that leads to no instruction. */
static bool read_table(Flow *flow, uint32_t jump)
{
    const Operation *operation = &flow_node(flow, jump)->operation;
    TableValue value = operation->accesses ? table_entry(flow, operation, jump, 0)
                                           : table_value(flow, operation->sum.base, jump, 0);
    size_t count = 0, size = value.entry_size;
    for (; value.is_known && size && count < TABLE_MAX && --flow->budget > 0; count++) {
        uint64_t entry = 0;
        if (elf_file_read(flow->file, value.table + count * size - flow->file->link_base, &entry,
                          size) != size)
            break;
        /* gcc's entries for AArch64 are signed, and clang's are not. */
        uint64_t negative = (uint64_t)sign_extend(entry, (unsigned)size * 8);
        if (!(add_table_target(flow, value.constant + entry * value.scale) |
              add_table_target(flow, value.constant + negative * value.scale)))
            break;
    }
    return count > 0;
}

static void pass_on_frame(Flow *flow, const Node *from, Node *to, NodeList *pending)
{
    int64_t sp = from->sp, fp = from->fp;
    bool has_fp = from->has_fp && !(from->operation.changed & register_bit(flow->arch->fp));
    if (from->stack_effect == SP_MOVES) {
        sp += from->stack_amount;
    } else if (from->stack_effect == FP_FROM_SP) {
        fp = sp + from->stack_amount;
        has_fp = true;
    } else if (from->stack_effect == SP_FROM_FP && from->has_fp) {
        sp = fp + from->stack_amount;
    } else { /* aligned, or after alloca: its slots get a range of their own */
        sp = -((int64_t)(index_of(flow, from) + 1) << 32);
    }
    if (to->has_sp && (!to->has_fp || (has_fp && fp == to->fp)))
        return;
    to->has_fp = has_fp && !to->has_sp;
    to->sp = to->has_sp ? to->sp : sp;
    to->fp = fp;
    to->has_sp = true;
    VEC_ADD(pending, index_of(flow, to));
}

/* Calls are passed last: what follows one that never returns may have another frame. */
static void follow_frame(Flow *flow)
{
    AUTO_VEC NodeList calls = {0};
    NodeList *pending = &flow->pending;
    flow_node(flow, flow->entry)->has_sp = true;
    flow_node(flow, flow->entry)->sp = -flow->arch->pushed_by_call;
    VEC_ADD(pending, flow->entry);
    for (size_t passed = 0; (pending->count || passed < calls.count) && --flow->budget > 0;) {
        bool is_new = pending->count;
        uint32_t index = is_new ? pending->items[--pending->count] : calls.items[passed++];
        Node *from = flow_node(flow, index);
        Node *target = from->transfer == CALLS ? NULL : flow_node_at(flow, from->target);
        if (is_new && from->transfer == CALLS)
            VEC_ADD(&calls, index);
        else if (from->falls_through)
            pass_on_frame(flow, from, from + 1, pending);
        if (target && from->target)
            pass_on_frame(flow, from, target, pending);
        if (flow->table_jumps.count && index == flow->table_jumps.items[0]) {
            VEC_EACH (each, &flow->table_targets)
                pass_on_frame(flow, from, flow_node(flow, *each), pending);
        }
    }
}

void flow_connect(Flow *flow, const Addresses *labels)
{
    VEC_EACH (from, &flow->nodes) {
        if (from->transfer != JUMPS && from->transfer != BRANCHES)
            continue;
        uint32_t index = index_of(flow, from);
        Node *target = from->target ? flow_node_at(flow, from->target) : NULL;
        if (target) {
            from->next_jump = target->first_jump;
            target->first_jump = index + 1;
        } else if (!from->target && read_table(flow, index)) {
            VEC_ADD(&flow->table_jumps, index);
        } else if (!from->target && labels->count) { /* perhaps a computed goto */
            VEC_ADD(&flow->table_jumps, index);
            VEC_EACH (label, labels)
                add_table_target(flow, *label);
        }
    }
    follow_frame(flow);
    VEC_EACH (each, &flow->nodes) {
        const Operation *operation = &each->operation;
        int64_t offset;
        if (operation->effect == DOES_COMPUTE && (uint8_t)operation->data[0] != flow->arch->sp &&
            each->stack_effect != FP_FROM_SP &&
            frame_offset(flow, each, operation->sum.base, &offset))
            VEC_ADD(&flow->escapes, (uint64_t)offset + (uint64_t)operation->sum.displacement);
    }
}
