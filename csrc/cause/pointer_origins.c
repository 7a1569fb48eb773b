#include "cause/pointer_origins.h"

enum { COPIES_MAX = 24 };
/* How far past an address that is taken a callee is assumed to write. */
enum { ESCAPE_REACH = 128 };

static void visit(Flow *flow, uint32_t index)
{
    if (flow_node(flow, index)->mark != flow->mark) {
        flow_node(flow, index)->mark = flow->mark;
        VEC_ADD(&flow->pending, index);
    }
}

/* False if none is known, as at a landing pad. */
static bool visit_predecessors(Flow *flow, uint32_t index)
{
    const Node *at = flow_node(flow, index);
    bool is_fallen_into = index && at[-1].falls_through;
    if (is_fallen_into)
        visit(flow, index - 1);
    for (uint32_t jump = at->first_jump; jump; jump = flow_node(flow, jump - 1)->next_jump)
        visit(flow, jump - 1);
    for (size_t i = 0; at->is_table_target && i < flow->table_jumps.count; i++, flow->budget--)
        visit(flow, flow->table_jumps.items[i]);
    return is_fallen_into || at->first_jump || at->is_table_target;
}

static void start_walk(Flow *flow)
{
    flow->mark++;
    flow->pending.count = 0;
}

static uint64_t size_accessed(const Operation *operation)
{
    enum { WIDEST = 64 };
    return (uint64_t)(operation->size ?: WIDEST) << operation->is_pair;
}

static bool overlap(uint64_t start, uint64_t size, uint64_t other_start, uint64_t other_size)
{
    return start - other_start < other_size || other_start - start < size;
}

static bool writes_slot(const Flow *flow, const Node *at, Place place, bool has_escaped)
{
    const Operation *operation = &at->operation;
    int64_t offset;
    if (at->stack_effect == SP_MOVES && at->has_sp && at->stack_amount < 0 && place.slot < at->sp &&
        place.slot >= at->sp + at->stack_amount && !operation->accesses)
        return true; /* a push, or the frame's allocation */
    if (at->transfer == CALLS || operation->changed == UINT32_MAX)
        return has_escaped || at->transfer != CALLS;
    if (!operation->writes)
        return false;
    if (!frame_offset(flow, at, operation->sum.base, &offset) || operation->sum.index != NO_OPERAND)
        return has_escaped;
    return overlap((uint64_t)offset + (uint64_t)operation->sum.displacement,
                   size_accessed(operation), (uint64_t)place.slot, place.size);
}

static void add_definition(Definitions *found, uint32_t index)
{
    if (found->count < DEFINITIONS_MAX)
        found->items[found->count] = index;
    found->count++;
    found->id += hash_word(1, index);
}

Definitions flow_definitions(Flow *flow, Place place, uint32_t at)
{
    Definitions found = {.id = hash_word((uint8_t)place.number, (uint64_t)place.slot)};
    uint32_t bit = register_bit(place.number);
    bool has_escaped = false;
    for (size_t i = 0; !bit && i < flow->escapes.count; i++, flow->budget--)
        has_escaped |= (uint64_t)place.slot - flow->escapes.items[i] < ESCAPE_REACH;
    start_walk(flow);
    for (uint32_t index = at;;) {
        bool has_predecessors = visit_predecessors(flow, index);
        if (index == flow->entry)
            add_definition(&found, BY_CALLER);
        else if (!has_predecessors && flow_node(flow, index)->operation.effect != DOES_NOTHING)
            add_definition(&found, BY_UNKNOWN);
        for (bool writes = true; writes;) {
            if (--flow->budget <= 0 || (!flow->pending.count && !found.count))
                return (Definitions){1, {BY_UNKNOWN}, hash_word(found.id, at)};
            if (!flow->pending.count)
                return found;
            index = flow->pending.items[--flow->pending.count];
            const Node *each = flow_node(flow, index);
            bool calls = each->transfer == CALLS;
            /* gcc keeps a value in a caller-saved register if it has seen the callee. */
            found.crosses_call |= calls && (bit & ~flow->arch->callee_saved);
            writes = bit ? bit & (calls ? flow->arch->operands->results : each->operation.changed)
                         : writes_slot(flow, each, place, has_escaped);
            if (writes)
                add_definition(&found, index);
        }
    }
}

bool flow_source(const Flow *flow, uint32_t definition, Place place, Source *source)
{
    if (definition >= BY_UNKNOWN || flow_node(flow, definition)->transfer == CALLS)
        return false;
    const Operation *operation = &flow_node(flow, definition)->operation;
    *source = (Source){operation->sum};
    if (place.number == IN_FRAME) {
        int64_t start;
        if (operation->effect != DOES_STORE || operation->size != place.size ||
            operation->sum.index != NO_OPERAND ||
            !frame_offset(flow, flow_node(flow, definition), operation->sum.base, &start))
            return false;
        uint64_t skip = (uint64_t)place.slot - (uint64_t)(start + operation->sum.displacement);
        *source = (Source){sum_of(operation->data[skip != 0], 0), .is_narrow = place.size < 8};
        return (!skip || skip == place.size) && source->sum.base != NO_OPERAND;
    }
    bool is_second = place.number == operation->data[1];
    if (operation->effect == DOES_LOAD && (is_second || place.number == operation->data[0])) {
        source->sum.displacement += is_second ? operation->size : 0;
        source->loaded = operation->size;
        return source->loaded;
    }
    if (operation->step && place.number == operation->sum.base) {
        source->sum = sum_of(place.number, operation->step);
        return true;
    }
    source->is_narrow = operation->is_narrow && operation->sum.base != NO_OPERAND;
    return operation->effect == DOES_COMPUTE && place.number == operation->data[0];
}

static Origin find_origin(Flow *flow, Place place, uint32_t at, int depth);

static Origin sum_origin(Flow *flow, const Sum *sum, uint32_t at, int depth)
{
    /* In a program at a fixed address, an address is a plain number. */
    uint64_t first = flow->file->link_base;
    bool is_address = sum->is_address || (first && (uint64_t)sum->displacement >= first);
    Origin origin = sum->base == NO_OPERAND
                        ? (Origin){is_address ? FROM_ADDRESS : FROM_NUMBER}
                        : find_origin(flow, in_register(sum->base), at, depth + 1);
    origin.offset += (uint64_t)sum->displacement;
    return origin;
}

static Origin defined_origin(Flow *flow, Place place, uint32_t definition, int depth)
{
    Origin own = {FROM_CODE,
                  hash_word(hash_word((uint8_t)place.number, (uint64_t)place.slot), definition)};
    Source source;
    if (definition == BY_CALLER && place.number != IN_FRAME)
        return (Origin){FROM_ENTRY, (uint64_t)place.number};
    if (!flow_source(flow, definition, place, &source) || depth > COPIES_MAX)
        return own;
    Origin origin = sum_origin(flow, &source.sum, definition, depth);
    if (source.sum.index != NO_OPERAND) {
        Origin index = find_origin(flow, in_register(source.sum.index), definition, depth + 1);
        if (index.kind != FROM_NUMBER)
            return own;
        origin.offset += index.offset * (uint64_t)source.sum.scale;
    }
    origin.is_narrow |= source.is_narrow;
    if (!source.loaded)
        return origin;
    return origin.kind == FROM_FRAME
               ? find_origin(flow, (Place){IN_FRAME, source.loaded, (int64_t)origin.offset},
                             definition, depth + 1)
               : own;
}

/* The place that an instruction copies to `place`, as a move, a spill or a reload does. */
static bool copied_from(const Flow *flow, uint32_t definition, Place place, Place *from)
{
    Source source;
    int64_t offset;
    if (!flow_source(flow, definition, place, &source) || source.is_narrow ||
        source.sum.base == NO_OPERAND || source.sum.index != NO_OPERAND)
        return false;
    if (!frame_offset(flow, flow_node(flow, definition), source.sum.base, &offset)) {
        *from = in_register(source.sum.base);
        return !source.loaded && !source.sum.displacement;
    }
    *from = (Place){IN_FRAME, source.loaded, offset + source.sum.displacement};
    return source.loaded == flow->arch->word;
}

typedef struct {
    Place place;
    uint32_t definition;
} Copy;

typedef struct {
    size_t count;
    Copy items[4 * DEFINITIONS_MAX];
} Copies;

static bool add_copies(Copies *copies, Place place, const Definitions *found)
{
    for (size_t i = 0; i < found->count; i++) {
        if (i == DEFINITIONS_MAX || found->items[i] == BY_UNKNOWN ||
            copies->count == COUNT_OF(copies->items))
            return false;
        bool is_new = true;
        for (const Copy *each = copies->items; each < copies->items + copies->count; each++)
            is_new &= each->definition != found->items[i] || each->place.number != place.number ||
                      each->place.slot != place.slot;
        if (is_new)
            copies->items[copies->count++] = (Copy){place, found->items[i]};
    }
    return true;
}

/* Where paths join, as in a loop that spills and reloads a register: whether all of them bring
 * copies of one value. */
static bool common_origin(Flow *flow, Place place, const Definitions *found, int depth,
                          Origin *common)
{
    Copies copies = {0};
    size_t sources = 0;
    if (!add_copies(&copies, place, found))
        return false;
    for (const Copy *each = copies.items; each < copies.items + copies.count; each++) {
        Place from;
        if (found->count > 1 && copied_from(flow, each->definition, each->place, &from)) {
            Definitions earlier = flow_definitions(flow, from, each->definition);
            if (!add_copies(&copies, from, &earlier))
                return false;
            continue;
        }
        Origin origin = defined_origin(flow, each->place, each->definition, depth);
        if (sources++ && !same_origin(origin, *common))
            return false;
        origin.is_narrow |= common->is_narrow;
        *common = origin;
    }
    common->crosses_call = found->crosses_call;
    return sources > 0;
}

static Origin find_origin(Flow *flow, Place place, uint32_t at, int depth)
{
    int64_t offset;
    if (frame_offset(flow, flow_node(flow, at), place.number, &offset))
        return (Origin){FROM_FRAME, .offset = (uint64_t)offset};
    uint64_t key = hash_word((uint64_t)at << 16 | (uint8_t)place.number << 8 | place.size,
                             (uint64_t)place.slot);
    Origin *origin = map_get(&flow->origins, key);
    if (origin)
        return *origin;
    Definitions found = flow_definitions(flow, place, at);
    Origin joined = {FROM_CODE, found.id, .crosses_call = found.crosses_call};
    /* A loop leads back here, and then finds this. */
    if (!(origin = map_add_copy(&flow->origins, key, &joined, sizeof joined, &flow->arena)))
        return joined;
    Origin common = {0};
    return *origin = common_origin(flow, place, &found, depth, &common) ? common : joined;
}

Origin flow_origin(Flow *flow, Place place, uint32_t at)
{
    return find_origin(flow, place, at, 0);
}

Origin flow_defined_origin(Flow *flow, Place place, uint32_t definition)
{
    return defined_origin(flow, place, definition, 0);
}

Origin flow_sum_origin(Flow *flow, const Sum *sum, uint32_t at)
{
    return sum_origin(flow, sum, at, 0);
}

static bool may_alias(Flow *flow, const Source *source, uint32_t load, uint32_t store)
{
    const Operation *operation = &flow_node(flow, store)->operation;
    Origin read = flow_sum_origin(flow, &source->sum, load);
    Origin written = flow_sum_origin(flow, &operation->sum, store);
    if (same_root(read, written))
        return overlap(read.offset, source->loaded, written.offset, size_accessed(operation));
    /* The same member, through a pointer that was loaded again. */
    return read.kind >= FROM_ENTRY && written.kind >= FROM_ENTRY && read.offset &&
           read.offset == written.offset && operation->size == source->loaded;
}

/* Whether every path to `at` passes `store`, which puts back what `load` read, plus a constant. */
static bool advances(Flow *flow, const Source *source, Origin loaded, uint32_t load, uint32_t store,
                     uint32_t at, int64_t *change)
{
    const Operation *operation = &flow_node(flow, store)->operation;
    for (uint32_t index = at; index != store; index--) {
        if (index < store || flow_node(flow, index)->first_jump ||
            flow_node(flow, index)->is_table_target)
            return false;
    }
    if (operation->effect != DOES_STORE || operation->data[0] == NO_OPERAND ||
        operation->size != source->loaded || operation->sum.index != NO_OPERAND ||
        !same_origin(flow_sum_origin(flow, &source->sum, load),
                     flow_sum_origin(flow, &operation->sum, store)))
        return false;
    Origin stored = flow_origin(flow, in_register(operation->data[0]), store);
    *change = (int64_t)(stored.offset - loaded.offset);
    return same_root(stored, loaded) && !stored.is_narrow;
}

bool flow_keeps(Flow *flow, const Source *source, Origin loaded, uint32_t load, uint32_t at,
                int64_t *change)
{
    AUTO_VEC NodeList stores = {0};
    start_walk(flow);
    flow_node(flow, load)->mark = flow->mark;
    visit_predecessors(flow, at);
    while (flow->pending.count && --flow->budget > 0) {
        uint32_t index = flow->pending.items[--flow->pending.count];
        if (flow_node(flow, index)->operation.writes)
            VEC_ADD(&stores, index);
        visit_predecessors(flow, index);
    }
    bool is_settled = false;
    *change = 0;
    VEC_EACH (store, &stores) { /* the nearest first */
        if (is_settled || !may_alias(flow, source, load, *store))
            continue;
        if (!advances(flow, source, loaded, load, *store, at, change))
            return false;
        is_settled = true;
    }
    return flow->budget > 0;
}
