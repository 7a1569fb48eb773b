#include "render/modules.h"

#include <inttypes.h>
#include <stdio.h>

#include "render/names.h"
#include "render/terminal.h"

enum { COLUMNS = 5, COLUMN_GAP = 2 };

/* Also widens the columns to fit. */
static void write_row(Text *text, const char *const cells[COLUMNS], size_t widths[COLUMNS])
{
    for (size_t i = 0; i < COLUMNS; i++) {
        size_t width = paint((Terminal){text}, PLAIN, cells[i]);
        widths[i] = max_u64(widths[i], width);
        append_spaces(text, widths[i] - width + COLUMN_GAP);
    }
    end_line(text);
}

static void write_table(Text *text, const Report *report, size_t widths[COLUMNS])
{
    write_row(text, (const char *[]){"Start", "Module", "Build ID", "Symbols", "From"}, widths);
    VEC_EACH (module, &report->modules) {
        if (module->is_unlisted)
            continue;
        char start[24];
        snprintf(start, sizeof start, "0x%" PRIx64, module->start);
        write_row(text,
                  (const char *[]){start, module->name, module->build_id ?: "none",
                                   string_of(report, &Detail_type, &module->symbols),
                                   module->source},
                  widths);
        AUTO_FREE Text label = {0}, tried = {0};
        append_package_label(&label, module->package);
        if (label.size)
            paint_line((Terminal){text}, "    ", PLAIN, "package %s", label.bytes);
        VEC_EACH (place, &module->tried)
            text_printf(&tried, "%s%s", tried.size ? ", " : "", *place);
        if (tried.size)
            paint_line((Terminal){text}, "    ", PLAIN, "tried %s", tried.bytes);
    }
}

void render_modules(Text *text, const Report *report)
{
    size_t widths[COLUMNS] = {0}, start = text->size;
    write_table(text, report, widths); /* only to measure it */
    text_truncate(text, start);
    write_table(text, report, widths);
}
