#include "render/folded_name.h"

#include <ctype.h>
#include <string.h>

#include "base/vec.h"
#include "elf/plain_name.h"
#include "render/terminal.h"

enum { DEPTH_KEPT_MAX = 4, SCOPE_END_LEAST = 10 };

static void append_abbreviated(Text *text, const char *name)
{
    static const char *const pairs[][2] = {
        {"std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> >",
         "std::string"},
        {"std::__1::basic_string<char, std::__1::char_traits<char>, std::__1::allocator<char> >",
         "std::string"},
        {"std::basic_string_view<char, std::char_traits<char> >", "std::string_view"},
        {"std::basic_ostream<char, std::char_traits<char> >", "std::ostream"},
        {"std::__cxx11::", "std::"},
        {"std::__1::", "std::"},
        {"(anonymous namespace)::", ""},
        {"[abi:cxx11]", ""},
        {" >", ">"},
    };
    for (const char *at = name; *at;) {
        size_t i = 0;
        while (i < COUNT_OF(pairs) && (*at != *pairs[i][0] || !starts_with(at, pairs[i][0])))
            i++;
        text_append(text, i < COUNT_OF(pairs) ? pairs[i][1] : at,
                    i < COUNT_OF(pairs) ? strlen(pairs[i][1]) : 1);
        at += i < COUNT_OF(pairs) ? strlen(pairs[i][0]) : 1;
    }
}

/* Not so in Rust's `<Cart as Drop>::drop`, or in Python's `run.<locals>.step`. */
static bool opens_arguments(const char *name, const char *at)
{
    return *at == '<' && at > name && !strchr(".(<&", at[-1]) && !starts_with(at, "<impl ") &&
           !starts_with(at, "<lambda");
}

/* Not so in Go's `main.(*Cart).total`. */
static bool opens_parameters(const char *name, const char *at)
{
    return *at == '(' && at > name && at[-1] != '.' && at[1] != ')';
}

static void append_with_depth(Text *text, const char *name, int depth_kept, bool keeps_parameters)
{
    int depth = 0;
    for (const char *at = name, *next; *at; at = next) {
        bool is_arguments = opens_arguments(name, at) && at[1] != '>';
        if ((is_arguments && depth >= depth_kept) ||
            (!keeps_parameters && opens_parameters(name, at))) {
            text_add(text, is_arguments ? "<…>" : "(…)");
            next = skip_brackets(name, at);
        } else if (!keeps_parameters && starts_with(at, " const") &&
                   !isalnum((unsigned char)at[6])) {
            next = at + strlen(" const");
        } else if (!keeps_parameters && starts_with(at, "}::operator()")) { /* a lambda's body */
            text_add(text, "}");
            next = at + strlen("}::operator()");
        } else {
            next = at + (operator_length(name, at) ?: starts_with(at, "->") ? 2 : 1);
            depth += is_arguments - (*at == '>' && depth);
            text_append(text, at, (size_t)(next - at));
        }
    }
}

/* Where the name goes on after its first scope, or NULL. */
static const char *after_scope(const char *name)
{
    for (const char *at = name; *at;) {
        if (at > name && (starts_with(at, "::") || *at == '.') &&
            !strchr(".<", at[1 + (*at == ':')]))
            return at;
        size_t symbol = operator_length(name, at);
        at = symbol ? at + symbol : strchr("<([{", *at) ? skip_brackets(name, at) : at + 1;
    }
    return NULL;
}

/* As much as fits before a final `…`. */
static void append_cut(Text *text, const char *at, const char *end, size_t width)
{
    AUTO_FREE Text unused = {0};
    for (size_t used = 0; at < end;) {
        const char *character = at;
        next_character(&at, end);
        if ((used += append_printable(&unused, character, (size_t)(at - character))) >= width)
            break;
        text_append(text, character, (size_t)(at - character));
    }
    text_add(text, "…");
}

void append_folded_name(Text *text, const char *name, size_t width)
{
    AUTO_FREE Text shorter = {0}, folded = {0};
    if (printable_width(name) <= width) {
        text_add(text, name);
        return;
    }
    append_abbreviated(&shorter, name);
    text_add(&folded, text_string(&shorter));
    for (int depth = DEPTH_KEPT_MAX; depth >= -1 && printable_width(text_string(&folded)) > width;
         depth--) {
        text_truncate(&folded, 0);
        append_with_depth(&folded, text_string(&shorter), depth, depth >= 0);
    }
    const char *start = text_string(&folded), *rest = start;
    size_t needed = printable_width(rest);
    for (const char *next; needed + (rest > start) > width && (next = after_scope(rest));
         rest = next)
        needed -= append_printable(&shorter, rest, (size_t)(next - rest));
    /* `…PassAdaptor::run(…)` says more than `…::run(…)`. */
    if (needed + SCOPE_END_LEAST < width && !after_scope(rest)) {
        static const char arguments[] = "<…>";
        size_t size = strlen(arguments);
        if ((size_t)(rest - start) > size && starts_with(rest - size, arguments)) {
            rest -= size;
            needed += printable_width(arguments);
        }
        for (; needed + 1 < width && rest > start &&
               (isalnum((unsigned char)rest[-1]) || rest[-1] == '_');
             rest--)
            needed++;
    }
    if (rest > start) {
        text_add(text, "…");
        width -= width > 0;
    }
    if (needed <= width)
        text_add(text, rest);
    else
        append_cut(text, rest, strchr(rest, '\0'), width);
}

void append_folded_place(Text *text, const char *place, size_t width)
{
    const char *offset = strchr(place, '/') ? NULL : strrchr(place, '+');
    if (offset && starts_with(offset, "+0x") && printable_width(place) > width) {
        append_cut(text, place, offset, width - min_u64(width, strlen(offset)));
        text_add(text, offset);
        return;
    }
    const char *rest = printable_width(place) <= width ? NULL : strchr(place + 1, '/');
    size_t needed = printable_width(rest);
    AUTO_FREE Text unused = {0};
    for (const char *next; rest && needed + 1 > width && (next = strchr(rest + 1, '/'));
         rest = next)
        needed -= append_printable(&unused, rest, (size_t)(next - rest));
    text_add(text, rest && needed + 1 <= width ? "…" : "");
    text_add(text, !rest ? place : rest + (needed + 1 > width));
}
