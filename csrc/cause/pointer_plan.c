#include "cause/pointer_plan.h"

#include <dwarf.h>

#include "cause/pointer_names.h"
#include "elf/unwind_table.h"
#include "unwind/instruction.h"

/* Raise it whenever the same files would give another plan. */
enum { PLAN_VERSION = 6 };
enum {
    PARTS_MAX = 64,
    LARGEST_OBJECT = 1 << 28,
    COST_OF_MISFIT = 40,
    COST_OF_OFFSET = 1,
    COST_OF_INTERNAL_NAME = 60
};

typedef struct {
    Process *process;
    uint64_t pc, offset;
    int number;
    bool with_names;
    Disassembler *disassembler;
    Flow flow;
    Namer namer;
    PointerPlan plan;
    const char *symbol; /* of the function */
    Text function;      /* whose names the plan has */
} Planner;

static void free_planner(Planner *planner)
{
    disassembler_close(planner->disassembler);
    flow_free(&planner->flow);
    scopes_free(&planner->namer.scopes);
    types_free(&planner->namer.types);
    arena_free(&planner->namer.arena);
    free(planner->function.bytes);
}

/* Text that does not fit is left out, since a part of a name is a wrong name. */
static void set_text(char field[PLAN_TEXT_SIZE], const char *prefix, const char *text)
{
    if (text && strlen(prefix) + strlen(text) < PLAN_TEXT_SIZE)
        stpcpy(stpcpy(field, prefix), text);
}

static void take_operand(Planner *planner, const Operation *operation, Transfer transfer)
{
    PointerPlan *plan = &planner->plan;
    plan->repeats = operation->repeats;
    if (planner->number != OWN_OPERAND) {
        plan->address = sum_of(planner->number % ON_ENTRY, 0);
        plan->is_known = true;
        return;
    }
    plan->address = operation->sum;
    plan->accesses = operation->accesses;
    plan->writes = operation->writes;
    plan->size = (uint8_t)(operation->size << operation->is_pair);
    plan->transfers = transfer == CALLS || transfer == JUMPS;
    plan->is_known = plan->accesses || (plan->transfers && plan->address.base != NO_OPERAND);
}

static void find_witnesses(Planner *planner, Origin origin, PlanLink *link)
{
    Flow *flow = &planner->flow;
    const Sum *own = &planner->plan.address;
    if (origin.kind == FROM_ADDRESS) {
        link->witnesses[link->witness_count] = sum_of(NO_OPERAND, (int64_t)origin.offset);
        link->witnesses[link->witness_count++].is_address = true;
    }
    /* At a call, the arguments' registers are lost, and the callee-saved ones are not. */
    for (int pass = 0; pass < 2; pass++) {
        for (int i = 0; i < flow->arch->register_count && link->witness_count < PLAN_WITNESSES;
             i++) {
            bool lasts = i == flow->arch->sp || (flow->arch->callee_saved & register_bit(i));
            if (lasts == pass)
                continue;
            Origin held = flow_origin(flow, in_register(i), planner->namer.use);
            if (same_root(held, origin) && held.kind > FROM_ADDRESS && !held.is_narrow &&
                (!held.crosses_call || i == own->base || i == own->index))
                link->witnesses[link->witness_count++] =
                    sum_of(i, (int64_t)(origin.offset - held.offset));
        }
    }
}

/* Unoptimised code keeps nothing in the registers that outlast a call. */
static void find_slot(Planner *planner, Origin origin, PlanLink *link)
{
    enum { STORES_MAX = 32 };
    Flow *flow = &planner->flow;
    uint32_t at = planner->namer.use;
    const Node *use = &flow->nodes.items[at];
    if (use->transfer != CALLS || !use->has_sp || origin.kind < FROM_ENTRY)
        return;
    for (uint32_t i = at, left = STORES_MAX; i-- && left && !link->is_spilled;) {
        const Operation *store = &flow->nodes.items[i].operation;
        uint8_t base = (uint8_t)store->sum.base;
        if (store->effect != DOES_STORE || store->size != flow->arch->word ||
            (base != flow->arch->sp && base != flow->arch->fp))
            continue;
        left--;
        Origin slot = flow_sum_origin(flow, &store->sum, i);
        if (slot.kind != FROM_FRAME)
            continue;
        Origin held = flow_origin(flow, (Place){IN_FRAME, store->size, (int64_t)slot.offset}, at);
        int64_t distance = (int64_t)(slot.offset - (uint64_t)(use->has_fp ? use->fp : use->sp));
        link->slot = sum_of(use->has_fp ? flow->arch->fp : flow->arch->sp, distance);
        link->is_spilled = same_origin(held, origin) && !held.is_narrow && !held.crosses_call &&
                           distance > -LARGEST_OBJECT && distance < LARGEST_OBJECT;
    }
}

static void add_links(Planner *planner, const ValueName *name)
{
    PointerPlan *plan = &planner->plan;
    for (; name && plan->link_count < PLAN_LINKS; name = name->parent) {
        PlanLink *link = &plan->links[plan->link_count++];
        if (name->origin.kind == FROM_ENTRY && !name->origin.is_narrow) {
            link->is_argument = true;
            link->argument = (uint8_t)name->origin.id;
            link->argument_offset = (int64_t)name->origin.offset;
        }
        Dwarf_Die type = name->type;
        bool is_array = type.addr && dwarf_tag(&type) == DW_TAG_array_type;
        set_text(link->expression, name->kind == NAMES_OBJECT && !is_array ? "&" : "", name->text);
        link->offset = name->offset;
        link->is_indexed = name->subscripts != NULL;
        find_witnesses(planner, name->origin, link);
        find_slot(planner, name->origin, link);
    }
}

/* Without names, the code still shows that `x0 + 0x40000` began as `x0`. */
static void add_unnamed_link(Planner *planner)
{
    const Sum *sum = &planner->plan.address;
    if (sum->base == NO_OPERAND)
        return;
    Origin origin = flow_sum_origin(&planner->flow, sum, planner->namer.use);
    Origin index = sum->index == NO_OPERAND
                       ? (Origin){FROM_NUMBER}
                       : flow_origin(&planner->flow, in_register(sum->index), planner->namer.use);
    if (origin.kind < FROM_ENTRY || origin.is_narrow || index.kind != FROM_NUMBER)
        return;
    ValueName name = {.offset = (int64_t)(origin.offset + index.offset * (uint64_t)sum->scale)};
    name.origin = origin;
    name.origin.offset = 0;
    /* A larger constant is more likely the address, and the register an index. */
    if (name.offset > -LARGEST_OBJECT && name.offset < LARGEST_OBJECT)
        add_links(planner, &name);
}

/* The next instruction that uses the register which `from` loads as a base or a target, or NULL. */
static const Node *next_use(const Node *from)
{
    enum { LOOK_AHEAD = 16 };
    uint32_t loaded =
        from->operation.effect == DOES_LOAD ? register_bit(from->operation.data[0]) : 0;
    for (const Node *at = from; loaded && at < from + LOOK_AHEAD && at->falls_through;) {
        const Operation *next = &(++at)->operation;
        bool is_base = register_bit(next->sum.base) == loaded;
        if (is_base && next->effect == DOES_COMPUTE && next->changed == loaded &&
            next->sum.displacement >= 0) /* unoptimised code adds the slot's offset first */
            continue;
        if (is_base)
            return at;
        if (next->changed & loaded)
            break;
    }
    return NULL;
}

static bool transfers(const Node *node)
{
    return node && (node->transfer == CALLS || node->transfer == JUMPS);
}

/* Whether an instruction takes a method from the table that its base points to. The slots below a
 * vtable pointer are for dynamic_cast and virtual bases. */
static bool takes_method(const Node *node, bool needs_proof)
{
    if (!node || node->operation.sum.displacement < 0)
        return false;
    const Node *next = next_use(node);
    return !needs_proof || (transfers(node) && node->operation.accesses) ||
           (transfers(next) && !next->operation.accesses);
}

static void describe_target(Planner *planner, const ValueName *name, const Selection *target)
{
    PointerPlan *plan = &planner->plan;
    const Node *use = &planner->flow.nodes.items[planner->namer.use];
    const char *object = name->offset >= 0 ? name->owner : NULL;
    if (target && target->owner && takes_method(next_use(use), target->is_guess))
        object = target->owner;
    plan->is_virtual = object != NULL;
    if (object || (target && !target->may_be_bit_field && !name->owner &&
                   (plan->accesses || !plan->transfers)))
        set_text(plan->target, "", object ?: target->outer_text);
    if (target && name->subscripts) {
        plan->array_start = target->array_start;
        plan->element_size = (int64_t)target->element_size;
        set_text(plan->index, "", same_text(target->index, "...") ? NULL : target->index);
    }
}

/* A call through a register that was loaded from a vtable has no name but that of the table. */
static void name_method(Planner *planner)
{
    Flow *flow = &planner->flow;
    Place place = in_register(planner->plan.address.base);
    Definitions writers = flow_definitions(flow, place, planner->namer.use);
    Source source;
    ValueNames names = {0};
    if (writers.count == 1 && flow_source(flow, writers.items[0], place, &source) && source.loaded)
        name_sum(&planner->namer, &source.sum, writers.items[0], &names);
    const ValueName *best = NULL;
    for (const ValueName *each = names.items; each < names.items + names.count; each++)
        best = each->owner && (!best || each->cost < best->cost) ? each : best;
    if (best) {
        planner->plan.is_virtual = true;
        set_text(planner->plan.target, "", best->owner);
    }
}

static bool is_parameter(Namer *namer, const ValueName *name)
{
    VEC_EACH (local, &namer->scopes.locals) {
        if ((int)local->block == name->scope && dwarf_tag(&local->die) == DW_TAG_formal_parameter &&
            same_text(dwarf_own_name(&local->die), name->text))
            return true;
    }
    return false;
}

static void name_operand(Planner *planner)
{
    Namer *namer = &planner->namer;
    PointerPlan *plan = &planner->plan;
    ValueNames names = {0};
    name_sum(namer, &plan->address, namer->use, &names);
    bool is_callee = plan->transfers && !plan->accesses;
    if (is_callee)
        name_method(planner);
    const ValueName *best = NULL;
    Selection target;
    int scope = GLOBAL_SCOPE, least = INT32_MAX;
    bool fits = false;
    for (const ValueName *each = names.items; each < names.items + names.count; each++) {
        Selection own = {.size = plan->size, .wants_code = plan->transfers};
        int own_scope;
        bool own_fits = name_target(namer, each, &own, &own_scope);
        /* A variable that the address merely lies some way from, such as `end`, explains little. */
        int cost = each->cost + (own_fits || each->owner ? 0 : COST_OF_MISFIT) +
                   (each->offset ? COST_OF_OFFSET : 0) +
                   (each->offset < 0 ? 4 * COST_OF_OFFSET : 0);
        /* `&r` is what a reference refers to, so where the reference itself is kept has no name. */
        bool holds_reference =
            each->kind == NAMES_OBJECT && class_of_type(each->type) == TYPE_REFERENCE;
        bool is_usable =
            each->kind != NAMES_INTEGER && !holds_reference && !(is_callee && each->offset) &&
            (!each->is_guess || takes_method(&planner->flow.nodes.items[namer->use], true));
        if (!is_usable || cost >= least)
            continue;
        best = each;
        least = cost;
        target = own;
        fits = own_fits;
        scope = own_scope;
    }
    if (!best || planner->flow.budget <= 0)
        return;
    add_links(planner, best);
    if (!plan->is_virtual)
        describe_target(planner, best, fits ? &target : NULL);
    /* After `lea (%rdi,%rsi,8),%rdi`, only the element's address is left. */
    if (best->subscripts && !plan->links[0].witness_count && fits && target.is_exact) {
        plan->links[0] = (PlanLink){0};
        plan->link_count = 1;
        set_text(plan->links[0].expression, "&", target.text);
    }
    plan->is_parameter = is_parameter(namer, best);
    plan->names_are_internal = best->cost >= COST_OF_INTERNAL_NAME;
    /* A global's name means the same in the function itself. */
    Dwarf_Die *function = &namer->scopes.blocks.items[scope == GLOBAL_SCOPE ? 0 : scope].die;
    dwarf_function_name(&namer->types.index->lineage, function, scope > 0 ? NULL : planner->symbol,
                        &planner->function);
}

static void list_parts(Dwarf_Die *function, Ranges *parts)
{
    Dwarf_Addr base, start, end;
    for (ptrdiff_t next = 0; parts->count < PARTS_MAX &&
                             (next = dwarf_ranges(function, next, &base, &start, &end)) > 0;) {
        if (start < end)
            VEC_ADD(parts, (Range){start, end});
    }
}

static void end_calls_that_never_return(Planner *planner)
{
    VEC_EACH (node, &planner->flow.nodes) {
        Dwarf_Die callee;
        /* It matters only where other code may jump to what follows. */
        if (node->transfer != CALLS || !node->falls_through ||
            !planner->namer.function->calls.count || --planner->flow.budget <= 0 ||
            !callee_of(&planner->namer, node, &callee))
            continue;
        callee = dwarf_holder_of(callee, DW_AT_noreturn);
        node->falls_through = !dwarf_flag(&callee, DW_AT_noreturn);
    }
}

static bool trace_function(Planner *planner, Binary *binary, Unit *unit)
{
    uint64_t link_base = binary->code->link_base, address = planner->offset + link_base;
    Namer *namer = &planner->namer;
    Flow *flow = &planner->flow;
    AUTO_VEC Ranges parts = {0};
    const Symbol *symbol = binary_function_at(binary, planner->offset);
    Range extent = symbol ? (Range){symbol->start, symbol->end} : (Range){0};
    planner->symbol = symbol ? symbol->name : NULL;
    namer->function = unit ? function_at(binary->dwarf, unit, address) : NULL;
    if (namer->function)
        list_parts(&namer->function->die, &parts);
    else if (symbol ? !strstr(symbol->name, ".cold")
                    : unwind_table_extent(binary->code, planner->offset, &extent))
        VEC_ADD(&parts, (Range){extent.start + link_base, extent.end + link_base});
    *flow = (Flow){planner->process->dump->arch, binary->code};
    const Node *use =
        flow_decode(flow, planner->disassembler, &parts) ? flow_node_at(flow, address) : NULL;
    if (!use)
        return false;
    namer->flow = flow;
    namer->use = (uint32_t)(use - flow->nodes.items);
    namer->types.index = binary->dwarf;
    take_operand(planner, &use->operation, use->transfer);
    if (!planner->plan.is_known)
        return true;
    if (namer->function) {
        scopes_read(&namer->scopes, binary->dwarf, unit, namer->function->die, address);
        end_calls_that_never_return(planner);
    }
    flow_connect(flow, &namer->scopes.labels);
    if (planner->number >= ON_ENTRY)
        add_links(planner, &(ValueName){.origin = {FROM_ENTRY, planner->number - ON_ENTRY}});
    else if (namer->scopes.blocks.count)
        name_operand(planner);
    if (!planner->plan.link_count)
        add_unnamed_link(planner);
    return true;
}

/* `binary` is NULL for generated code. */
static bool make_plan(void *context, Binary *binary, Text *record)
{
    Planner *planner = context;
    Process *process = planner->process;
    const char *library = process->session->options.disassembler;
    if (!library ||
        !(planner->disassembler = disassembler_open(library, process->dump->arch->operands)))
        return false;
    bool has_code = binary && binary->code && binary->code->path;
    DwarfIndex *index = has_code && planner->with_names ? binary->dwarf : NULL;
    Unit *unit = index ? unit_at(index, planner->offset) : NULL;
    bool is_lasting = has_code && !(index && index->lacks_shared) && !(unit && unit->is_skeleton);
    if (!has_code || !trace_function(planner, binary, unit)) {
        uint8_t window[INSTRUCTION_WINDOW];
        uint64_t address = has_code ? planner->offset + binary->code->link_base : planner->pc;
        Operation operation =
            disassemble(planner->disassembler, code_window(process, planner->pc, window), address);
        take_operand(planner, &operation, instruction_at(process, planner->pc).transfer);
        planner->plan.is_known &= has_code || !operation.sum.is_address;
    }
    if (has_code || planner->plan.is_known) {
        text_append(record, &planner->plan, sizeof planner->plan);
        text_append(record, text_string(&planner->function), planner->function.size + 1);
    }
    return is_lasting && !attempt_failed();
}

static bool read_plan(Reader record, PointerPlan *plan, const char **function)
{
    const uint8_t *bytes = read_bytes(&record, sizeof *plan);
    const char *name = read_string(&record);
    if (!bytes || !name)
        return false;
    memcpy(plan, bytes, sizeof *plan);
    *function = *name ? name : NULL;
    plan->target[PLAN_TEXT_SIZE - 1] = plan->index[PLAN_TEXT_SIZE - 1] = '\0';
    for (PlanLink *link = plan->links; link < plan->links + PLAN_LINKS; link++) {
        link->expression[PLAN_TEXT_SIZE - 1] = '\0';
        if (link->witness_count > PLAN_WITNESSES || link->argument >= REGISTER_COUNT)
            return false;
    }
    return plan->is_known && plan->link_count <= PLAN_LINKS && plan->element_size >= 0;
}

static void plan_generated_code(void *context)
{
    Planner *planner = context;
    AUTO_FREE Text record = {0};
    make_plan(planner, NULL, &record);
}

bool plan_pointer(Process *process, uint64_t pc, int number, bool with_names, PointerPlan *plan,
                  const char **function)
{
    const Module *module = dump_module_at(process->dump, pc);
    CLEANUP(free_planner) Planner planner = {process, pc, module ? pc - module->start : 0, number};
    *function = NULL;
    if (!process->dump->arch->operands)
        return false;
    if (!module) {
        attempt_guard(plan_generated_code, &planner, NULL);
        *plan = planner.plan;
        return plan->is_known;
    }
    process_binary_with_code(process, module);
    Binary *binary = process_binary(process, module);
    planner.with_names = with_names;
    uint64_t variant = PLAN_VERSION << 8 | (uint8_t)number;
    return read_plan(resolve_operand(binary, planner.offset, variant, with_names, make_plan,
                                     &planner, process->progress),
                     plan, function);
}
