/* An identity is three fields with tabs between: the function's own name, its whole name, and for a
 * static function the place of its declaration. */
#include "dwarf/identity.h"

#include <dwarf.h>
#include <inttypes.h>
#include <string.h>

#include "base/cleanup.h"
#include "elf/demangle.h"

void append_identity(Lineage *lineage, Dwarf_Die *function, Text *identity)
{
    text_printf(identity, "%s\t", dwarf_own_name(function) ?: "");
    dwarf_function_name(lineage, function, NULL, identity);
    text_add(identity, "\t");
    Dwarf_Die holder = dwarf_holder_of(*function, DW_AT_external), unit;
    if (!dwarf_flag(&holder, DW_AT_external) && !dwarf_flag(&holder, DW_AT_declaration) &&
        dwarf_diecu(&holder, &unit, NULL, NULL))
        text_printf(identity, "%s+%" PRIx64, dwarf_own_name(&unit) ?: "", dwarf_cuoffset(&holder));
}

static const char *next_field(const char *field)
{
    const char *end = strchrnul(field, '\t');
    return *end ? end + 1 : end;
}

/* clang declares a constructor without a linkage name, so as `Cart::Cart` for `Cart::Cart(int)`. */
static bool is_named(const char *name, const char *identity)
{
    const char *wanted = next_field(identity);
    size_t length = strcspn(wanted, "\t");
    return length && strncmp(name, wanted, length) == 0 && strchr("\t(", name[length]);
}

bool has_identity(Lineage *lineage, Dwarf_Die *function, const char *identity)
{
    const char *own = dwarf_own_name(function) ?: "";
    if (!starts_with(identity, own) || identity[strlen(own)] != '\t')
        return false;
    AUTO_FREE Text found = {0};
    append_identity(lineage, function, &found);
    const char *name = next_field(text_string(&found));
    return is_named(name, identity) &&
           same_text(next_field(name), next_field(next_field(identity)));
}

bool symbol_has_identity(const char *symbol, const char *identity)
{
    AUTO_FREE Text name = {0};
    demangle(symbol, &name);
    return is_named(text_string(&name), identity);
}

/* The part of a name that gcc's DWARF and a demangler spell alike: `Box::get` for `Box<long
 * int>::get() const`. */
static void append_stem(const char *name, Text *stem)
{
    int depth = 0;
    for (const char *at = name; *at; at++) {
        if (strchr("<({[", *at))
            depth++;
        else if (strchr(">)}]", *at))
            depth -= depth > 0;
        else if (!depth && *at == ' ')
            at += strcspn(at, ":<(") - 1;
        else if (!depth)
            text_append(stem, at, 1);
    }
}

typedef enum { WHOLE_NAME, STEM } NamePart;

/* Of the function's name, or else the symbol's. Each symbol is compared with all functions of its
 * unit, and a name from Boost.Spirit takes a millisecond to demangle, so the hashes are kept. */
static uintptr_t name_hash(Lineage *lineage, const char *symbol, Dwarf_Die *function, NamePart part)
{
    uint64_t key = hash_word((uintptr_t)(function ? function->addr : symbol), 2 * part + !function);
    uintptr_t hash = (uintptr_t)map_get(&lineage->name_hashes, key);
    if (hash)
        return hash;
    AUTO_FREE Text name = {0}, stem = {0};
    if (function)
        dwarf_function_name(lineage, function, NULL, &name);
    else
        demangle(symbol, &name);
    if (part == STEM)
        append_stem(text_string(&name), &stem);
    hash = (uintptr_t)hash_string(0, text_string(part == STEM ? &stem : &name)) | 1;
    map_add(&lineage->name_hashes, key, (void *)hash);
    return hash;
}

static bool names_function(Lineage *lineage, const char *symbol, const char *other)
{
    return name_hash(lineage, symbol, NULL, WHOLE_NAME) ==
               name_hash(lineage, other, NULL, WHOLE_NAME) &&
           same_function(symbol, other);
}

bool symbol_fits(Lineage *lineage, const char *symbol, Dwarf_Die *function)
{
    const char *own = dwarf_own_name(function) ?: "";
    const char *linkage = dwarf_linkage_name(function);
    if (linkage || !is_mangled(symbol))
        return names_function(lineage, symbol, linkage ?: own) ||
               names_function(lineage, symbol, own);
    if (name_hash(lineage, symbol, NULL, STEM) != name_hash(lineage, NULL, function, STEM))
        return false;
    AUTO_FREE Text name = {0}, described = {0}, stem = {0}, described_stem = {0};
    demangle(symbol, &name);
    dwarf_function_name(lineage, function, NULL, &described);
    append_stem(text_string(&name), &stem);
    append_stem(text_string(&described), &described_stem);
    return same_text(stem.bytes, described_stem.bytes);
}
