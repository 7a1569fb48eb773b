#include "render/rows.h"

#include <inttypes.h>
#include <stdio.h>

enum { NAME_COLUMN_MAX = 56, PLACE_COLUMN_MAX = 40, COLUMN_GAP = 3 };

/* Painted already. */
typedef struct {
    const char *text;
    size_t width;
} Cell;

typedef struct {
    Cell name, place, remarks;
} Cells;

void page_free(Page *page)
{
    map_free(&page->cells);
    arena_free(&page->arena);
}

const char *page_place(Page *page, const char *file, uint32_t line)
{
    file = file ?: "";
    file += starts_with(file, page->source_root) ? strlen(page->source_root) : 0;
    return *file && line ? arena_printf(&page->arena, "%s:%u", file, line) ?: "" : file;
}

void append_frame_name(Text *text, const Report *report, const Frame *frame)
{
    if (frame->signal_frame)
        text_add(text, "<signal handler called>");
    else if (frame->function)
        text_add(text, frame->function);
    else if (frame->module)
        text_printf(text, "%s+0x%" PRIx64, module_of(&report->modules, frame)->name, frame->offset);
    else
        text_printf(text, "0x%" PRIx64, frame->pc);
}

static Text *next_remark(Text *remarks)
{
    append_spaces(remarks, remarks->size ? COLUMN_GAP : 0);
    return remarks;
}

static void append_remarks(Text *remarks, const Report *report, const Frame *frame)
{
    static const char *const by_trust[] = {[TRUST_TAIL_CALL] = "tail call",
                                           [TRUST_FRAME_POINTER] = "found by frame pointer",
                                           [TRUST_SCAN] = "found by scan",
                                           [TRUST_SHADOW_STACK] = "from the shadow stack"};
    if (frame->interpreter)
        text_printf(remarks, "interpreter %" PRId64, frame->interpreter);
    if (frame->function && frame->module) {
        text_add(remarks, module_of(&report->modules, frame)->name);
        if (!frame->line)
            text_printf(remarks, "+0x%" PRIx64, frame->offset);
    }
    const char *how = frame->trust < COUNT_OF(by_trust) ? by_trust[frame->trust] : NULL;
    if (frame->inlined || how)
        text_add(next_remark(remarks), frame->inlined ? "inlined" : how);
    if (frame->within && !frame->function)
        text_printf(next_remark(remarks), "within %s", frame->within);
    if (frame->other_names.count)
        text_printf(next_remark(remarks), "or the identical %s%s", frame->other_names.items[0],
                    frame->other_names.count > 1 ? " and others" : "");
}

static Cell cell_of(Page *page, Style style, const char *content)
{
    AUTO_FREE Text text = {0};
    size_t width = paint((Terminal){&text, page->terminal.colour}, style, content);
    return (Cell){arena_strdup(&page->arena, text.bytes) ?: "", width};
}

static const Cells *cells_of(Page *page, const Frame *frame)
{
    static const Cells empty = {{""}, {""}, {""}};
    uint64_t key = frame_key(frame);
    const Cells *known = map_get(&page->cells, key);
    if (known)
        return known;
    AUTO_FREE Text name = {0}, remarks = {0};
    append_frame_name(&name, page->report, frame);
    append_remarks(&remarks, page->report, frame);
    Cells cells = {cell_of(page, FUNCTION, name.bytes),
                   cell_of(page, FILE_NAME, page_place(page, frame->file, frame->line)),
                   cell_of(page, FAINT, remarks.bytes)};
    known = arena_copy(&page->arena, &cells, sizeof cells);
    return known && map_put(&page->cells, key, known) ? known : &empty;
}

void write_note(Page *page, const char *note)
{
    paint_line(page->terminal, "      ", FAINT, "%s", note ?: "");
}

static void write_cell(Text *text, Cell cell, size_t column)
{
    text_add(text, cell.text);
    append_spaces(text, column - min_u64(column, cell.width) + COLUMN_GAP);
}

static void write_label(Text *text, const Row *row, size_t digits)
{
    char buffer[24], *end = buffer + sizeof buffer, *at = end;
    uint64_t rest = row->number;
    do {
        *--at = (char)('0' + rest % 10);
    } while (rest /= 10);
    *--at = '#';
    bool is_python = row->frame->language == LANGUAGE_PYTHON;
    size_t size = is_python ? 2 : (size_t)(end - at);
    append_spaces(text, 2);
    text_append(text, is_python ? "py" : at, size);
    append_spaces(text, max_u64(digits + 1, size) - size + 1);
}

void write_rows(Page *page, const Rows *rows, uint64_t last_number)
{
    Text *text = page->terminal.text;
    size_t names = 0, places = 0, digits = 2;
    for (uint64_t rest = last_number / 100; rest; rest /= 10)
        digits++;
    AUTO_VEC VEC(const Cells *) cells = {0};
    VEC_EACH (row, rows) {
        const Cells *own = row->frame ? cells_of(page, row->frame) : NULL;
        if (!VEC_PUSH(&cells, own))
            return;
        if (own) {
            names = max_u64(names, own->name.width <= NAME_COLUMN_MAX ? own->name.width : 0);
            places = max_u64(places, min_u64(own->place.width, PLACE_COLUMN_MAX));
        }
    }
    for (size_t i = 0; i < cells.count; i++) {
        const Row *row = &rows->items[i];
        if (!row->frame) {
            write_note(page, row->note);
            continue;
        }
        write_label(text, row, digits);
        write_cell(text, cells.items[i]->name, names);
        write_cell(text, cells.items[i]->place, places);
        text_add(text, cells.items[i]->remarks.text);
        end_line(text);
        VEC_EACH (variable, row->frame->variables ?: &(Variables){0})
            paint_line(page->terminal, "          ", PLAIN, "%s = %s", variable->name,
                       variable->value ?: "<unreadable>");
    }
}
