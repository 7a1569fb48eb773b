#include "elf/demangle.h"

#include <string.h>
#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

#include "base/attempt.h"
#include "base/cleanup.h"
#include "elf/mangled_outline.h"

/* With back-references, a short symbol can expand to an enormous name. */
enum { NAME_MAX_SIZE = 16 << 10 };

static void append_piece(const char *piece, size_t size, void *context)
{
    Text *name = context;
    if (name->size < NAME_MAX_SIZE)
        text_append(name, piece, size);
}

bool is_mangled(const char *symbol)
{
    return starts_with(symbol, "_Z") || starts_with(symbol, "_R");
}

static size_t length_without_suffix(const char *symbol)
{
    static const char *const clones[] = {".cold",         ".part.", ".isra.",      ".constprop.",
                                         ".lto_priv.",    ".llvm.", ".localalias", ".__uniq.",
                                         ".specialized.", ".warm",  ".org."};
    size_t length = (size_t)(strchrnul(symbol, '@') - symbol);
    for (size_t i = 0; i < COUNT_OF(clones) && memchr(symbol, '.', length); i++) {
        const char *found = memmem(symbol, length, clones[i], strlen(clones[i]));
        if (found && found > symbol)
            length = (size_t)(found - symbol);
    }
    return length;
}

static bool try_demangler(int (*demangler)(const char *, int, demangle_callbackref, void *),
                          const char *mangled, int options, Text *name)
{
    AUTO_FREE Text result = {0};
    if (!demangler(mangled, options, append_piece, &result))
        return false;
    text_append(name, result.bytes, result.size);
    return true;
}

bool demangle_fully(const char *symbol, Text *name)
{
    AUTO_FREE char *bare =
        is_mangled(symbol) ? allocated(strndup(symbol, length_without_suffix(symbol))) : NULL;
    /* Rust's older scheme is also valid C++, so Rust goes first. */
    return bare && (try_demangler(rust_demangle_callback, bare, 0, name) ||
                    try_demangler(cplus_demangle_v3_callback, bare,
                                  DMGL_PARAMS | DMGL_ANSI | DMGL_RET_DROP, name));
}

void demangle(const char *symbol, Text *name)
{
    if (!demangle_fully(symbol, name) &&
        (!starts_with(symbol, "_Z") || !mangled_outline(symbol + 2, demangle_fully, name)))
        text_append(name, symbol, length_without_suffix(symbol));
}

void demangle_type(const char *mangled, Text *name)
{
    mangled += *mangled == '*'; /* gcc's mark for internal linkage */
    if (!try_demangler(cplus_demangle_v3_callback, mangled, DMGL_PARAMS | DMGL_ANSI | DMGL_TYPES,
                       name) &&
        !mangled_outline(mangled, demangle_fully, name))
        text_add(name, mangled);
}

bool same_function(const char *symbol, const char *other)
{
    AUTO_FREE Text name = {0}, other_name = {0};
    demangle(symbol, &name);
    demangle(other, &other_name);
    return same_text(text_string(&name), text_string(&other_name));
}
