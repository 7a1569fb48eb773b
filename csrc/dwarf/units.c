#include "dwarf/units.h"

#include <dwarf.h>

#include "elf/demangle.h"

enum { NESTING_MAX = 512, OVERLAPS_MAX = 8, UNIT_PADDING_MAX = 8 };

static void note_damage(const DwarfIndex *index)
{
    elf_file_note_damage(index->file, "its DWARF, or that of a file that it refers to, is damaged");
}

/* The offset in .debug_info at which the unit of this root entry ends. */
static Dwarf_Off end_of_unit(Dwarf_Die *root)
{
    Dwarf_Off start = dwarf_dieoffset(root) - dwarf_cuoffset(root), end = INT64_MAX;
    dwarf_next_unit(dwarf_cu_getdwarf(root->cu), start, &end, NULL, NULL, NULL, NULL, NULL, NULL,
                    NULL);
    return end;
}

/* A unit that is flagged as having children, but has none, was overwritten with zeros. */
static bool has_lost_children(Dwarf_Die *root)
{
    return dwarf_tag(root) == DW_TAG_compile_unit && dwarf_haschildren(root) > 0 &&
           dwarf_child(root, &(Dwarf_Die){0}) != 0;
}

static void add_spans(const DwarfIndex *index, Dwarf_Die *die, size_t owner, Spans *spans)
{
    Dwarf_Addr base, start, end;
    ptrdiff_t at = 0;
    while ((at = dwarf_ranges(die, at, &base, &start, &end)) > 0) {
        /* Linkers leave what they discard at address 0, where it would cover real code. */
        if (start >= index->first_code && start < end)
            VEC_ADD(spans, (Span){start, end, (uint32_t)owner});
        else if (!start && index->first_code && has_lost_its_address(die, index->first_code))
            note_damage(index);
    }
    if (at < 0)
        note_damage(index);
}

const Span *span_at(const Spans *sorted, uint64_t address)
{
    const Span *floor = VEC_FLOOR(sorted, address);
    size_t count = floor ? (size_t)(floor - sorted->items) + 1 : 0;
    for (size_t back = 0; back < count && back < OVERLAPS_MAX; back++) {
        const Span *span = floor - back;
        if (address >= span->end)
            continue;
        /* Copies of an inline function all point at the one that was kept: the first. */
        while (span > sorted->items && span[-1].start == span->start && address < span[-1].end)
            span--;
        return span;
    }
    return NULL;
}

const Span *next_copy(const Spans *sorted, const Span *span)
{
    return span < VEC_LAST(sorted) && span[1].start == span->start ? span + 1 : NULL;
}

static void note_discarded(DwarfIndex *index, uint64_t size, Dwarf_Off unit)
{
    if (index->folds_to_zero)
        VEC_ADD(&index->discarded, (Discarded){size, unit});
}

static void read_address_table(DwarfIndex *index)
{
    size_t count;
    if (dwarf_getaranges(index->dwarf, &index->table, &count) != 0)
        return;
    for (size_t row = 0; row < count; row++) {
        Dwarf_Addr start;
        Dwarf_Word size;
        Dwarf_Off unit;
        if (dwarf_getarangeinfo(dwarf_onearange(index->table, row), &start, &size, &unit) != 0)
            continue;
        if (start < index->first_code)
            note_discarded(index, size, unit);
        else if (start < start + size)
            VEC_ADD(&index->listed, (Span){start, start + size, (uint32_t)row});
    }
    if (!VEC_SORT(&index->listed))
        index->listed.count = 0;
}

/* Counted from 1. 0 unless it is a unit with code. */
static size_t unit_number(DwarfIndex *index, Dwarf_Die *die)
{
    size_t number = (uintptr_t)map_get(&index->unit_numbers, dwarf_dieoffset(die));
    uint8_t type;
    if (!number && dwarf_tag(die) == DW_TAG_invalid)
        note_damage(index);
    if (number || dwarf_cu_info(die->cu, NULL, &type, NULL, NULL, NULL, NULL, NULL) != 0 ||
        (type != DW_UT_compile && type != DW_UT_skeleton))
        return number;
    if (!has_sound_address_tables(&index->tables, die))
        note_damage(index);
    Unit unit = {.die = *die, .body = *die, .is_skeleton = type == DW_UT_skeleton};
    bool added = VEC_PUSH(&index->units, unit) &&
                 map_put(&index->unit_numbers, dwarf_dieoffset(die), (void *)index->units.count);
    return added ? index->units.count : 0;
}

/* Zeros after the last unit may be padding or overwritten units. With .debug_aranges they can count
 * as padding, since a lookup in a lost unit will then detect the damage. */
static bool ends_in_padding(const DwarfIndex *index, Dwarf_Die *last)
{
    Reader units = elf_file_content(index->file, ".debug_info");
    if (!last->addr || !index->listed.count || !units.bytes)
        return false;
    reader_seek(&units, end_of_unit(last));
    return !units.failed && all_zero(units.bytes + units.position, reader_left(&units));
}

void survey_units(DwarfIndex *index)
{
    if (index->surveyed)
        return;
    index->surveyed = true;
    Dwarf_Die die, last = {0};
    int status;
    for (Dwarf_CU *at = NULL;
         (status = dwarf_get_units(index->dwarf, at, &at, NULL, NULL, &die, NULL)) == 0;) {
        last = die;
        if (die.addr && has_lost_children(&die)) /* or its root is longer than what was kept */
            dwarf_need_unit(&die);
        size_t number = unit_number(index, &die);
        Dwarf_Addr base, start, end;
        for (ptrdiff_t next = 0;
             number && (next = dwarf_ranges(&die, next, &base, &start, &end)) > 0;) {
            if (start < index->first_code)
                note_discarded(index, end - start, dwarf_dieoffset(&die));
            else if (start < end)
                VEC_ADD(&index->spans, (Span){start, end, (uint32_t)number - 1});
        }
        if (number && has_lost_children(&die))
            note_damage(index);
    }
    if ((status < 0 || !last.addr) && !ends_in_padding(index, &last))
        note_damage(index);
    if (!VEC_SORT(&index->spans))
        index->spans.count = 0;
}

void list_units(DwarfIndex *index)
{
    read_address_table(index);
    if (!index->listed.count) /* now, while other files are being opened in parallel */
        survey_units(index);
}

void function_free(Function *function)
{
    VEC_FREE(&function->scopes);
    VEC_FREE(&function->spans);
    VEC_FREE(&function->calls);
}

void unit_forget(Unit *unit)
{
    VEC_EACH (function, &unit->functions)
        function_free(function);
    VEC_FREE(&unit->functions);
    VEC_FREE(&unit->definitions);
    VEC_FREE(&unit->spans);
    line_table_free(&unit->lines);
    unit->lines = (LineTable){0};
    unit->indexed = unit->lines_read = false;
}

Unit *unit_of_entry(DwarfIndex *index, Dwarf_Off entry)
{
    Dwarf_Die die;
    if (!dwarf_offdie(index->dwarf, entry, &die)) {
        note_damage(index);
        return NULL;
    }
    dwarf_need_unit(&die);
    size_t number = unit_number(index, &die);
    return number ? &index->units.items[number - 1] : NULL;
}

/* The first span that covers the address. `*spans` is set to the list that holds it. */
static const Span *first_claim(DwarfIndex *index, uint64_t address, const Spans **spans)
{
    const Span *listed = span_at(&index->listed, address);
    if (!listed)
        survey_units(index);
    *spans = listed ? &index->listed : &index->spans;
    return listed ?: span_at(*spans, address);
}

static Dwarf_Off claimant(DwarfIndex *index, const Spans *spans, const Span *span)
{
    Dwarf_Off entry = UINT64_MAX;
    if (spans == &index->spans)
        return dwarf_dieoffset(&index->units.items[span->owner].die);
    dwarf_getarangeinfo(dwarf_onearange(index->table, span->owner), NULL, NULL, &entry);
    return entry;
}

void list_units_at(DwarfIndex *index, uint64_t offset, Addresses *entries)
{
    uint64_t address = offset + index->link_base;
    const Spans *spans;
    for (const Span *copy = first_claim(index, address, &spans); copy;
         copy = next_copy(spans, copy)) {
        if (address < copy->end)
            VEC_ADD(entries, claimant(index, spans, copy));
    }
    if (!VEC_SORT(entries))
        entries->count = 0;
}

Unit *unit_at(DwarfIndex *index, uint64_t offset)
{
    uint64_t address = offset + index->link_base;
    const Spans *spans;
    const Span *copy = first_claim(index, address, &spans);
    if (!copy || spans == &index->spans)
        return copy ? &index->units.items[copy->owner] : NULL;
    if (copy == index->last_listed)
        return &index->units.items[index->last_unit];
    /* libdw's sort may have shuffled the copies of an inline function. */
    const Span *only = next_copy(spans, copy) ? NULL : copy;
    Dwarf_Off first = UINT64_MAX;
    for (; copy; copy = next_copy(spans, copy)) {
        if (address < copy->end)
            first = min_u64(first, claimant(index, spans, copy));
    }
    Unit *unit = unit_of_entry(index, first);
    index->last_listed = unit ? only : NULL;
    index->last_unit = unit ? (size_t)(unit - index->units.items) : 0;
    return unit;
}

void link_unit(DwarfIndex *index, Unit *unit, SplitUnitFinder *find, void *context)
{
    Dwarf_Die split;
    if (!unit || !unit->is_skeleton || unit->link_tried)
        return;
    unit->link_tried = true;
    if (!has_sound_string_offsets(&index->tables, &unit->die))
        note_damage(index);
    if (find(context, &unit->die, &split)) {
        unit->body = split;
        unit->is_skeleton = false;
        index->last_twins_key = 0; /* it may have more of them */
    }
}

/* A walk over an entry's children. Without DW_AT_sibling, libdw finds a sibling by reading all
 * descendants. So a walk that has just read them passes on where they ended. */
typedef struct {
    Dwarf_Die die;
    int tag;   /* DW_TAG_invalid at the end */
    char *end; /* then where it stopped: at the terminator or a bad entry; NULL if unknown */
} Walk;

static Walk first_child(const DwarfIndex *index, Dwarf_Die *parent, int depth)
{
    Walk walk = {0};
    int outcome = depth <= NESTING_MAX ? dwarf_child(parent, &walk.die) : 1;
    if (outcome == 0)
        walk = (Walk){walk.die, dwarf_tag(&walk.die), walk.die.addr};
    if (outcome < 0 || (outcome > 0 && !depth && has_lost_children(parent)))
        note_damage(index);
    return walk;
}

/* `children_end` is the `end` of a finished walk over the current entry's children, or NULL. */
static void next_child(const DwarfIndex *index, Walk *walk, char *children_end)
{
    Dwarf_Die next = {0};
    int outcome = children_end ? !dwarf_entry_at(&walk->die, children_end + 1, &next)
                               : dwarf_siblingof(&walk->die, &next);
    *walk = (Walk){next, outcome == 0 ? dwarf_tag(&next) : DW_TAG_invalid,
                   children_end  ? children_end + 1
                   : outcome < 0 ? NULL
                                 : next.addr};
    if (outcome < 0)
        note_damage(index);
}

/* `in_types`: whether to search inside classes. They make up most of a C++ unit, and only a class
 * that is local to a function has its methods defined inside it. */
static char *collect_functions(const DwarfIndex *index, Unit *unit, Dwarf_Die *parent,
                               bool in_types, int depth)
{
    Walk walk = first_child(index, parent, depth);
    while (walk.tag != DW_TAG_invalid) {
        int tag = walk.tag;
        bool defines = tag == DW_TAG_subprogram && !dwarf_hasattr(&walk.die, DW_AT_declaration);
        if (defines) {
            size_t before = unit->spans.count;
            VEC_ADD(&unit->definitions, walk.die);
            add_spans(index, &walk.die, unit->functions.count, &unit->spans);
            if (unit->spans.count > before &&
                !VEC_PUSH(&unit->functions, (Function){.die = walk.die}))
                unit->spans.count = before;
        }
        bool is_type = tag == DW_TAG_structure_type || tag == DW_TAG_class_type ||
                       tag == DW_TAG_union_type || tag == DW_TAG_enumeration_type;
        bool descends = defines || tag == DW_TAG_namespace || tag == DW_TAG_module ||
                        tag == DW_TAG_lexical_block || (is_type && in_types);
        next_child(index, &walk,
                   descends
                       ? collect_functions(index, unit, &walk.die, in_types || defines, depth + 1)
                       : NULL);
    }
    return walk.end;
}

static char *collect_scopes(const DwarfIndex *index, Function *function, Dwarf_Die *parent,
                            size_t caller, int depth)
{
    Walk walk = first_child(index, parent, depth);
    while (walk.tag != DW_TAG_invalid) {
        int tag = walk.tag;
        size_t scope = function->scopes.count;
        char *end = NULL;
        if (tag == DW_TAG_inlined_subroutine &&
            VEC_PUSH(&function->scopes, (Scope){walk.die, caller})) {
            add_spans(index, &walk.die, scope, &function->spans);
            end = collect_scopes(index, function, &walk.die, scope, depth + 1);
        } else if (tag == DW_TAG_lexical_block || tag == DW_TAG_try_block ||
                   tag == DW_TAG_catch_block) {
            end = collect_scopes(index, function, &walk.die, caller, depth + 1);
        } else if (tag == DW_TAG_call_site || tag == DW_TAG_GNU_call_site) {
            VEC_ADD(&function->calls, (CallSite){walk.die, caller});
        }
        next_child(index, &walk, end);
    }
    return walk.end;
}

static void nest_spans(Spans *spans)
{
    if (!VEC_SORT(spans))
        spans->count = 0;
    for (uint32_t i = 0; i < spans->count; i++) {
        uint32_t open = i;
        while (open && spans->items[open - 1].end <= spans->items[i].start)
            open = spans->items[open - 1].enclosing;
        spans->items[i].enclosing = open;
    }
}

/* A scope is listed before those inlined into it, so the innermost has the highest index. */
size_t innermost_scope(const Function *function, uint64_t address)
{
    size_t innermost = 0;
    for (const Span *span = VEC_FLOOR(&function->spans, address); span;
         span = span->enclosing ? &function->spans.items[span->enclosing - 1] : NULL) {
        if (address < span->end)
            innermost = max_u64(innermost, span->owner);
    }
    return innermost;
}

void index_unit(DwarfIndex *index, Unit *unit)
{
    /* For an unlinked skeleton, libdw would search for the .dwo itself, without our checks. */
    if (unit->indexed || unit->is_skeleton)
        return;
    unit->indexed = true;
    dwarf_need_unit(&unit->body);
    if (!has_sound_string_offsets(&index->tables, &unit->die))
        note_damage(index);
    int language = dwarf_srclang(&unit->body);
    bool is_cxx = language == DW_LANG_C_plus_plus || language == DW_LANG_C_plus_plus_11 ||
                  language == DW_LANG_C_plus_plus_14;
    const char *end =
        collect_functions(index, unit, &unit->body, !is_cxx && !dwarf_unit_is_c(&unit->body), 0);
    /* A block of zeros reads as the end of every list of entries that is open. */
    if (end && dwarf_dieoffset(&unit->body) + (uint64_t)(end - (char *)unit->body.addr) +
                       UNIT_PADDING_MAX <
                   end_of_unit(&unit->body))
        note_damage(index);
    if (!VEC_SORT(&unit->spans))
        unit->spans.count = 0;
}

bool index_function(const DwarfIndex *index, Function *function)
{
    if (!function->indexed && VEC_PUSH(&function->scopes, (Scope){function->die, 0})) {
        function->indexed = true;
        collect_scopes(index, function, &function->die, 0, 0);
        nest_spans(&function->spans);
    }
    return function->indexed;
}

Function *function_at(DwarfIndex *index, Unit *unit, uint64_t address)
{
    index_unit(index, unit);
    const Span *span = span_at(&unit->spans, address);
    Function *function = span ? &unit->functions.items[span->owner] : NULL;
    return function && index_function(index, function) ? function : NULL;
}

const char *scope_name(DwarfIndex *index, Scope *scope, const char *symbol)
{
    Dwarf_Die origin;
    bool shares_name = !symbol && dwarf_follow(&scope->die, DW_AT_abstract_origin, &origin);
    uint64_t key = (uintptr_t)(shares_name ? origin.addr : scope->die.addr);
    const char *name = map_get(&index->names, key);
    /* Each unit describes an inline function anew, but they share the string of its linkage name.
     */
    const char *linkage = name ? NULL : dwarf_linkage_name(&scope->die);
    if (linkage && is_mangled(linkage)) {
        key = (uintptr_t)linkage;
        name = map_get(&index->names, key);
    }
    if (!name) {
        AUTO_FREE Text text = {0};
        dwarf_function_name(&index->lineage, &scope->die, symbol, &text);
        if (same_text(dwarf_own_name(&scope->die), "")) /* it points into a block of zeros */
            note_damage(index);
        if ((name = arena_strdup(&index->arena, text_string(&text))))
            map_add(&index->names, key, name);
    }
    return name && *name ? name : NULL;
}

LineTable *lines_of(const DwarfIndex *index, Unit *unit)
{
    if (!unit->lines_read && dwarf_hasattr(&unit->die, DW_AT_stmt_list) &&
        !line_table_read(&unit->lines, &index->line_sections,
                         dwarf_number(&unit->die, DW_AT_stmt_list, UINT64_MAX),
                         dwarf_text(&unit->die, DW_AT_comp_dir)))
        elf_file_note_damage(index->file, "its line table is damaged");
    unit->lines_read = true;
    return &unit->lines;
}

static void add_declaration(SourceFrame *frame, Scope *scope)
{
    if (!scope->has_declaration) {
        Dwarf_Die holder = dwarf_holder_of(scope->die, DW_AT_noreturn);
        scope->never_returns = dwarf_flag(&holder, DW_AT_noreturn);
        holder = dwarf_holder_of(scope->die, DW_AT_decl_line);
        scope->first_line = (uint32_t)dwarf_number(&holder, DW_AT_decl_line, 0);
        scope->has_declaration = true;
    }
    frame->never_returns = scope->never_returns;
    frame->first_line = scope->first_line;
}

Location *scope_frames(DwarfIndex *index, Unit *unit, Function *function, size_t innermost,
                       const LineRow *row)
{
    uint32_t count = 1;
    for (size_t at = innermost; at; at = function->scopes.items[at].caller)
        count++;
    Location *location = location_create(count, &index->arena);
    if (!location)
        return NULL;
    SourceFrame *frame = location->frames;
    LineTable *lines = lines_of(index, unit);
    if (row)
        *frame = (SourceFrame){NULL, line_table_path(lines, row->file, &index->arena), row->line};
    for (size_t at = innermost; at; at = function->scopes.items[at].caller) {
        Scope *scope = &function->scopes.items[at];
        if (!scope->name) {
            scope->name = scope_name(index, scope, NULL);
            scope->call_file = line_table_path(
                lines, dwarf_number(&scope->die, DW_AT_call_file, UINT64_MAX), &index->arena);
            scope->call_line = (uint32_t)dwarf_number(&scope->die, DW_AT_call_line, 0);
        }
        frame->function = scope->name;
        add_declaration(frame, scope);
        *++frame = (SourceFrame){NULL, scope->call_file, scope->call_line};
    }
    if (function)
        add_declaration(frame, function->scopes.items);
    return location;
}

bool call_site_address(Dwarf_Die *site, uint64_t *address, bool *at_start)
{
    Dwarf_Attribute attribute;
    *at_start = !dwarf_attr(site, DW_AT_call_return_pc, &attribute) &&
                !dwarf_attr(site, DW_AT_low_pc, &attribute);
    return (!*at_start || dwarf_attr(site, DW_AT_call_pc, &attribute)) &&
           dwarf_formaddr(&attribute, address) == 0;
}
