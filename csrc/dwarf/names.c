#include "dwarf/names.h"

#include <dwarf.h>
#include <string.h>

#include "base/vec.h"
#include "elf/demangle.h"
#include "pieces/sparse.h"

enum { LINKS_MAX = 16, NESTING_MAX = 64 };

void dwarf_need_unit(const Dwarf_Die *entry)
{
    sparse_need(entry->addr, 1); /* a block holds whole units */
}

const char *dwarf_text(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    return sparse_need_string(dwarf_formstring(dwarf_attr(die, name, &attribute)));
}

static bool find_target(Dwarf_Die *die, unsigned name, Dwarf_Die *target)
{
    Dwarf_Attribute link;
    if (!dwarf_attr(die, name, &link))
        return false;
    if (link.form != DW_FORM_ref_sup4)
        return link.form != DW_FORM_ref_sup8 && dwarf_formref_die(&link, target);
    /* libdw 0.188 would look this up in the wrong file. Read as a plain number, the offset is
     * still checked against the unit's end. */
    Dwarf *shared = dwarf_getalt(dwarf_cu_getdwarf(link.cu));
    Dwarf_Word offset;
    link.form = DW_FORM_data4;
    link.code = DW_AT_const_value;
    return shared && dwarf_formudata(&link, &offset) == 0 && dwarf_offdie(shared, offset, target);
}

bool dwarf_follow(Dwarf_Die *die, unsigned name, Dwarf_Die *target)
{
    const Dwarf_CU *unit = die->cu;
    bool is_found = find_target(die, name, target);
    if (is_found && target->cu != unit)
        dwarf_need_unit(target);
    return is_found;
}

static bool follow_to_declaration(Dwarf_Die *die)
{
    Dwarf_Die next;
    bool found = dwarf_follow(die, DW_AT_abstract_origin, &next) ||
                 dwarf_follow(die, DW_AT_specification, &next);
    if (found)
        *die = next;
    return found;
}

bool dwarf_flag(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    bool value = false;
    return dwarf_formflag(dwarf_attr(die, name, &attribute), &value) == 0 && value;
}

uint64_t dwarf_number(Dwarf_Die *die, unsigned name, uint64_t otherwise)
{
    Dwarf_Attribute attribute;
    Dwarf_Word value;
    return dwarf_formudata(dwarf_attr(die, name, &attribute), &value) == 0 ? value : otherwise;
}

Dwarf_Die dwarf_holder_of(Dwarf_Die die, unsigned name)
{
    for (int i = 0; i < LINKS_MAX && !dwarf_hasattr(&die, name) && follow_to_declaration(&die);
         i++) {
    }
    return die;
}

static const char *string_attribute(const Dwarf_Die *start, unsigned name)
{
    Dwarf_Die die = dwarf_holder_of(*start, name);
    return dwarf_text(&die, name);
}

const char *dwarf_own_name(const Dwarf_Die *die)
{
    return string_attribute(die, DW_AT_name);
}

const char *dwarf_linkage_name(const Dwarf_Die *die)
{
    return string_attribute(die, DW_AT_linkage_name)
               ?: string_attribute(die, DW_AT_MIPS_linkage_name);
}

bool dwarf_unit_is_c(Dwarf_Die *unit)
{
    int language = dwarf_srclang(unit);
    return language == DW_LANG_C89 || language == DW_LANG_C || language == DW_LANG_C99 ||
           language == DW_LANG_C11 || language == DW_LANG_Mips_Assembler;
}

Dwarf_Die dwarf_declaration_of(Dwarf_Die die)
{
    for (int i = 0; i < LINKS_MAX && follow_to_declaration(&die); i++) {
    }
    return die;
}

void lineage_free(Lineage *lineage)
{
    MAP_EACH (slot, &lineage->children) {
        VEC_FREE((Addresses *)slot->value);
        free(slot->value);
    }
    map_free(&lineage->children);
    map_free(&lineage->name_hashes);
}

bool dwarf_entry_at(const Dwarf_Die *neighbour, void *address, Dwarf_Die *entry)
{
    Dwarf_CU *unit = neighbour->cu;
    return dwarf_die_addr_die(dwarf_cu_getdwarf(unit), address, entry) && entry->cu == unit;
}

/* Finds the child of `parent` that contains `target`: the last that starts at or before it. */
static bool child_towards(Lineage *lineage, Dwarf_Die *parent, const Dwarf_Die *target,
                          Dwarf_Die *child)
{
    uint64_t key = (uintptr_t)parent->addr, wanted = (uintptr_t)target->addr;
    Addresses *seen = map_get(&lineage->children, key);
    if (!seen &&
        (!(seen = allocated(calloc(1, sizeof *seen))) || !map_put(&lineage->children, key, seen))) {
        free(seen);
        return false;
    }
    if (!seen->count &&
        (dwarf_child(parent, child) != 0 || !VEC_PUSH(seen, (uintptr_t)child->addr)))
        return false;
    bool more = *VEC_LAST(seen) < wanted &&
                dwarf_entry_at(parent, (void *)(uintptr_t)*VEC_LAST(seen), child);
    while (*VEC_LAST(seen) < wanted) {
        more = more && dwarf_siblingof(child, child) == 0;
        if (!VEC_PUSH(seen, more ? (uintptr_t)child->addr : UINT64_MAX))
            return false;
    }
    const uint64_t *found = VEC_FLOOR(seen, wanted);
    return found && dwarf_entry_at(parent, (void *)(uintptr_t)*found, child);
}

static void append_name(Lineage *lineage, Dwarf_Die *function, const char *symbol, Text *name,
                        int depth);

static void append_scopes(Lineage *lineage, Dwarf_Die *declaration, Text *name, int depth)
{
    Dwarf_Die scope, child;
    if (!dwarf_diecu(declaration, &scope, NULL, NULL) || dwarf_unit_is_c(&scope))
        return;
    size_t start = name->size;
    for (int i = 0; i < NESTING_MAX && child_towards(lineage, &scope, declaration, &child) &&
                    child.addr < declaration->addr;
         i++) {
        scope = child;
        int tag = dwarf_tag(&scope);
        const char *own = dwarf_own_name(&scope);
        if (tag == DW_TAG_subprogram) {
            text_truncate(name, start);
            append_name(lineage, &scope, NULL, name, depth + 1);
        } else if (tag == DW_TAG_namespace) {
            text_add(name, own ? own : "(anonymous namespace)");
        } else if (tag == DW_TAG_structure_type || tag == DW_TAG_class_type ||
                   tag == DW_TAG_union_type || tag == DW_TAG_enumeration_type) {
            bool unnamed = !own || starts_with(own, "<lambda") || starts_with(own, "._anon");
            text_add(name, unnamed ? "{lambda}" : own);
        } else {
            continue;
        }
        text_add(name, "::");
    }
}

static void append_name(Lineage *lineage, Dwarf_Die *function, const char *symbol, Text *name,
                        int depth)
{
    const char *linkage = dwarf_linkage_name(function), *own = dwarf_own_name(function);
    /* gcc gives no linkage name to what has internal linkage, but the symbol has the parameters. */
    const char *mangled = linkage ?: symbol;
    if (mangled && demangle_fully(mangled, name))
        return;
    /* With -gline-tables-only there is no linkage name, and only the symbol has the scopes. */
    if (mangled && (!own || (!linkage && is_mangled(symbol)))) {
        demangle(mangled, name);
    } else if (own) {
        Dwarf_Die declaration = dwarf_declaration_of(*function);
        if (depth < LINKS_MAX)
            append_scopes(lineage, &declaration, name, depth);
        text_add(name, own);
    }
}

void dwarf_function_name(Lineage *lineage, Dwarf_Die *function, const char *symbol, Text *name)
{
    append_name(lineage, function, symbol, name, 0);
}
