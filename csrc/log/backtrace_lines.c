#include "log/backtrace_lines.h"

#include "base/bom.h"
#include "base/text.h"

/* A path may hold spaces, and so may the prefix before it. */
static const char *start_of_path(const Line *line, const char *end)
{
    const char *text = skip_bom(line->text), *word = end;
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

bool read_backtrace_line(Scanner *scanner)
{
    const char *text = scanner->line.text, *open = strrchr(text, '['), *at = open;
    uint64_t address, offset = 0;
    if (!open || !take_word(&at, "[0x") || !take_hex(&at, &address) || !same_text(at, "]"))
        return false;
    const char *end = open - (open - text > 1 && starts_with(open - 2, ") "));
    const char *symbol =
        end > text && end[-1] == ')' ? memrchr(text, '(', (size_t)(end - text)) : NULL;
    const char *plus = symbol ? memchr(symbol, '+', (size_t)(end - symbol)) : NULL;
    if (symbol && symbol + 2 != end && !(plus && hex_after(plus, "+", &offset)))
        return false;
    end = symbol ?: end;
    bool has_module = end > text && end[-1] != ' ';
    const char *body = has_module ? start_of_path(&scanner->line, end) : end;
    /* Many lines end in a bracketed address; without an offset, take only those with a path. */
    bool has_path = memchr(body, '/', (size_t)(end - body)) != NULL;
    uint64_t writer = line_writer(&scanner->line, body);
    if (!symbol && !has_path && body != text && !trace_of(scanner, LOG_BACKTRACE, writer))
        return false;
    LogTrace *trace = continue_trace(scanner, LOG_BACKTRACE, writer, body);
    LogFrame *frame = add_frame(scanner, trace, body);
    if (!frame)
        return true;
    frame->address = address;
    if (!has_module || !(frame->module = arena_strndup(&trace->arena, body, (size_t)(end - body))))
        return true;
    if (plus && plus > symbol + 1)
        frame->name = arena_strndup(&trace->arena, symbol + 1, (size_t)(plus - symbol - 1));
    frame->base = frame->name ? FROM_SYMBOL : FROM_LINK_ZERO;
    frame->offset = plus ? offset : address;
    return true;
}
