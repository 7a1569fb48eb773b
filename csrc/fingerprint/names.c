#include "fingerprint/names.h"

#include <ctype.h>

/* These rules decide fingerprints: changing one needs a new FINGERPRINT_VERSION. */

enum { CALLERS_MAX = 64 };

static const char WORD[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";

/* Whether the namespace at `at`, which is `length` long, is a version. */
static bool is_version(const char *at, size_t length, bool is_library)
{
    size_t numbers = 0, stem = length; /* `json_abi_v3_11_2` has 3, after `json_abi_v` */
    while (stem && isdigit((unsigned char)at[stem - 1])) {
        numbers++;
        while (stem && isdigit((unsigned char)at[stem - 1]))
            stem--;
        if (stem > 1 && at[stem - 1] == '_' && isdigit((unsigned char)at[stem - 2]))
            stem--;
    }
    bool ends_in_v =
        stem && tolower((unsigned char)at[stem - 1]) == 'v' && (stem == 1 || at[stem - 2] == '_');
    if (starts_with(at, "lts_") && strspn(at + strlen("lts_"), DIGITS) >= 4)
        return true;
    return numbers && (ends_in_v ? numbers > 1 || is_library : numbers > 2 && is_library);
}

void append_unversioned(Text *text, const char *name, bool is_library)
{
    is_library |= starts_with(name, "fmt::");
    for (const char *at = name; *at;) {
        size_t length = strspn(at, WORD);
        if (length && at > name && at[-1] == ':' && starts_with(at + length, "::") &&
            is_version(at, length, is_library)) {
            at += length + strlen("::");
        } else {
            text_append(text, at, length ?: 1);
            at += length ?: 1;
        }
    }
}

static bool is_bare_lambda(const Frame *frame)
{
    const char *name = frame->function;
    return name && frame->file &&
           (same_text(name, "operator()") || starts_with(name, "operator()<") ||
            starts_with(name, "{closure#"));
}

/* For `std::_Function_handler<void (), shop::pay()::$_0>::_M_invoke`, appends `shop::pay()`. */
static bool append_lambda_scope(Text *text, const char *function)
{
    const char *end = strstr(function, "::$_") ?: strstr(function, "::{lambda");
    int depth = 0;
    for (const char *at = end; at && at > function; at--) {
        if (!depth && (at[-1] == '<' || at[-1] == ',')) {
            at += *at == ' ';
            text_append(text, at, (size_t)(end - at));
            return true;
        }
        depth += strchr(">)", at[-1]) ? 1 : strchr("<(", at[-1]) ? -1 : 0;
    }
    return false;
}

/* A template that takes a lambda names it. Any other lambda is taken to be its caller's own. */
static void append_scope_of_lambda(Text *scope, const Frame *lambda, const Frame *end)
{
    for (const Frame *caller = lambda + 1; caller < end && caller <= lambda + CALLERS_MAX;
         caller++) {
        if (caller->function && append_lambda_scope(scope, caller->function))
            return;
        if (is_kept(caller)) {
            text_add(scope, caller->function ?: "");
            return;
        }
    }
}

bool name_bare_lambdas(Frames *frames, Arena *arena)
{
    /* Outermost first, since one lambda may be defined in another. */
    for (size_t i = min_u64(frames->count, CALLERS_MAX); i--;) {
        Frame *frame = &frames->items[i];
        AUTO_FREE Text scope = {0};
        if (is_kept(frame) && is_bare_lambda(frame))
            append_scope_of_lambda(&scope, frame, frames->items + frames->count);
        if (scope.size && !(frame->function = arena_printf(arena, "%s::{lambda}", scope.bytes)))
            return false;
    }
    return true;
}
