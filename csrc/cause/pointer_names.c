#include "cause/pointer_names.h"

#include <dwarf.h>

#include "dwarf/definitions.h"
#include "dwarf/twin_frames.h"
#include "elf/relocations.h"
#include "elf/symtab.h"

enum { WORD = 8, DEPTH_MAX = 12, PATHS_MAX = 4, STEPS_MAX = 400 };

/* What makes a name less helpful. `order->account` in the function that the user reads beats `this`
 * in an inlined accessor, and anything beats `__p` in the standard library. */
enum {
    COST_OF_LOAD = 2,
    COST_OF_EARLIER = 3,
    COST_OF_RESULT = 10,
    COST_OF_INLINED_THIS = 12,
    COST_OF_OTHER_BLOCK = 14,
    COST_OF_INTERNALS = 16,
    COST_OF_STORE = 20,
    COST_OF_FINISHED_CALL = 30,
    COST_OF_LIBRARY = 60,
};

static bool same_name(const ValueName *a, const ValueName *b)
{
    return same_text(a->text, b->text) && a->offset == b->offset && a->scope == b->scope &&
           a->subscripts == b->subscripts;
}

/* Keeps the cheapest. */
static void add_name(ValueNames *names, ValueName name)
{
    ValueName *worst = NULL;
    for (ValueName *each = names->items; each < names->items + names->count; each++) {
        if (same_name(each, &name)) {
            *each = name.cost < each->cost ? name : *each;
            return;
        }
        worst = !worst || each->cost > worst->cost ? each : worst;
    }
    if (name.text && names->count < NAMES_MAX)
        names->items[names->count++] = name;
    else if (name.text && worst->cost > name.cost)
        *worst = name;
}

/* Makes `name` stand for the value of a scalar. */
static bool take_scalar(Namer *namer, const Selection *scalar, ValueName *name)
{
    TypeClass class = scalar->is_untyped_pointer ? TYPE_POINTER : class_of_type(scalar->type);
    name->is_guess = scalar->is_guess;
    name->text = scalar->text;
    name->owner = scalar->owner;
    name->kind = class == TYPE_POINTER     ? NAMES_POINTER
                 : class == TYPE_REFERENCE ? NAMES_OBJECT
                                           : NAMES_INTEGER;
    name->type =
        scalar->is_untyped_pointer ? (Dwarf_Die){0} : dwarf_type_of(&namer->types, scalar->type);
    if (scalar->text != scalar->outer_text && !scalar->is_unwrapped && !scalar->owner)
        name->cost += COST_OF_INTERNALS;
    return scalar->is_exact && class != TYPE_OTHER;
}

/* What a piece's expression computes at an instruction. False if that is not followed. */
static bool origin_of_piece(Namer *namer, const LocationPiece *piece, uint32_t at, Origin *origin)
{
    const LocationPiece *base = piece->base == BASE_FRAME ? &namer->scopes.frame_base : piece;
    if (base->base == BASE_REGISTER && base->number < namer->flow->arch->register_count)
        *origin = flow_origin(namer->flow, in_register((int)base->number), at);
    else if (base->base == BASE_ENTRY_REGISTER)
        *origin = (Origin){FROM_ENTRY, base->number};
    else if (base->base == BASE_CFA || base->base == BASE_ADDRESS)
        *origin = (Origin){base->base == BASE_CFA ? FROM_FRAME : FROM_ADDRESS};
    else
        return false;
    origin->offset += piece->offset + (base == piece ? 0 : base->offset);
    if (!piece->loads)
        return true;
    if (origin->kind != FROM_FRAME)
        return false;
    *origin = flow_origin(namer->flow, (Place){IN_FRAME, WORD, (int64_t)origin->offset}, at);
    origin->offset += piece->addend;
    return true;
}

/* A piece of a variable, as a value or as the address of one. */
typedef struct {
    uint32_t local;
    uint64_t start, size;
    bool is_value;
    Origin origin;
} Binding;

/* Turns a scalar that is kept in the frame into its value. */
static bool load_binding(Namer *namer, Binding *binding, uint32_t at)
{
    if (binding->is_value || binding->origin.kind != FROM_FRAME || binding->size > WORD)
        return false;
    binding->origin =
        flow_origin(namer->flow,
                    (Place){IN_FRAME, (uint8_t)binding->size, (int64_t)binding->origin.offset}, at);
    return binding->is_value = true;
}

static bool covers(const Namer *namer, const LocationRange *range, uint32_t at)
{
    return flow_node(namer->flow, at)->address - range->start < range->end - range->start;
}

/* In `c = *p++`, the compiler may advance `p` first, and then `p` is no name for the old value. */
static bool still_holds(Namer *namer, const Binding *binding)
{
    VEC_EACH (range, &namer->scopes.ranges) {
        if (range->owner != binding->local || !covers(namer, range, namer->use))
            continue;
        Reader expression = range->expression;
        for (LocationPiece piece = {0}; next_piece(&namer->scopes.unit, &expression, &piece);) {
            if (piece.base == BASE_NONE || piece.start > binding->start ||
                (piece.size && binding->start - piece.start >= piece.size))
                continue;
            Binding now = {.size = binding->size, .is_value = piece.is_value};
            if (!origin_of_piece(namer, &piece, namer->use, &now.origin))
                return false;
            now.origin.offset += now.is_value ? 0 : binding->start - piece.start;
            if (binding->is_value)
                load_binding(namer, &now, namer->use);
            return now.is_value == binding->is_value && same_origin(now.origin, binding->origin);
        }
    }
    return true;
}

static int cost_of_local(Namer *namer, const Local *local, const char *name)
{
    Block *blocks = namer->scopes.blocks.items, *block = &blocks[local->block];
    Block *function = &blocks[block->function];
    bool is_library = starts_with(name, "__") ||
                      is_library_function(&namer->types.index->lineage, &function->die);
    return (is_library ? COST_OF_LIBRARY : 0) +
           (block->is_active      ? 0
            : function->is_active ? COST_OF_OTHER_BLOCK
                                  : COST_OF_FINISHED_CALL) +
           (block->function && same_text(name, "this") ? COST_OF_INLINED_THIS : 0) +
           (int)min_u64(block->depth, 3);
}

static void name_binding(Namer *namer, const Binding *binding, Origin wanted, uint32_t at,
                         ValueNames *names)
{
    const Local *local = &namer->scopes.locals.items[binding->local];
    uint64_t distance = wanted.offset - binding->origin.offset;
    /* The frame and the module hold many objects, so only one that includes the address will do. */
    bool is_among_others = wanted.kind == FROM_FRAME || wanted.kind == FROM_ADDRESS;
    if (!same_root(binding->origin, wanted) ||
        (is_among_others && !binding->is_value && distance >= binding->size))
        return;
    ValueName name = {dwarf_own_name(&local->die),
                      NAMES_OBJECT,
                      dwarf_type_of(&namer->types, local->die),
                      binding->origin,
                      (int64_t)distance,
                      .scope = (int)namer->scopes.blocks.items[local->block].function};
    if (!name.text || !*name.text || (at != namer->use && !still_holds(namer, binding)) ||
        is_shadowed(&namer->scopes, local))
        return;
    name.cost = cost_of_local(namer, local, name.text) + (at == namer->use ? 0 : COST_OF_EARLIER);
    if (binding->is_value) {
        Selection scalar = {name.text, false, name.type, (int64_t)binding->start, binding->size};
        if (!select_member(&namer->types, &scalar) || !take_scalar(namer, &scalar, &name))
            return;
        if (is_among_others && distance >= (size_of_type(&namer->types, name.type) ?: 1))
            return;
    } else {
        name.offset += (int64_t)binding->start;
        name.origin.offset -= binding->start;
    }
    if (name.kind == NAMES_INTEGER || !(wanted.is_narrow || binding->origin.is_narrow))
        add_name(names, name);
}

static void name_by_locals(Namer *namer, Origin wanted, uint32_t at, ValueNames *names)
{
    if (wanted.kind == FROM_NUMBER) /* any variable may equal it by chance */
        return;
    VEC_EACH (range, &namer->scopes.ranges) {
        if (!covers(namer, range, at))
            continue;
        Reader expression = range->expression;
        for (LocationPiece piece = {0}; next_piece(&namer->scopes.unit, &expression, &piece);) {
            Binding binding = {range->owner, piece.start, piece.size, piece.is_value};
            if (--namer->flow->budget <= 0 ||
                !origin_of_piece(namer, &piece, at, &binding.origin) ||
                (binding.origin.kind != FROM_FRAME && !same_root(binding.origin, wanted)))
                continue;
            Dwarf_Die variable = namer->scopes.locals.items[range->owner].die;
            binding.size =
                piece.size ?: size_of_type(&namer->types, dwarf_type_of(&namer->types, variable));
            name_binding(namer, &binding, wanted, at, names);
            if (binding.size && load_binding(namer, &binding, at))
                name_binding(namer, &binding, wanted, at, names);
        }
    }
}

/* `start` is 0 for a variable of another module. */
static void name_global(Namer *namer, const char *symbol, uint64_t start, ValueName name,
                        ValueNames *names)
{
    Dwarf_Die variable;
    const char *plain = arena_strndup(&namer->arena, symbol, strcspn(symbol, "@"));
    namer->steps += STEPS_MAX / 16;
    if (!find_global(&namer->scopes.unit, start, plain, &variable))
        return;
    AUTO_FREE Text text = {0};
    dwarf_function_name(&namer->types.index->lineage, &variable, NULL, &text);
    const char *anonymous = "(anonymous namespace)::";
    for (char *found; text.size && (found = strstr(text.bytes, anonymous));)
        memmove(found, found + strlen(anonymous), strlen(found + strlen(anonymous)) + 1);
    name.text = text.size ? arena_strdup(&namer->arena, text.bytes) : NULL;
    name.kind = NAMES_OBJECT;
    name.type = dwarf_type_of(&namer->types, variable);
    name.scope = GLOBAL_SCOPE;
    add_name(names, name);
}

static void name_by_address(Namer *namer, Origin address, ValueNames *names)
{
    const ElfFile *debug = namer->types.index->file;
    uint64_t start, offset = address.offset - debug->link_base;
    const char *symbol = elf_file_variable_at(debug, offset, &start)
                             ?: elf_file_variable_at(namer->flow->file, offset, &start);
    if (!symbol)
        return;
    ValueName name = {.origin = {FROM_ADDRESS, 0, start + debug->link_base},
                      .offset = (int64_t)(offset - start)};
    name_global(namer, symbol, name.origin.offset, name, names);
}

bool name_target(Namer *namer, const ValueName *address, Selection *target, int *scope)
{
    Selection asked = {address->text,
                       address->kind == NAMES_POINTER,
                       address->type,
                       address->offset,
                       target->size,
                       .wants_code = target->wants_code,
                       .wants_pointer = target->wants_pointer};
    const Subscripts *subscripts = address->subscripts;
    *scope = address->scope;
    *target = asked;
    if (address->kind == NAMES_INTEGER)
        return false;
    if (!subscripts)
        return select_member(&namer->types, target);
    bool is_found = false;
    for (size_t i = 0; i < subscripts->count; i++) {
        Selection tried = asked;
        tried.subscript = subscripts->items[i].subscript;
        int own = subscripts->items[i].scope;
        /* One expression has the names of one function. */
        if (own != address->scope && own != GLOBAL_SCOPE && address->scope != GLOBAL_SCOPE)
            tried.subscript.text = NULL;
        tried.offset = (int64_t)((uint64_t)tried.offset + (uint64_t)subscripts->items[i].offset);
        if (!select_member(&namer->types, &tried))
            continue;
        *target = tried;
        is_found = true;
        if (!strstr(tried.text, "[...]")) {
            *scope = own == GLOBAL_SCOPE ? *scope : own;
            break;
        }
    }
    return is_found;
}

static void name_place(Namer *namer, Place place, uint32_t at, int depth, ValueNames *names);

static const ValueName *cheapest_integer(const ValueNames *names)
{
    const ValueName *best = NULL;
    for (const ValueName *each = names->items; each < names->items + names->count; each++) {
        if (each->kind == NAMES_INTEGER && !each->subscripts && (!best || each->cost < best->cost))
            best = each;
    }
    return best;
}

/* Follows an index back through the shifts and multiplications that scale it. */
static const Subscripts *name_index(Namer *namer, int number, int64_t scale, uint32_t at, int depth)
{
    enum { STRIDE_MAX = 1 << 24, LOOK_BACK = 6 };
    Subscripts found = {0};
    uint64_t offset = 0;
    bool is_new = true;
    for (int i = 0; i < LOOK_BACK && found.count < SUBSCRIPTS_MAX; i++) {
        if (is_new) {
            ValueNames names = {0};
            name_place(namer, in_register(number), at, depth + 1, &names);
            const ValueName *name = cheapest_integer(&names);
            found.items[found.count++] = (__typeof__(*found.items)){
                {name ? name->text : NULL, scale},
                (int64_t)(offset + (name ? (uint64_t)name->offset * (uint64_t)scale : 0)),
                name ? name->scope : GLOBAL_SCOPE};
        }
        Definitions writers = flow_definitions(namer->flow, in_register(number), at);
        Source source;
        if (writers.count != 1 ||
            !flow_source(namer->flow, writers.items[0], in_register(number), &source) ||
            source.loaded)
            break;
        const Sum *sum = &source.sum;
        bool has_base = sum->base != NO_OPERAND, has_index = sum->index != NO_OPERAND;
        int64_t factor = has_base + (has_index ? sum->scale : 0);
        if ((has_base && has_index && sum->base != sum->index) || factor <= 0 ||
            factor > STRIDE_MAX || scale > STRIDE_MAX || scale < -STRIDE_MAX)
            break;
        offset += (uint64_t)sum->displacement * (uint64_t)scale;
        scale *= factor;
        number = has_base ? sum->base : sum->index;
        at = writers.items[0];
        is_new = factor != 1 || (sum->displacement && !found.items[found.count - 1].subscript.text);
    }
    return arena_copy(&namer->arena, &found, sizeof found);
}

static void name_by_origin(Namer *namer, Origin origin, uint32_t at, ValueNames *names)
{
    name_by_locals(namer, origin, namer->use, names);
    if (at != namer->use)
        name_by_locals(namer, origin, at, names);
    if (origin.kind == FROM_ADDRESS)
        name_by_address(namer, origin, names);
}

static void name_oriented_sum(Namer *namer, Sum sum, uint32_t at, int depth, ValueNames *names)
{
    if (sum.index != NO_OPERAND) {
        Origin index = flow_origin(namer->flow, in_register(sum.index), at);
        if (index.kind == FROM_NUMBER && sum.base != NO_OPERAND) { /* a large offset on AArch64 */
            sum.displacement =
                (int64_t)((uint64_t)sum.displacement + index.offset * (uint64_t)sum.scale);
            sum.index = NO_OPERAND;
        }
    }
    ValueNames bases = {0};
    Origin origin = flow_sum_origin(namer->flow, &sum, at);
    bool is_fixed = origin.kind <= FROM_FRAME;
    if (is_fixed)
        name_by_origin(namer, origin, at, &bases);
    else
        name_place(namer, in_register(sum.base), at, depth + 1, &bases);
    const Subscripts *subscripts = NULL;
    for (ValueName *each = bases.items; each < bases.items + bases.count; each++) {
        each->offset =
            (int64_t)((uint64_t)each->offset + (is_fixed ? 0 : (uint64_t)sum.displacement));
        if (sum.index != NO_OPERAND) {
            if (each->subscripts || each->kind == NAMES_INTEGER)
                continue;
            subscripts = subscripts ?: name_index(namer, sum.index, sum.scale, at, depth);
            if (!(each->subscripts = subscripts))
                return;
        }
        add_name(names, *each);
    }
}

static void name_any_sum(Namer *namer, Sum sum, uint32_t at, int depth, ValueNames *names)
{
    name_oriented_sum(namer, sum, at, depth, names);
    if (sum.scale == 1 && sum.base != NO_OPERAND && sum.index != NO_OPERAND && !sum.index_width)
        name_oriented_sum(namer, (Sum){sum.index, sum.base, .scale = 1, sum.displacement}, at,
                          depth, names);
}

static void name_members(Namer *namer, const ValueNames *addresses, uint64_t size, Origin loaded,
                         bool only_wrapped, ValueNames *names)
{
    for (const ValueName *each = addresses->items; each < addresses->items + addresses->count;
         each++) {
        ValueName name = {.origin = loaded, .cost = each->cost + COST_OF_LOAD};
        Selection member = {.size = size, .wants_pointer = size == WORD};
        if (name_target(namer, each, &member, &name.scope) && take_scalar(namer, &member, &name) &&
            (member.is_unwrapped || !only_wrapped) &&
            (name.parent = arena_copy(&namer->arena, each, sizeof *each)))
            add_name(names, name);
    }
}

static void name_load(Namer *namer, const Source *source, uint32_t load, Origin loaded, int depth,
                      ValueNames *names)
{
    Flow *flow = namer->flow;
    Origin address = flow_sum_origin(flow, &source->sum, load);
    bool is_fixed = source->sum.index == NO_OPERAND;
    if (is_fixed && address.kind == FROM_FRAME) {
        Place slot = {IN_FRAME, source->loaded, (int64_t)address.offset};
        name_place(namer, slot, load, depth + 1, names);
    }
    const char *import = is_fixed && address.kind == FROM_ADDRESS
                             ? elf_file_import(flow->file, address.offset - flow->file->link_base)
                             : NULL;
    int64_t change;
    if (import) {
        name_global(namer, import, 0, (ValueName){.origin = loaded}, names);
    } else if (flow_keeps(flow, source, loaded, load, namer->use, &change)) {
        ValueNames addresses = {0}, members = {0};
        name_any_sum(namer, source->sum, load, depth, &addresses);
        loaded.offset += (uint64_t)change;
        name_members(namer, &addresses, source->loaded, loaded, false, &members);
        for (size_t i = 0; i < members.count; i++) {
            members.items[i].offset = (int64_t) - (uint64_t)change;
            add_name(names, members.items[i]);
        }
    }
}

bool callee_of(Namer *namer, const Node *call, Dwarf_Die *callee)
{
    DwarfIndex *index = namer->types.index;
    if (twin_callee(index, namer->function, namer->function, call->address + call->length - 1,
                    callee))
        return true;
    /* Without optimisation, no call is described. */
    Unit *unit = call->target && !namer->function->calls.count
                     ? unit_at(index, call->target - index->link_base)
                     : NULL;
    const Function *function = unit ? function_at(index, unit, call->target) : NULL;
    if (function)
        *callee = function->die;
    return function != NULL;
}

static void name_result(Namer *namer, uint32_t call, Origin result, int depth, ValueNames *names)
{
    Dwarf_Die callee;
    const char *own =
        callee_of(namer, flow_node(namer->flow, call), &callee) ? dwarf_own_name(&callee) : NULL;
    if (!own)
        return;
    if (in_word_list("operator-> operator* get", own) &&
        is_library_function(&namer->types.index->lineage, &callee)) {
        ValueNames objects = {0};
        name_place(namer, in_register(namer->flow->arch->arguments[0]), call, depth + 1, &objects);
        name_members(namer, &objects, WORD, result, true, names);
    }
    Selection value = {.type = dwarf_type_of(&namer->types, callee), .is_exact = true};
    value.text = value.outer_text =
        arena_printf(&namer->arena, "%.*s(...)", (int)strcspn(own, "<"), own);
    ValueName name = {.origin = result, .scope = GLOBAL_SCOPE, .cost = COST_OF_RESULT};
    if (take_scalar(namer, &value, &name) && !starts_with(own, "operator") && *own != '_')
        add_name(names, name);
}

static void name_definition(Namer *namer, Place place, uint32_t definition, int depth,
                            ValueNames *names)
{
    if (definition >= BY_UNKNOWN || !flow_node(namer->flow, definition)->falls_through)
        return;
    Origin made = flow_defined_origin(namer->flow, place, definition);
    Source source;
    name_by_locals(namer, made, definition + 1, names);
    if (flow_node(namer->flow, definition)->transfer == CALLS &&
        (uint8_t)place.number == namer->flow->arch->result)
        name_result(namer, definition, made, depth, names);
    if (!flow_source(namer->flow, definition, place, &source))
        return;
    if (source.loaded) {
        name_load(namer, &source, definition, made, depth, names);
        return;
    }
    ValueNames copied = {0};
    name_any_sum(namer, source.sum, definition, depth, &copied);
    for (size_t i = 0; i < copied.count; i++) {
        if (!source.is_narrow || copied.items[i].kind == NAMES_INTEGER)
            add_name(names, copied.items[i]);
    }
}

/* After `s->next = p`, the compiler goes on using its register for `s->next`. */
static void name_by_stores(Namer *namer, Origin wanted, int depth, ValueNames *names)
{
    enum { LOOK_BACK = 12 };
    Flow *flow = namer->flow;
    for (uint32_t at = namer->use; at && namer->use - at < LOOK_BACK; at--) {
        const Node *after = flow_node(namer->flow, at), *store = after - 1;
        if (after->first_jump || after->is_table_target || !store->falls_through ||
            store->transfer == CALLS)
            return;
        const Operation *operation = &store->operation;
        if (operation->effect != DOES_STORE || operation->size != WORD ||
            operation->data[0] == NO_OPERAND)
            continue;
        Origin stored = flow_origin(flow, in_register(operation->data[0]), at - 1);
        Source source = {operation->sum, WORD};
        int64_t change;
        if (!same_root(stored, wanted) || stored.is_narrow || wanted.is_narrow ||
            !flow_keeps(flow, &source, stored, at - 1, namer->use, &change) || change)
            continue;
        ValueNames addresses = {0}, members = {0};
        name_any_sum(namer, operation->sum, at - 1, depth + 1, &addresses);
        name_members(namer, &addresses, WORD, stored, false, &members);
        for (ValueName *each = members.items; each < members.items + members.count; each++) {
            each->offset = (int64_t)(wanted.offset - stored.offset);
            each->cost += COST_OF_STORE;
            each->parent = NULL;
            add_name(names, *each);
        }
    }
}

static void name_place(Namer *namer, Place place, uint32_t at, int depth, ValueNames *names)
{
    if (depth > DEPTH_MAX || ++namer->steps > STEPS_MAX)
        return;
    Origin origin = flow_origin(namer->flow, place, at);
    name_by_origin(namer, origin, at, names);
    if (at == namer->use && origin.kind > FROM_FRAME)
        name_by_stores(namer, origin, depth, names);
    Definitions writers = flow_definitions(namer->flow, place, at);
    if (origin.kind == FROM_ENTRY)
        name_by_locals(namer, origin, namer->flow->entry, names);
    if (origin.kind <= FROM_FRAME || writers.count > PATHS_MAX)
        return;
    /* Where paths join, a name must hold on each of them. */
    ValueNames common = {0};
    for (size_t i = 0; i < writers.count && (!i || common.count); i++) {
        ValueNames own = {0}, both = {0};
        name_definition(namer, place, writers.items[i], depth + 2 * (writers.count > 1), &own);
        for (ValueName *each = own.items; each < own.items + own.count; each++) {
            for (size_t other = 0; i && other < common.count; other++) {
                if (!same_name(each, &common.items[other]))
                    continue;
                each->origin = origin;
                each->origin.offset -= (uint64_t)each->offset;
                each->parent = NULL;
                add_name(&both, *each);
            }
        }
        common = i ? both : own;
    }
    for (size_t i = 0; i < common.count; i++)
        add_name(names, common.items[i]);
}

void name_sum(Namer *namer, const Sum *sum, uint32_t at, ValueNames *names)
{
    name_any_sum(namer, *sum, at, 0, names);
}
