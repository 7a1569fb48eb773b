#include "dwarf/twins.h"

#include <dwarf.h>

#include "dwarf/identity.h"
#include "dwarf/twin_frames.h"
#include "elf/demangle.h"

/* Trivial functions have thousands of twins, and an inline one as many copies. */
enum { NAMES_EXAMINED_MAX = 64, UNITS_EXAMINED_MAX = 4 };

/* Code that functions may share. */
typedef struct {
    DwarfIndex *index;
    uint64_t address; /* as in the file */
    Addresses units;  /* those that claim it */
    Function *kept;   /* the first function there; its DWARF has real addresses */
    uint64_t size;    /* of the part of it that holds the address */
    Strings symbols;
    bool is_aliased; /* several symbols have the same address */
} Code;

static void code_free(Code *code)
{
    VEC_FREE(&code->units);
    VEC_FREE(&code->symbols);
}

static Unit *home_of(const Code *code)
{
    return code->units.count ? unit_of_entry(code->index, code->units.items[0]) : NULL;
}

/* False if no function is described there. */
static bool code_open(Code *code, DwarfIndex *index, const Symtab *symtab, uint64_t offset)
{
    *code = (Code){index, offset + index->link_base};
    list_units_at(index, offset, &code->units);
    Unit *unit = home_of(code);
    if (!unit || !(code->kept = function_at(index, unit, code->address)))
        return false;
    const Span *span = span_at(&unit->spans, code->address);
    code->size = span->end - span->start;
    symtab_names_at(symtab, offset, &code->symbols);
    size_t own = code->symbols.count;
    /* gcc gives `f.cold` no alias for a twin, so look at the symbols of f's entry point too. */
    Dwarf_Addr base, entry, end;
    if (dwarf_ranges(&code->kept->die, 0, &base, &entry, &end) > 0 && entry != span->start)
        symtab_names_at(symtab, entry - index->link_base, &code->symbols);
    code->is_aliased = own > 1 || code->symbols.count > own + 1;
    return true;
}

static bool may_be_folded(const Discarded *discarded, const Code *code)
{
    return !discarded->size || discarded->size == code->size;
}

/* A twin's name. If DWARF lacks its parameters, they come from the one symbol that fits it. */
static const char *name_among(const Code *code, Dwarf_Die *function)
{
    const char *own = NULL;
    /* gold keeps only one of their symbols, which may be an overload's. */
    bool needs_symbol = !dwarf_linkage_name(function) && !code->index->linked_by_gold;
    for (size_t i = 0; needs_symbol && i < code->symbols.count; i++) {
        const char *symbol = code->symbols.items[i];
        if (!symbol_fits(&code->index->lineage, symbol, function))
            continue;
        if (own && !same_function(own, symbol)) {
            own = NULL;
            break;
        }
        own = symbol;
    }
    AUTO_FREE Text name = {0};
    dwarf_function_name(&code->index->lineage, function, own, &name);
    return name.size ? arena_strdup(&code->index->arena, name.bytes) : NULL;
}

static Location *locate(const Code *code, Unit *unit, Function *twin)
{
    Location *location = twin_frames(code->index, unit, twin, code->kept, code->address);
    if (location)
        location->frames[location->count - 1].function = name_among(code, &twin->die);
    return location;
}

static bool is_kept(const Code *code, Dwarf_Die *function)
{
    if (function->cu == code->kept->die.cu)
        return dwarf_declaration_of(*function).addr == dwarf_declaration_of(code->kept->die).addr;
    AUTO_FREE Text identity = {0};
    append_identity(&code->index->lineage, &code->kept->die, &identity);
    return has_identity(&code->index->lineage, function, text_string(&identity));
}

/* Adds the other functions that DWARF puts at this address. NULL stands for a missing split
 * unit. */
static void add_described_twins(const Code *code, Strings *names)
{
    /* Except with gold, further units at one address only hold copies of an inline function. */
    size_t count = code->index->linked_by_gold ? min_u64(code->units.count, UNITS_EXAMINED_MAX) : 1;
    for (size_t i = 0; i < count; i++) {
        Unit *unit = unit_of_entry(code->index, code->units.items[i]);
        if (i && code->units.items[i] == code->units.items[i - 1])
            continue;
        if (!unit || unit->is_skeleton) {
            VEC_ADD(names, NULL);
            return;
        }
        index_unit(code->index, unit);
        for (const Span *span = span_at(&unit->spans, code->address);
             span && code->address < span->end && names->count < NAMES_EXAMINED_MAX;
             span = next_copy(&unit->spans, span)) {
            Function *function = &unit->functions.items[span->owner];
            /* An assembler describes each name of a function as a function. */
            if (function == code->kept || dwarf_srclang(&unit->body) == DW_LANG_Mips_Assembler)
                continue;
            if (!is_kept(code, &function->die))
                VEC_ADD(names, name_among(code, &function->die));
            else if (i)
                return; /* a copy of an inline function, as in the remaining units */
        }
    }
}

static bool is_named_by_a_symbol(const Code *code, Dwarf_Die *function)
{
    /* A quick test first: all but an operator's name is spelled out in its symbol. */
    const char *own = dwarf_own_name(function) ?: "";
    own += *own == '~';
    size_t length = starts_with(own, "operator") ? 0 : strcspn(own, "<");
    VEC_EACH (symbol, &code->symbols) {
        if (memmem(*symbol, strlen(*symbol), own, length) &&
            symbol_fits(&code->index->lineage, *symbol, function))
            return true;
    }
    return false;
}

/* Adds aliases that have their own definition. glibc's `gsignal` for `raise` has none: it is no
 * twin. */
static void add_defined_twins(const Code *code, Strings *names)
{
    Unit *unit = home_of(code);
    bool is_c = dwarf_unit_is_c(&unit->body);
    for (size_t i = 0; i < unit->definitions.count && names->count < NAMES_EXAMINED_MAX; i++) {
        Dwarf_Die *function = &unit->definitions.items[i];
        /* An `extern inline` in a header, like glibc's `putchar`, is not the alias's own
         * definition. */
        bool stands_in = is_c && dwarf_hasattr(function, DW_AT_external) &&
                         dwarf_hasattr(function, DW_AT_inline);
        if (!stands_in && is_named_by_a_symbol(code, function) && !is_kept(code, function))
            VEC_ADD(names, name_among(code, function));
    }
}

static void add_named_twins(const Code *code, Strings *names)
{
    if (!code->is_aliased || dwarf_srclang(&home_of(code)->body) == DW_LANG_Mips_Assembler)
        return;
    /* If a twin may be in any unit, searching for it is too slow: list every symbol instead. */
    bool in_any_unit = code->index->linked_by_gold && code->units.count > 1;
    VEC_EACH (discarded, &code->index->discarded)
        in_any_unit |= may_be_folded(discarded, code);
    if (!in_any_unit)
        add_defined_twins(code, names);
    for (size_t i = 0; in_any_unit && i < min_u64(code->symbols.count, NAMES_EXAMINED_MAX); i++) {
        const char *symbol = code->symbols.items[i];
        AUTO_FREE Text name = {0};
        demangle(symbol, &name);
        if (name.size)
            VEC_ADD(names, arena_strdup(&code->index->arena, name.bytes));
    }
}

void note_twins(DwarfIndex *index, const Symtab *symtab, uint64_t offset, Location **location)
{
    CLEANUP(code_free) Code code;
    if (!code_open(&code, index, symtab, offset))
        return;
    /* Neighbouring offsets have the same twins. */
    uint64_t key =
        hash_bytes((uintptr_t)code.kept->die.addr, code.units.items, VEC_BYTES(&code.units));
    key = hash_bytes(hash_word(key, code.size), code.symbols.items, VEC_BYTES(&code.symbols));
    Strings *names = &index->last_twins;
    if (key != index->last_twins_key) {
        names->count = 0;
        add_described_twins(&code, names);
        add_named_twins(&code, names);
        index->last_twins_key = key;
    }
    Location *folded = names->count ? locate(&code, home_of(&code), code.kept) : NULL;
    if (!folded)
        return;
    VEC_EACH (name, names)
        location_add_twin(folded, *name, &index->arena);
    *location = folded;
}

void note_aliases(const Symtab *symtab, uint64_t offset, Location *location, Arena *arena)
{
    AUTO_VEC Strings symbols = {0};
    symtab_names_at(symtab, offset, &symbols);
    for (size_t i = 1; i < min_u64(symbols.count, NAMES_EXAMINED_MAX); i++) {
        AUTO_FREE Text name = {0};
        demangle(symbols.items[i], &name);
        if (!same_text(name.bytes, location->frames[location->count - 1].function))
            location_add_twin(location, name.bytes, arena);
    }
}

/* False if the unit has no such twin, or several overloads that the identity fits. */
static bool find_twin_in(const Code *code, Unit *unit, const char *identity, Dwarf_Die *twin)
{
    bool found = false;
    Claim best = NO_RANGE;
    index_unit(code->index, unit);
    VEC_EACH (definition, &unit->definitions) {
        if (!has_identity(&code->index->lineage, definition, identity))
            continue;
        Claim claim = claim_on(code->index, definition, code->address);
        if (claim != COVERS && !is_named_by_a_symbol(code, definition))
            continue;
        if (found && dwarf_declaration_of(*definition).addr != dwarf_declaration_of(*twin).addr)
            return false;
        if (!found || claim > best) {
            best = claim;
            *twin = *definition;
        }
        found = true;
    }
    return found;
}

/* The units that cover the code, and those with a function that lld may have folded into it. */
static void list_possible_units(const Code *code, Addresses *entries)
{
    VEC_EACH (entry, &code->units)
        VEC_ADD(entries, *entry);
    VEC_EACH (discarded, &code->index->discarded) {
        if (may_be_folded(discarded, code))
            VEC_ADD(entries, discarded->unit);
    }
}

static Unit *find_twin(const Code *code, const char *identity, SplitUnitFinder *find, void *context,
                       Dwarf_Die *twin, bool *lasting)
{
    AUTO_VEC Addresses entries = {0};
    CLEANUP(map_free) Map seen = {0};
    list_possible_units(code, &entries);
    VEC_EACH (entry, &entries) {
        Unit *unit = map_get(&seen, *entry) ? NULL : unit_of_entry(code->index, *entry);
        map_add(&seen, *entry, entry);
        /* Rule a unit out by its line table first, which is much quicker to read than its
         * entries. */
        if (!unit || !line_table_sequence(lines_of(code->index, unit), code->address, NULL))
            continue;
        link_unit(code->index, unit, find, context);
        *lasting &= !unit->is_skeleton;
        if (find_twin_in(code, unit, identity, twin))
            return unit;
    }
    return NULL;
}

static void visit_by_symbol(const Symtab *symtab, uint64_t offset, const char *identity,
                            Text *record)
{
    AUTO_VEC Strings symbols = {0};
    const char *found = NULL;
    symtab_names_at(symtab, offset, &symbols);
    VEC_EACH (symbol, &symbols) {
        if (!identity || !symbol_has_identity(*symbol, identity))
            continue;
        if (found && !same_function(found, *symbol))
            return;
        found = *symbol;
    }
    CLEANUP(arena_free) Arena arena = {0};
    AUTO_FREE Text name = {0};
    Location *location = found ? location_create(1, &arena) : NULL;
    if (!location)
        return;
    demangle(found, &name);
    location->frames[0].function = name.bytes;
    encode_visit(record, &(Visit){.location = location});
}

bool visit_function(DwarfIndex *index, const Symtab *symtab, uint64_t offset, const char *identity,
                    SplitUnitFinder *find, void *context, Text *record)
{
    CLEANUP(code_free) Code code = {0};
    if (index)
        dwarf_index_link(index, offset, find, context);
    if (!index || !code_open(&code, index, symtab, offset)) {
        visit_by_symbol(symtab, offset, identity, record);
        return index && !(home_of(&code) && home_of(&code)->is_skeleton);
    }
    bool lasting = !index->lacks_shared;
    CLEANUP(function_free) Function twin = {code.kept->die};
    Unit *unit =
        identity ? find_twin(&code, identity, find, context, &twin.die, &lasting) : home_of(&code);
    if (!unit || !index_function(index, &twin))
        return lasting && !unit;
    AUTO_FREE Text callee = {0};
    Dwarf_Die origin;
    if (twin_callee(index, &twin, code.kept, code.address, &origin))
        append_identity(&index->lineage, &origin, &callee);
    encode_visit(record, &(Visit){callee.bytes, identity ? locate(&code, unit, &twin) : NULL});
    return lasting;
}
