#include "symbols/dwarf_index.h"

#include <dwarf.h>

#include "base/map.h"
#include "symbols/demangle.h"
#include "symbols/dwarf_names.h"
#include "symbols/dwarf_sections.h"

enum { NESTING_MAX = 512, OVERLAPS_MAX = 8 };

/* An address range, and the index of what it belongs to. */
typedef struct {
    uint64_t start, end;
    size_t owner;
} Span;
typedef VEC(Span) Spans;

typedef struct {
    Dwarf_Die die;
    size_t caller; /* the function itself is scope 0 */
} Scope;

typedef struct {
    Dwarf_Die die;
    bool indexed;
    VEC(Scope) scopes;
    Spans spans; /* callers before what they inline */
    VEC(TailCall) tail_calls;
} Function;

typedef struct {
    Dwarf_Die die;  /* has the line table */
    Dwarf_Die body; /* has the functions: the same entry, unless the unit is split */
    bool is_skeleton, link_tried, indexed;
    VEC(Function) functions;
    Spans spans;
} Unit;

struct DwarfIndex {
    Dwarf *dwarf, *shared;
    bool lacks_shared;
    uint64_t link_base, first_code;
    VEC(Unit) units;
    Spans spans;
    Map names; /* by the address of the entry that holds the name */
    Arena arena;
};

static void add_spans(const DwarfIndex *index, Dwarf_Die *die, size_t owner, Spans *spans)
{
    Dwarf_Addr base, start, end;
    for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;) {
        /* Linkers leave what they discard at address 0, where it would cover real code. */
        if (start >= index->first_code && start < end)
            (void)VEC_PUSH(spans, (Span){start, end, owner});
    }
}

static const Span *span_at(const Spans *sorted, uint64_t address)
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

static uint64_t first_code_address(const ElfFile *file)
{
    uint64_t first = UINT64_MAX;
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
        if (gelf_getshdr(section, &header) && (header.sh_flags & SHF_EXECINSTR))
            first = min_u64(first, header.sh_addr);
    }
    return first;
}

DwarfIndex *dwarf_index_open(ElfFile *file, ElfFile *shared)
{
    AUTO_FREE DwarfIndex *index = calloc(1, sizeof *index);
    if (!index || !(index->dwarf = dwarf_open(file, DWARF_FOR_NAMES)))
        return NULL;
    if (shared && (index->shared = dwarf_open(shared, DWARF_FOR_NAMES)))
        dwarf_setalt(index->dwarf, index->shared);
    index->lacks_shared = !index->shared && elf_file_section(file, ".gnu_debugaltlink");
    index->link_base = file->link_base;
    index->first_code = first_code_address(file);
    uint8_t type;
    Dwarf_Die die;
    for (Dwarf_CU *at = NULL;
         dwarf_get_units(index->dwarf, at, &at, NULL, &type, &die, NULL) == 0;) {
        Unit unit = {.die = die, .body = die, .is_skeleton = type == DW_UT_skeleton};
        if ((type == DW_UT_compile || unit.is_skeleton) && VEC_PUSH(&index->units, unit))
            add_spans(index, &die, index->units.count - 1, &index->spans);
    }
    if (!VEC_SORT(&index->spans))
        index->spans.count = 0;
    return TAKE(index);
}

void dwarf_index_close(DwarfIndex *index)
{
    if (!index)
        return;
    VEC_EACH (unit, &index->units) {
        VEC_EACH (function, &unit->functions) {
            VEC_FREE(&function->scopes);
            VEC_FREE(&function->spans);
            VEC_FREE(&function->tail_calls);
        }
        VEC_FREE(&unit->functions);
        VEC_FREE(&unit->spans);
    }
    VEC_FREE(&index->units);
    VEC_FREE(&index->spans);
    map_free(&index->names);
    arena_free(&index->arena);
    dwarf_end(index->dwarf);
    dwarf_end(index->shared);
    free(index);
}

static Unit *unit_at(DwarfIndex *index, uint64_t offset)
{
    const Span *span = span_at(&index->spans, offset + index->link_base);
    return span ? &index->units.items[span->owner] : NULL;
}

void dwarf_index_link(DwarfIndex *index, uint64_t offset, SplitUnitFinder *find, void *context)
{
    Unit *unit = unit_at(index, offset);
    Dwarf_Die split;
    if (!unit || !unit->is_skeleton || unit->link_tried)
        return;
    unit->link_tried = true;
    if (find(context, &unit->die, &split)) {
        unit->body = split;
        unit->is_skeleton = false;
    }
}

/* `in_types`: C++ compilers define methods outside their classes, but for a function's local ones,
 * and classes make up most of a unit. */
static void collect_functions(const DwarfIndex *index, Unit *unit, Dwarf_Die *parent, bool in_types,
                              int depth)
{
    Dwarf_Die die;
    if (depth > NESTING_MAX || dwarf_child(parent, &die) != 0)
        return;
    do {
        int tag = dwarf_tag(&die);
        if (tag == DW_TAG_subprogram && !dwarf_hasattr(&die, DW_AT_declaration)) {
            size_t before = unit->spans.count;
            add_spans(index, &die, unit->functions.count, &unit->spans);
            if (unit->spans.count > before && !VEC_PUSH(&unit->functions, (Function){.die = die}))
                unit->spans.count = before;
        }
        bool is_type = tag == DW_TAG_structure_type || tag == DW_TAG_class_type ||
                       tag == DW_TAG_union_type || tag == DW_TAG_enumeration_type;
        if (tag == DW_TAG_subprogram || tag == DW_TAG_namespace || tag == DW_TAG_module ||
            tag == DW_TAG_lexical_block || (is_type && in_types))
            collect_functions(index, unit, &die, in_types || tag == DW_TAG_subprogram, depth + 1);
    } while (dwarf_siblingof(&die, &die) == 0);
}

static bool flag(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    bool value = false;
    return dwarf_formflag(dwarf_attr(die, name, &attribute), &value) == 0 && value;
}

static void add_tail_call(const DwarfIndex *index, Function *function, Dwarf_Die *site)
{
    if (!flag(site, DW_AT_call_tail_call) && !flag(site, DW_AT_GNU_tail_call))
        return;
    Dwarf_Attribute attribute;
    bool at_end = dwarf_attr(site, DW_AT_call_return_pc, &attribute) ||
                  dwarf_attr(site, DW_AT_low_pc, &attribute);
    Dwarf_Addr address;
    if ((at_end || dwarf_attr(site, DW_AT_call_pc, &attribute)) &&
        dwarf_formaddr(&attribute, &address) == 0)
        (void)VEC_PUSH(&function->tail_calls, (TailCall){address - index->link_base, !at_end});
}

static void collect_scopes(const DwarfIndex *index, Function *function, Dwarf_Die *parent,
                           size_t caller, int depth)
{
    Dwarf_Die die;
    if (depth > NESTING_MAX || dwarf_child(parent, &die) != 0)
        return;
    do {
        int tag = dwarf_tag(&die);
        size_t scope = function->scopes.count;
        if (tag == DW_TAG_inlined_subroutine && VEC_PUSH(&function->scopes, (Scope){die, caller})) {
            add_spans(index, &die, scope, &function->spans);
            collect_scopes(index, function, &die, scope, depth + 1);
        } else if (tag == DW_TAG_lexical_block || tag == DW_TAG_try_block ||
                   tag == DW_TAG_catch_block) {
            collect_scopes(index, function, &die, caller, depth + 1);
        } else if (tag == DW_TAG_call_site || tag == DW_TAG_GNU_call_site) {
            add_tail_call(index, function, &die);
        }
    } while (dwarf_siblingof(&die, &die) == 0);
}

static Function *function_at(DwarfIndex *index, Unit *unit, uint64_t address)
{
    /* Asked about an unlinked skeleton, libdw would go looking for files by itself. */
    if (!unit->indexed && !unit->is_skeleton) {
        unit->indexed = true;
        int language = dwarf_srclang(&unit->body);
        bool is_cxx = language == DW_LANG_C_plus_plus || language == DW_LANG_C_plus_plus_11 ||
                      language == DW_LANG_C_plus_plus_14;
        collect_functions(index, unit, &unit->body, !is_cxx && !dwarf_unit_is_c(&unit->body), 0);
        if (!VEC_SORT(&unit->spans))
            unit->spans.count = 0;
    }
    const Span *span = span_at(&unit->spans, address);
    Function *function = span ? &unit->functions.items[span->owner] : NULL;
    if (function && !function->indexed) {
        if (!VEC_PUSH(&function->scopes, (Scope){function->die, 0}))
            return NULL;
        function->indexed = true;
        collect_scopes(index, function, &function->die, 0, 0);
    }
    return function;
}

static const char *scope_name(DwarfIndex *index, Scope *scope, const char *symbol)
{
    Dwarf_Attribute link;
    Dwarf_Die origin;
    bool shares_name =
        !symbol &&
        dwarf_formref_die(dwarf_attr(&scope->die, DW_AT_abstract_origin, &link), &origin);
    uint64_t key = (uintptr_t)(shares_name ? origin.addr : scope->die.addr);
    const char *name = map_get(&index->names, key);
    if (!name) {
        AUTO_FREE Text text = {0};
        dwarf_function_name(&scope->die, symbol, &text);
        if (!text.size && symbol)
            demangle(symbol, &text);
        if ((name = arena_strdup(&index->arena, text_string(&text))))
            map_put(&index->names, key, name);
    }
    return name;
}

static void append_frame(Text *record, Unit *unit, const char *function, const char *file,
                         uint64_t line)
{
    Dwarf_Attribute attribute;
    const char *folder = dwarf_formstring(dwarf_attr(&unit->die, DW_AT_comp_dir, &attribute));
    AUTO_FREE Text path = {0};
    if (file && file[0] != '/' && folder && folder[0] == '/') {
        text_add(&path, folder);
        text_add(&path, ends_with(folder, "/") ? "" : "/");
    }
    while (file && starts_with(file, "./"))
        file += 2;
    text_add(&path, file ? file : "");
    encode_frame(record, function, path.bytes, (uint32_t)line);
}

static uint64_t number(Dwarf_Die *die, unsigned name, uint64_t otherwise)
{
    Dwarf_Attribute attribute;
    Dwarf_Word value;
    return dwarf_formudata(dwarf_attr(die, name, &attribute), &value) == 0 ? value : otherwise;
}

bool dwarf_index_frames(DwarfIndex *index, uint64_t offset, const char *symbol, Text *record)
{
    Unit *unit = unit_at(index, offset);
    if (!unit)
        return true;
    uint64_t address = offset + index->link_base;
    Dwarf_Line *row = dwarf_getsrc_die(&unit->die, address);
    const char *file = row ? dwarf_linesrc(row, NULL, NULL) : NULL;
    int row_line = 0;
    dwarf_lineno(row, &row_line);
    uint64_t line = (uint32_t)row_line;

    Function *function = function_at(index, unit, address);
    if (!function) {
        AUTO_FREE Text name = {0};
        if (symbol)
            demangle(symbol, &name);
        /* Without the split unit, the line may be that of something inlined here. */
        append_frame(record, unit, name.bytes, file, line);
        return !unit->is_skeleton;
    }
    size_t innermost = 0;
    VEC_EACH (span, &function->spans) {
        if (span->start <= address && address < span->end)
            innermost = span->owner;
    }
    Dwarf_Files *files = NULL;
    if (innermost)
        dwarf_getsrcfiles(&unit->die, &files, NULL);
    Scope *scopes = function->scopes.items;
    for (Scope *scope = &scopes[innermost]; scope != scopes; scope = &scopes[scope->caller]) {
        append_frame(record, unit, scope_name(index, scope, NULL), file, line);
        file = dwarf_filesrc(files, number(&scope->die, DW_AT_call_file, SIZE_MAX), NULL, NULL);
        line = number(&scope->die, DW_AT_call_line, 0);
    }
    append_frame(record, unit, scope_name(index, scopes, symbol), file, line);
    return !index->lacks_shared;
}

bool dwarf_index_tail_calls(DwarfIndex *index, uint64_t offset, Text *record)
{
    Unit *unit = unit_at(index, offset);
    Function *function = unit ? function_at(index, unit, offset + index->link_base) : NULL;
    if (function) {
        Dwarf_Die *die = &function->die;
        bool complete = flag(die, DW_AT_call_all_calls) || flag(die, DW_AT_call_all_tail_calls) ||
                        flag(die, DW_AT_GNU_all_call_sites) ||
                        flag(die, DW_AT_GNU_all_tail_call_sites);
        encode_tail_calls(record, complete, function->tail_calls.items, function->tail_calls.count);
    }
    return !unit || !unit->is_skeleton;
}
