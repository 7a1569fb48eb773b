#include "render/last_calls.h"

#include <inttypes.h>

#include "render/folded_name.h"

enum { NAME_COLUMN = 60, LEVELS_MAX = 40 };

bool depths_to_levels(Addresses *depths)
{
    AUTO_VEC Addresses lows = {0}, callers = {0};
    VEC_EACH (depth, depths) {
        if ((!lows.count || *depth < *VEC_LAST(&lows)) && !VEC_PUSH(&lows, *depth))
            return false;
    }
    if (!VEC_RESERVE(&callers, lows.count + depths->count) || !callers.items)
        return !depths->count;
    while (lows.count)
        callers.items[callers.count++] = lows.items[--lows.count];
    VEC_EACH (depth, depths) {
        while (callers.count && *VEC_LAST(&callers) >= *depth)
            callers.count--;
        callers.items[callers.count] = *depth;
        *depth = callers.count++;
    }
    return true;
}

static size_t paint_name(Terminal terminal, const CallReport *call, uint64_t level)
{
    AUTO_FREE Text name = {0};
    append_spaces(&name, 2 * min_u64(level, LEVELS_MAX));
    if (call->function)
        append_folded_name(&name, call->function, terminal.width * 2 / 3);
    else
        text_printf(&name, "%s+0x%" PRIx64, call->module ?: "?", call->offset);
    return paint(terminal, FUNCTION, name.bytes);
}

void write_last_calls(Page *page, const CallReports *calls)
{
    Terminal terminal = page->terminal;
    AUTO_VEC Addresses levels = {0};
    VEC_EACH (call, calls)
        VEC_ADD(&levels, call->depth);
    if (!levels.count || !depths_to_levels(&levels))
        return;
    AUTO_FREE Text unused = {0};
    size_t column = 0;
    for (size_t i = 0; i < levels.count; i++)
        column = max_u64(column, paint_name((Terminal){&unused, .width = terminal.width},
                                            &calls->items[i], levels.items[i]));
    column = min_u64(column, NAME_COLUMN);
    paint_line(terminal, "\n", FAINT,
               "  Its last calls, oldest first (> had not returned; crash-calls has more):");
    for (size_t i = 0; i < levels.count; i++) {
        const CallReport *call = &calls->items[i];
        append_spaces(terminal.text, 2);
        paint(terminal, call->open ? ALARM : PLAIN, call->open ? ">" : " ");
        append_spaces(terminal.text, 1);
        size_t width = paint_name(terminal, call, levels.items[i]);
        if (call->file) {
            append_spaces(terminal.text, column - min_u64(column, width));
            text_add(terminal.text, "  from ");
            paint(terminal, FILE_NAME, page_place(page, call->file, call->line));
        }
        end_line(terminal.text);
    }
}
