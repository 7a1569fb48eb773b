#include "elf/plain_name.h"

#include <ctype.h>
#include <string.h>

#include "base/cleanup.h"

static const char LAMBDA[] = "{lambda}";

static bool is_word(char c)
{
    return isalnum((unsigned char)c) || c == '_' || (unsigned char)c >= 0x80;
}

/* Past the word at `at`, or else past one character. */
static const char *skip_token(const char *at)
{
    while (is_word(at[0]) && is_word(at[1]))
        at++;
    return at + 1;
}

size_t operator_length(const char *start, const char *at)
{
    static const char word[] = "operator";
    size_t length = strlen(word);
    if (!starts_with(at, word) || (at > start && is_word(at[-1])) || is_word(at[length]))
        return 0;
    if (starts_with(at + length, "()") || starts_with(at + length, "[]"))
        return length + 2;
    if (at[length] == ' ') /* new, delete, or a conversion */
        return length + strcspn(at + length, "(<");
    return length + strspn(at + length, "+-*/%^&|~!=<>,");
}

/* Compilers spell a conversion's type differently: `long`, `long int`, or a typedef's name. */
static bool is_conversion(const char *at)
{
    return starts_with(at, "operator ") && !starts_with(at, "operator new") &&
           !starts_with(at, "operator delete") && !starts_with(at, "operator co_await");
}

/* `.cold`, `.isra.0`, `._omp_fn.1` and the like, which the compiler adds to a function's copies.
 * In Go, `main.serve.func1.2` is a closure of `main.serve`. */
static bool is_clone_suffix(const char *at)
{
    const char *last = *at == '.' && !strstr(at + 1, ".func") ? strrchr(at, '.') + 1 : NULL;
    return last && (same_text(last, "cold") || (*last && !last[strspn(last, DIGITS)]));
}

const char *skip_brackets(const char *start, const char *at)
{
    int depth = 0;
    do {
        size_t symbol = operator_length(start, at);
        if (symbol || starts_with(at, "->")) {
            at += symbol ? symbol : 2;
            continue;
        }
        depth += strchr("<([{", *at) ? 1 : strchr(">)]}", *at) ? -1 : 0;
        at = skip_token(at);
    } while (*at && depth > 0);
    return at;
}

/* Returns the end of a lambda's name, as any compiler spells it, or NULL. */
static const char *skip_lambda(const char *start, const char *at)
{
    if (starts_with(at, "{lambda") || starts_with(at, "<lambda") || starts_with(at, "{closure") ||
        starts_with(at, "{{closure") || starts_with(at, "{unnamed type"))
        return skip_brackets(start, at);
    if (starts_with(at, "$_") && isdigit((unsigned char)at[2]))
        return at + 2 + strspn(at + 2, DIGITS);
    return NULL;
}

static const char *skip_any(const char *at, const char *const *words, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        size_t length = strlen(words[i]);
        if (starts_with(at, words[i]) && !(is_word(words[i][length - 1]) && is_word(at[length])))
            return at + length;
    }
    return NULL;
}

void plain_name(const char *function, Text *name)
{
    static const char *const invisible[] = {"(anonymous namespace)::", "__cxx11::", "__1::"};
    static const char *const qualifiers[] = {" const", " volatile", " &&", " &", " noexcept"};
    static const char *const lambda_bodies[] = {"::operator()", "::_FUN", "::__invoke"};
    size_t first = name->size;
    int impl_depth = 0; /* within Rust's <Type as Trait> */
    for (const char *at = function, *next; *at && !is_clone_suffix(at); at = next) {
        bool starts_part = at == function || at[-1] == ':';
        size_t symbol = operator_length(function, at);
        if ((next = starts_part ? skip_any(at, invisible, COUNT_OF(invisible)) : NULL) ||
            (next = skip_any(at, qualifiers, COUNT_OF(qualifiers))))
            continue;
        if (starts_part && (next = skip_lambda(function, at))) {
            text_add(name, LAMBDA);
            next = skip_any(next, lambda_bodies, COUNT_OF(lambda_bodies)) ?: next;
        } else if (symbol) {
            if (is_conversion(at))
                text_add(name, "operator {type}");
            else
                text_append(name, at, symbol);
            next = at + symbol + (at[symbol] == ' ');
        } else if (starts_with(at, "::<") && !starts_with(at, "::<impl") &&
                   !starts_with(at, "::<lambda")) {
            next = skip_brackets(function, at + 2); /* Rust's arguments */
        } else if ((*at == '<' && starts_part) || (*at == '>' && impl_depth)) {
            impl_depth += *at == '<' ? 1 : -1;
            next = at + 1;
        } else if (starts_with(at, ".(*")) { /* a Go method's receiver */
            text_add(name, ".");
            text_append(name, at + 3, strcspn(at + 3, "[)"));
            next = skip_brackets(function, at + 1);
        } else if (strchr("<([", *at)) {
            next = skip_brackets(function, at);
        } else {
            next = skip_token(at);
            if (*at == ' ' && !impl_depth &&
                (is_word(*next) || *next == '(')) /* after a return type */
                text_truncate(name, first);
            else if (*at != ' ' || impl_depth)
                text_append(name, at, (size_t)(next - at));
        }
    }
}
