/* Walks the grammar only to find where each part ends, so it needs no table of substitutions.
 * Functions that take `out` print to it, unless it is NULL. */
#include "elf/mangled_outline.h"

#include <ctype.h>
#include <string.h>

#include "base/attempt.h"
#include "base/cleanup.h"

enum { DEPTH_MAX = 256, OUTLINE_MAX = 16 << 10 };

typedef struct {
    const char *at; /* an empty string once it has failed */
    Demangler *demangle;
    int depth;
    bool failed;
} Parser;

static void follow(Parser *parser, const char *rule);

static void give_up(Parser *parser)
{
    parser->at = "";
    parser->failed = true;
}

static bool take(Parser *parser, const char *prefix)
{
    bool found = starts_with(parser->at, prefix);
    parser->at += found ? strlen(prefix) : 0;
    return found;
}

static bool next_in(const Parser *parser, const char *characters)
{
    return *parser->at && strchr(characters, *parser->at);
}

static void skip_all(Parser *parser, const char *characters)
{
    parser->at += strspn(parser->at, characters);
}

static void print(Text *out, const char *text)
{
    if (out)
        text_add(out, text);
}

/* Each entry is `CODE:RULE`; see `follow`. Of codes that begin alike, the longer comes first. */
static bool follow_table(Parser *parser, const char *table)
{
    for (const char *entry = table; *entry; entry += strcspn(entry, " ") + 1) {
        size_t length = strcspn(entry, ":");
        if (strncmp(parser->at, entry, length) == 0) {
            parser->at += length;
            follow(parser, entry + length + 1);
            return true;
        }
    }
    return false;
}

static void identifier(Parser *parser, Text *out)
{
    char *start;
    size_t length = next_in(parser, DIGITS) ? strtoul(parser->at, &start, 10) : 0;
    if (!length || strnlen(start, length) < length) {
        give_up(parser);
        return;
    }
    parser->at = start + length;
    if (starts_with(start, "_GLOBAL__N"))
        print(out, "(anonymous namespace)");
    else if (out)
        text_append(out, start, length);
}

/* Operators and `Sa` for std::allocator are spelled by the demangler. */
static void two_letter_code(Parser *parser, Text *out)
{
    if (!*parser->at || !isalpha((unsigned char)parser->at[1])) {
        give_up(parser);
        return;
    }
    char symbol[] = {'_', 'Z', parser->at[0], parser->at[1], 0};
    parser->at += 2;
    if (out && !parser->demangle(symbol, out))
        give_up(parser);
}

/* `previous` is where the class's name starts in `out`, for a constructor. */
static void unqualified_name(Parser *parser, Text *out, size_t previous)
{
    while (follow_table(parser, "WP:i W:i ")) { /* C++20 modules */
    }
    skip_all(parser, "FL"); /* a friend; internal linkage */
    const char *start = parser->at;
    if (next_in(parser, DIGITS)) {
        identifier(parser, out);
    } else if (follow_table(parser, "Ul:*a# Ut:# ")) {
        print(out, start[1] == 'l' ? "{lambda}" : "{unnamed type}");
    } else if (follow_table(parser, "CI1:t CI2:t C1: C2: C3: C4: C5: D0: D1: D2: D4: D5: ")) {
        const char *owner = out ? text_string(out) + previous : "";
        AUTO_FREE char *copy = allocated(strndup(owner, strcspn(owner, "<:")));
        print(out, *start == 'D' ? "~" : "");
        print(out, copy ?: "");
    } else if (follow_table(parser, "cv:t li:i ")) {
        print(out, *start == 'c' ? "operator ..." : "operator\"\"");
    } else if (islower((unsigned char)*start)) {
        two_letter_code(parser, out);
    } else {
        give_up(parser);
    }
    while (take(parser, "B")) /* an ABI tag */
        identifier(parser, NULL);
}

static void template_arguments(Parser *parser, Text *out)
{
    if (!take(parser, "I"))
        return;
    follow(parser, "*a");
    print(out, out && ends_with(text_string(out), "<") ? " <...>" : "<...>");
}

/* Returns where the part starts in `out`. */
static size_t name_part(Parser *parser, Text *out, size_t previous)
{
    if (out && out->size > OUTLINE_MAX) /* each `C1` repeats the name before it */
        give_up(parser);
    if (take(parser, "St"))
        print(out, "std::");
    size_t start = out ? out->size : 0;
    if (*parser->at == 'S' && islower((unsigned char)parser->at[1])) {
        two_letter_code(parser, out);
        start += strlen("std::");
    } else if (!follow_table(parser, "S:# TL:## T:# Dt:eE DT:eE ")) {
        unqualified_name(parser, out, previous);
    } else if (out) { /* a back-reference to a part that was skipped */
        print(out, "...");
    }
    template_arguments(parser, out);
    take(parser, "M"); /* a member whose initialiser holds a lambda */
    return start;
}

static void qualified_name(Parser *parser, Text *out)
{
    if (++parser->depth > DEPTH_MAX)
        give_up(parser);
    if (take(parser, "Z")) { /* local to a function */
        qualified_name(parser, out);
        follow(parser, "*a");
        print(out, "::");
        if (!take(parser, "s")) {
            follow_table(parser, "d_: d0:# d1:# d2:# d3:# ");
            qualified_name(parser, out);
        }
        if (parser->at[0] == '_' && isdigit((unsigned char)parser->at[1]))
            parser->at += 2;
        else if (take(parser, "__"))
            follow(parser, "#");
    } else if (take(parser, "N")) {
        skip_all(parser, "rVKROH");
        for (size_t part = name_part(parser, out, 0); !parser->failed && !take(parser, "E");) {
            print(out, "::");
            part = name_part(parser, out, part);
        }
    } else {
        name_part(parser, out, 0);
    }
    parser->depth--;
}

static void type(Parser *parser)
{
    static const char table[] =
        "P:t R:t O:t K:t V:t r:t C:t G:t M:tt FY:*f F:*f Dp:t Do:t DO:eEt Dw:*tt Dx:t Dt:eE DT:eE "
        "Dk:n DK:n DF16b: DF:# DB:# DU:# Dv_:e_t Dv:#t Da: Dc: Dn: Di: Ds: Du: Dh: Df: Dd: De: "
        "Ts:n Tu:n Te:n u:iI ";
    if (follow_table(parser, table))
        return;
    if (take(parser, "A"))
        follow(parser, next_in(parser, DIGITS "_") ? "#t" : "e_t");
    else if (*parser->at == 'U' && isdigit((unsigned char)parser->at[1]))
        follow(parser, "UiIt");
    else if (islower((unsigned char)*parser->at))
        parser->at++;
    else
        qualified_name(parser, NULL);
}

/* A name that depends on a template's parameters, such as `T::value`. */
static void unresolved_name(Parser *parser)
{
    if (!take(parser, "sr")) {
        if (!follow_table(parser, "on:n dn:t gs:u "))
            follow(parser, "iI");
    } else if (take(parser, "N")) {
        follow(parser, "t*tu");
    } else {
        follow(parser, next_in(parser, DIGITS) ? "*tu" : "tu");
    }
}

static void expression(Parser *parser)
{
    static const char table[] =
        "L_Z:n*a LZ:n*a L:tv TL:##I T:#I fpT: fp:# fL0p:# fL1p:# fL2p:# fL3p:# fl:oe fr:oe fL:oee "
        "fR:oee cl:*e il:*e tl:t*e sP:*a sZ:e sp:e st:t at:t ti:t dc:te sc:te cc:te rc:te dt:eu "
        "pt:eu qu:eee tw:e tr: gs:e nw:w na:w di:ie dx:ee dX:eee rq:*r rQ:p*r u:i*a pp_:e mm_:e "
        "pp:e mm:e ps:e ng:e ad:e de:e co:e nt:e sz:e az:e te:e nx:e dl:e da:e aw:e ";
    if (follow_table(parser, table))
        return;
    if (take(parser, "cv")) {
        follow(parser, "t");
        follow(parser, take(parser, "_") ? "*e" : "e");
    } else if (next_in(parser, DIGITS) || starts_with(parser->at, "sr") ||
               starts_with(parser->at, "on") || starts_with(parser->at, "dn")) {
        unresolved_name(parser);
    } else {
        follow(parser, "oee");
    }
}

/* Also parses parameter declarations and `requires` clauses, which appear among the arguments. */
static void argument(Parser *parser)
{
    if (*parser->at == 'L')
        expression(parser);
    else if (!follow_table(parser, "X:eE J:*a Q:e Ty: Tk:n Tn:t Tt:*a Tp:a "))
        type(parser);
}

static void requirement(Parser *parser)
{
    if (!follow_table(parser, "X:e T:t Q:e N: R:n "))
        give_up(parser);
}

static void new_expression(Parser *parser)
{
    while (!parser->failed && !take(parser, "_"))
        follow(parser, "e");
    follow(parser, "t");
    if (!follow_table(parser, "E: pi:*e "))
        follow(parser, "e");
}

static void step(Parser *parser, char letter)
{
    switch (letter) {
    case 'a':
        return argument(parser);
    case 'e':
        return expression(parser);
    case 'f': /* in a function's type, which may end in a reference qualifier */
        if (starts_with(parser->at, "RE") || starts_with(parser->at, "OE"))
            parser->at++;
        else
            type(parser);
        return;
    case 'i':
        return identifier(parser, NULL);
    case 'I':
        return template_arguments(parser, NULL);
    case 'n':
        return qualified_name(parser, NULL);
    case 'o':
        return two_letter_code(parser, NULL);
    case 'p': /* the parameters of a `requires` expression */
        while (!parser->failed && !take(parser, "_"))
            type(parser);
        return;
    case 'r':
        return requirement(parser);
    case 't':
        return type(parser);
    case 'u':
        return unresolved_name(parser);
    case 'v': /* a literal's value */
        skip_all(parser, DIGITS "abcdefn_");
        return step(parser, 'E');
    case 'w':
        return new_expression(parser);
    case '#': /* a number in base 36 or none, with any sign or qualifiers */
        skip_all(parser, DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZnr");
        return step(parser, '_');
    default:
        if (!take(parser, (char[]){letter, 0}))
            give_up(parser);
    }
}

/* Each letter of a rule is a part of the grammar (see `step`), or else a literal character. `*t` is
 * any number of types, followed by `E`. */
static void follow(Parser *parser, const char *rule)
{
    if (++parser->depth > DEPTH_MAX)
        give_up(parser);
    for (; *rule && *rule != ' ' && !parser->failed; rule++) {
        if (*rule != '*')
            step(parser, *rule);
        else
            for (rule++; !parser->failed && !take(parser, "E");)
                step(parser, *rule);
    }
    parser->depth--;
}

bool mangled_outline(const char *encoding, Demangler *demangle, Text *name)
{
    Parser parser = {encoding, demangle};
    AUTO_FREE Text outline = {0};
    if (follow_table(&parser, "Th:# Tv:## "))
        text_add(&outline, "thunk to ");
    qualified_name(&parser, &outline);
    if (!parser.failed)
        text_add(name, text_string(&outline));
    return !parser.failed;
}
