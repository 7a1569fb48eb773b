#include "log/frame_text.h"

#include <ctype.h>

#include "base/bom.h"
#include "base/text.h"

enum { NUMBER_MAX = 9999, NUMBERS_TRIED = 32, FULL_WIDTH = 16 };

static size_t span_size(Span span)
{
    return (size_t)(span.end - span.start);
}

static Span trimmed(const char *start, const char *end)
{
    while (start < end && *start == ' ')
        start++;
    return (Span){start, before_spaces(start, end)};
}

static const char *find_last(Span span, const char *text)
{
    size_t size = strlen(text);
    for (size_t left = span_size(span); left >= size; left--) {
        if (span.start[left - size] == *text && !memcmp(span.start + left - size, text, size))
            return span.start + left - size;
    }
    return NULL;
}

/* FILE:LINE or FILE:LINE:COLUMN. */
static bool read_source(Span span, FrameText *frame)
{
    const char *colon = colon_and_digits(span.start, span.end);
    colon = colon ? colon_and_digits(span.start, colon) ?: colon : NULL;
    if (!colon || colon == span.start)
        return false;
    frame->line = (uint32_t)strtoul(colon + 1, NULL, 10);
    if (*span.start != '?')
        frame->file = (Span){span.start, colon};
    return true;
}

static void set_name(FrameText *frame, Span name)
{
    static const char *const unknown[] = {"?", "??", "()", "(unknown)", "<unknown>", "(not found)"};
    for (size_t i = 0; i < COUNT_OF(unknown); i++) {
        if (span_size(name) == strlen(unknown[i]) && starts_with(name.start, unknown[i]))
            return;
    }
    frame->name = name;
}

/* Each `peel` function takes one part off an end of `rest`, if it is there. */
static bool peel_address(Span *rest, const char *before, const char *behind, FrameText *frame)
{
    const char *start = find_last(*rest, before), *at = start ? start + strlen(before) : NULL;
    uint64_t address;
    if (!at || !take_hex(&at, &address) || !take_word(&at, behind) || at != rest->end)
        return false;
    frame->address = address;
    frame->has_address = true;
    rest->end = start;
    return true;
}

static bool peel_leading_address(Span *rest, FrameText *frame)
{
    const char *at = rest->start;
    uint64_t address;
    if (!starts_with(at, "0x") || !take_hex(&at, &address) || at > rest->end || (*at && *at != ' '))
        return false;
    frame->address = address;
    frame->has_address = true;
    *rest = trimmed(at, rest->end);
    return true;
}

/* Where the parenthesis that ends the span opens, or NULL. */
static const char *opening_of(Span span)
{
    int depth = 0;
    for (const char *at = span.end; at > span.start && span.end[-1] == ')';) {
        at--;
        depth += (*at == ')') - (*at == '(');
        if (!depth)
            return at;
    }
    return NULL;
}

/* The "+0x21" that ends `rest`. */
static bool peel_offset(Span *rest, FrameText *frame)
{
    const char *plus = find_last(*rest, "+"), *at = plus ? plus + 1 : NULL;
    frame->has_offset = at && take_hex(&at, &frame->offset) && at == rest->end;
    rest->end = frame->has_offset ? plus : rest->end;
    return frame->has_offset;
}

/* A path may hold spaces, and so may the prefix before it. */
static const char *start_of_path(const char *text, const char *end)
{
    const char *word = end;
    for (const char *at = end; at > text; at--) {
        const char *start = at - 1;
        if (start > text && start[-1] != ' ')
            continue;
        if (*start == '/' || starts_with(start, "./") || starts_with(start, "../"))
            return start;
        if (word == end)
            word = start;
        if (start > text + 1 && strchr(":|]", start[-2]))
            break;
    }
    return word;
}

/* glibc takes a program's name from argv[0], which Redis makes "redis-server *:6379 [cluster]". */
static const char *before_title(const char *text, const char *end)
{
    const char *word = word_start(text, end), *word_end = end;
    if (word > text && *word == '[' && end[-1] == ']')
        word = word_start(text, word_end = word - 1);
    bool is_title = starts_with(word, "unixsocket:") || colon_and_digits(word, word_end);
    return is_title && word > text + 1 && word[-2] != ' ' ? word - 1 : end;
}

/* What comes before "[0x55d0]" from backtrace_symbols: MODULE(NAME+0x21), with any part left out.
 * Ceph and MySQL demangle the name, and MariaDB makes it FILE:LINE(NAME). */
static bool read_symbol(Span rest, FrameText *frame)
{
    rest.end -= span_size(rest) > 1 && starts_with(rest.end - 2, ") ");
    const char *open = opening_of(rest), *end = open ?: rest.end;
    Span inner = open ? (Span){open + 1, rest.end - 1} : (Span){0};
    if (!is_empty(inner) && !peel_offset(&inner, frame)) {
        frame->body = word_start(rest.start, open);
        set_name(frame, inner);
        return read_source((Span){frame->body, open}, frame);
    }
    set_name(frame, inner);
    frame->offset_is_in_name = !is_empty(frame->name);
    frame->body = end;
    if (end > rest.start && end[-1] != ' ') {
        end = before_title(rest.start, end);
        frame->module = (Span){frame->body = start_of_path(rest.start, end), end};
    }
    /* Many lines end in a bracketed address; without an offset, trust only those with a path. */
    frame->is_doubtful = !open && !find_last(frame->module, "/") && frame->body != rest.start;
    if (!frame->has_offset && !is_empty(frame->module)) { /* it is not position-independent */
        frame->offset = frame->address;
        frame->has_offset = true;
    }
    return true;
}

/* " in ./app", or ClickHouse's " /usr/bin/app". */
static void peel_module(Span *rest, FrameText *frame)
{
    bool has_no_name = starts_with(rest->start, "in ");
    const char *in = has_no_name ? NULL : find_last(*rest, " in ");
    const char *path = has_no_name ? rest->start + strlen("in ")
                       : in        ? in + strlen(" in ")
                                   : word_start(rest->start, rest->end);
    if (path < rest->end && (has_no_name || in || *path == '/')) {
        frame->module = (Span){path, rest->end};
        *rest = trimmed(rest->start, has_no_name ? rest->start : in ?: path);
    }
}

/* LLVM's "(MODULE+0xOFFSET)". */
static bool peel_module_offset(Span *rest, FrameText *frame)
{
    const char *open = opening_of(*rest);
    Span inner = {open ? open + 1 : NULL, open ? rest->end - 1 : NULL};
    if (!open || !peel_offset(&inner, frame))
        return false;
    frame->module = inner;
    *rest = trimmed(rest->start, open);
    return true;
}

/* Node.js's "[/usr/bin/node]". */
static bool peel_bracketed_module(Span *rest, FrameText *frame)
{
    const char *open = !is_empty(*rest) && rest->end[-1] == ']' ? find_last(*rest, "[") : NULL;
    if (!open || (open > rest->start && open[-1] != ' '))
        return false;
    frame->module = (Span){open + 1, rest->end - 1};
    frame->is_absolute = true;
    *rest = trimmed(rest->start, open);
    return true;
}

/* " at FILE:LINE" or " FILE:LINE:COLUMN". */
static bool peel_source(Span *rest, FrameText *frame)
{
    const char *at = find_last(*rest, " at "), *path = find_last(*rest, " /");
    const char *start = at     ? at + strlen(" at ")
                        : path ? path + 1
                               : word_start(rest->start, rest->end);
    if (!read_source((Span){start, rest->end}, frame))
        return false;
    *rest = trimmed(rest->start, at ?: start);
    return true;
}

/* backward-cpp: Object "./app", at 0x55d0, in NAME; or Source "a.cc", line 3, in NAME [0x55d0]. */
static bool read_quoted(Span rest, FrameText *frame)
{
    const char *at = rest.start;
    take_word(&at, "| ");
    bool is_object = take_word(&at, "Object \"");
    const char *end = is_object || take_word(&at, "Source \"") ? strstr(at, "\", ") : NULL;
    if (!end)
        return false;
    *(is_object ? &frame->module : &frame->file) = (Span){at, end};
    uint64_t line = 0;
    at = end;
    frame->has_address = is_object && take_word(&at, "\", at ") && take_hex(&at, &frame->address);
    if (!(frame->has_address || (take_word(&at, "\", line ") && take_decimal(&at, &line))) ||
        !take_word(&at, ", in"))
        return false;
    frame->layout = LAYOUT_QUOTED;
    frame->line = (uint32_t)line;
    rest.start = at;
    peel_address(&rest, "[0x", "]", frame);
    set_name(frame, trimmed(rest.start, rest.end));
    return true;
}

/* Sanitizers, gdb and systemd number their frames in this way too, and have their own readers. */
static bool read_hash_first(Span rest, FrameText *frame)
{
    const char *digits = rest.start + strlen("0x");
    if (peel_leading_address(&rest, frame)) {
        bool is_full = strspn(digits, HEX_DIGITS) == FULL_WIDTH;
        if (starts_with(rest.start, "in ") || find_last(rest, " + 0x") ||
            (!is_full && (find_last(rest, "+0x") || find_last(rest, "(<unknown module>)"))))
            return false;
        if (!peel_module_offset(&rest, frame))
            peel_source(&rest, frame);
    } else if (!peel_address(&rest, "[0x", "]", frame)) {
        return false;
    } else if (find_last(rest, "+0x") || find_last(rest, "/")) {
        return read_symbol(rest, frame);
    }
    set_name(frame, trimmed(rest.start, rest.end));
    return true;
}

static bool read_hash_last(Span rest, FrameText *frame)
{
    peel_leading_address(&rest, frame);
    if (!find_last(rest, " at ") || !peel_source(&rest, frame))
        peel_module(&rest, frame);
    set_name(frame, rest);
    frame->is_doubtful = !frame->has_address && is_empty(frame->module) && !frame->line;
    return true;
}

/* ClickHouse: "FILE:LINE: NAME @ 0x55d0 in MODULE" or "0x55d0 NAME MODULE". */
static bool read_dotted(Span rest, FrameText *frame)
{
    frame->is_doubtful = peel_leading_address(&rest, frame);
    peel_module(&rest, frame);
    if (!frame->has_address && !peel_address(&rest, "@ 0x", "", frame))
        return false;
    const char *space = memchr(rest.start, ' ', span_size(rest));
    if (space && space[-1] == ':' && read_source((Span){rest.start, space - 1}, frame))
        rest.start = space;
    set_name(frame, trimmed(rest.start, rest.end));
    return true;
}

/* LLVM without its symbolizer: "MODULE 0x00000000000055d0 NAME + 33". */
static bool read_columns(Span rest, FrameText *frame)
{
    const char *address = strstr(rest.start, " 0x");
    if (!address || strspn(address + strlen(" 0x"), HEX_DIGITS) != FULL_WIDTH)
        return false;
    frame->module = trimmed(rest.start, address);
    rest.start = address + 1;
    if (find_last(frame->module, " ") || !peel_leading_address(&rest, frame))
        return false;
    const char *plus = find_last(rest, " + "), *at = plus ? plus + strlen(" + ") : NULL;
    frame->offset_is_in_name = frame->has_offset = at && take_decimal(&at, &frame->offset) && !*at;
    set_name(frame, (Span){rest.start, frame->has_offset ? plus : rest.end});
    return frame->has_offset || is_empty(rest);
}

/* Reads a word such as "#3", "#3:", "3#", "3:", "3." or "3", and the frame after it. */
static bool read_numbered(const char *word, const char *end, FrameText *frame)
{
    const char *at = word;
    bool hash_first = take_word(&at, "#");
    uint64_t number;
    if (!take_decimal(&at, &number) || number > NUMBER_MAX || is_build_step(word))
        return false;
    char sign = *at;
    at += sign == '#' || sign == ':' || sign == '.';
    Span rest = trimmed(at, end);
    if (*at != ' ' || is_empty(rest))
        return false;
    *frame = (FrameText){LAYOUT_NUMBERED, .has_number = true, .number = number};
    bool found;
    if (hash_first) {
        frame->layout = LAYOUT_HASH_FIRST;
        found = read_quoted(rest, frame) || read_hash_first(rest, frame);
    } else if (sign == '#') {
        frame->layout = LAYOUT_HASH_LAST;
        found = read_hash_last(rest, frame);
    } else if (sign == ' ') {
        found = read_columns(rest, frame);
    } else if (peel_address(&rest, "[0x", "]", frame)) {
        /* The number may be a prefix, so the body starts after it. */
        return !is_empty(rest) && read_symbol(rest, frame) && frame->body == rest.start;
    } else if (sign == '.') {
        found = read_dotted(rest, frame);
    } else if (peel_leading_address(&rest, frame)) { /* Rust: "3: 0x55d0 - NAME"; Node.js */
        found = take_word(&rest.start, "- ") || peel_bracketed_module(&rest, frame);
        set_name(frame, rest);
    } else { /* Ceph has no address for a C function: "5: main()" */
        found = frame->is_doubtful =
            word_start(rest.start, end) == rest.start && opening_of(rest) == end - 2;
        set_name(frame, (Span){rest.start, found ? end - 2 : end});
    }
    frame->body = word;
    return found;
}

/* folly: "    @ 00000000000055d0 NAME". */
static bool read_at_sign(const char *text, FrameText *frame)
{
    const char *sign = strstr(text, "@ 0"), *at = sign ? sign + strlen("@ ") : NULL;
    *frame = (FrameText){LAYOUT_AT_SIGN, sign, .has_address = true};
    if (!at || (sign > text && sign[-1] != ' ') || strspn(at, HEX_DIGITS) != FULL_WIDTH ||
        !take_hex(&at, &frame->address) || (*at && *at != ' '))
        return false;
    set_name(frame, trimmed(at, strchr(at, 0)));
    return true;
}

bool take_bare_frame(const char **at, FrameText *frame)
{
    Span word = {*at, strchrnul(*at, ' ')};
    const char *next = word.end;
    *frame = (FrameText){LAYOUT_BARE, *at, .is_doubtful = true};
    if (find_last(word, "+0x") && peel_offset(&word, frame) && !is_empty(word))
        frame->module = word;
    else if (frame->has_offset || !peel_leading_address(&word, frame))
        return false;
    if (take_word(&next, " (BuildId: ")) {
        frame->build_id = next;
        next = strchrnul(next, ' ');
    }
    *at = next;
    return true;
}

static bool read_bare(const char *text, const char *end, FrameText *frame)
{
    const char *at = word_start(text, strstr(text, " (BuildId: ") ?: end);
    return take_bare_frame(&at, frame) && at == end;
}

bool parse_frame_line(const char *text, FrameText *frame)
{
    text = skip_bom(text);
    Span all = {text, strchr(text, 0)};
    /* The last number is the frame's: a prefix, such as ctest's "17: ", may have one too. */
    int tries = 0;
    for (const char *at = all.end; at > text && tries < NUMBERS_TRIED;) {
        at = word_start(text, at - 1);
        bool is_number = *at == '#' || isdigit((unsigned char)*at);
        if (is_number && read_numbered(at, all.end, frame))
            return true;
        tries += is_number;
    }
    const char *source = strstr(text, "Source \"");
    *frame = (FrameText){LAYOUT_BRACKETS, source, .is_doubtful = true};
    if (source && read_quoted((Span){source, all.end}, frame))
        return true;
    *frame = (FrameText){LAYOUT_BRACKETS};
    if (peel_address(&all, "[0x", "]", frame))
        return read_symbol(all, frame);
    return read_at_sign(text, frame) || read_bare(text, all.end, frame);
}

bool parse_source_line(const char *text, FrameText *frame)
{
    enum { INDENT = 8 };
    const char *end = strchr(text, 0), *start = word_start(text, end);
    *frame = (FrameText){LAYOUT_AT_SIGN, start};
    Span source = {start, end};
    start -= start - text >= 3 && starts_with(start - 3, "at ") ? 3 : 0;
    bool is_indented = start == skip_spaces(text) ||
                       (start - text >= INDENT && skip_spaces(start - INDENT) == start);
    return is_indented && read_source(source, frame);
}
