#include "render/rows.h"

#include <inttypes.h>

#include "model/stacks.h"
#include "render/cells.h"
#include "render/folded_name.h"

enum {
    COLUMN_GAP = 3,
    NAME_COLUMN_LEAST = 20,
    MODULE_PLACE_LEAST = 26,
    /* With --all, what is wider than these pushes the rest of its own row aside. */
    NAME_COLUMN_MAX = 56,
    PLACE_COLUMN_MAX = 40,
};

/* Widths that frames would like. */
typedef struct {
    size_t name;
    size_t remarks, own_remarks;        /* all; less the modules of other frames with a line */
    size_t place, own_place, file_name; /* whole; whole in the program's own frames; at the least */
} Needs;

typedef struct {
    size_t name, place;
} Columns;

/* Painted already. */
typedef struct {
    const char *text;
    size_t width;
} Cell;

typedef struct {
    Cell name, place, remarks, aside;
    Cell few_remarks; /* where the others do not fit, and the file tells the module */
} Cells;

void page_free(Page *page)
{
    map_free(&page->needs);
    map_free(&page->cells);
    arena_free(&page->arena);
}

const char *page_place(Page *page, const char *file, uint32_t line)
{
    file = file ?: "";
    file += starts_with(file, page->source_root) ? strlen(page->source_root) : 0;
    return *file && line ? arena_printf(&page->arena, "%s:%u", file, line) ?: "" : file;
}

/* Without a source file, that is its module and offset, unless those stand for its name. */
static const char *place_of(Page *page, const Frame *frame)
{
    if (frame->file || !frame->function || !frame->module)
        return page_place(page, frame->file, frame->line);
    return arena_printf(&page->arena, "%s+0x%" PRIx64,
                        module_of(&page->report->modules, frame)->name, frame->offset)
               ?: "";
}

static const Needs *needs_of(Page *page, const Frame *frame, uint64_t key)
{
    const Needs *known = map_get(&page->needs, key);
    if (known)
        return known;
    AUTO_FREE Text name = {0}, remarks = {0}, own = {0};
    append_frame_name(&name, page->report, frame);
    append_remarks(&remarks, page->report, frame, true);
    append_remarks(&own, page->report, frame, is_own_frame(frame) || !frame->line);
    const char *place = place_of(page, frame);
    Needs needs = {printable_width(name.bytes), printable_width(remarks.bytes),
                   printable_width(own.bytes), printable_width(place),
                   .file_name = printable_width(base_name(place))};
    if (!frame->file)
        needs.file_name = min_u64(needs.file_name, MODULE_PLACE_LEAST);
    needs.own_place = is_own_frame(frame) ? needs.place : needs.file_name;
    return map_add_copy(&page->needs, key, &needs, sizeof needs, &page->arena);
}

static size_t less(size_t total, size_t part)
{
    return total - min_u64(total, part);
}

/* Where room is short, the system's paths lose their directories first. Then remarks get up to a
 * fifth of it, the program's paths a third of the rest, and names what is left. */
static Columns share_room(const Needs *needs, size_t room)
{
    size_t spare = less(room, needs->name + needs->own_place);
    room -= min_u64(needs->remarks, max_u64(min_u64(needs->own_remarks, room / 5), spare));
    size_t place = max_u64(less(room, needs->name), min_u64(needs->own_place, room / 3));
    place = min_u64(max_u64(place, needs->file_name), needs->place);
    return (Columns){max_u64(less(room, place), NAME_COLUMN_LEAST), place};
}

static Cell cell_of(Page *page, Style style, const char *content)
{
    AUTO_FREE Text text = {0};
    size_t width = paint((Terminal){&text, page->terminal.colour}, style, content);
    return (Cell){arena_strdup(&page->arena, text.bytes) ?: "", width};
}

static const Cells *cells_of(Page *page, const Frame *frame, uint64_t key, const Needs *needs,
                             Columns limits)
{
    key = hash_word(key,
                    min_u64(limits.name, needs->name) << 32 | min_u64(limits.place, needs->place));
    const Cells *known = map_get(&page->cells, key);
    if (known)
        return known;
    AUTO_FREE Text whole = {0}, name = {0}, place = {0}, remarks = {0}, aside = {0}, few = {0};
    append_frame_name(&whole, page->report, frame);
    /* A nameless frame's offset is all that there is to go by. */
    append_folded_name(&name, text_string(&whole), frame->function ? limits.name : SIZE_MAX);
    append_folded_place(&place, place_of(page, frame), limits.place);
    append_remarks(&remarks, page->report, frame, true);
    append_remarks(&few, page->report, frame, !frame->line);
    append_aside(&aside, frame, page->show_all ? SIZE_MAX : page->terminal.width / 2);
    bool is_own = is_own_frame(frame);
    Cells cells = {cell_of(page, is_own ? OWN_FUNCTION : PLAIN, name.bytes),
                   cell_of(page, is_own ? FILE_NAME : FAINT, place.bytes),
                   cell_of(page, FAINT, remarks.bytes), cell_of(page, FAINT, aside.bytes),
                   cell_of(page, FAINT, few.bytes)};
    return map_add_copy(&page->cells, key, &cells, sizeof cells, &page->arena);
}

void write_note(Page *page, const char *note)
{
    paint_line(page->terminal, "      ", FAINT, "%s", note ?: "");
}

static size_t write_cell(Text *text, Cell cell, size_t column)
{
    text_add(text, cell.text);
    append_spaces(text, less(column, cell.width) + COLUMN_GAP);
    return max_u64(column, cell.width) + COLUMN_GAP;
}

static void write_label(Text *text, const Row *row, size_t width)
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
    append_spaces(text, max_u64(less(width, size + 2), 1));
}

static void write_frame(Page *page, const Row *row, const Cells *cells, size_t label,
                        Columns columns)
{
    Text *text = page->terminal.text;
    write_label(text, row, label);
    size_t width = page->show_all ? SIZE_MAX : page->terminal.width;
    size_t used = label + write_cell(text, cells->name, columns.name);
    bool fits = used + columns.place + COLUMN_GAP + cells->remarks.width <= width;
    used += write_cell(text, cells->place, columns.place);
    const Cell rest[] = {fits ? cells->remarks : cells->few_remarks, cells->aside};
    for (size_t i = 0; i < COUNT_OF(rest); i++) {
        if (rest[i].width && used + rest[i].width > width) {
            end_line(text);
            append_spaces(text, used = label + 2);
        }
        used += rest[i].width ? write_cell(text, rest[i], 0) : 0;
    }
    end_line(text);
    VEC_EACH (variable, row->frame->variables ?: &(Variables){0})
        paint_line(page->terminal, "          ", PLAIN, "%s = %s", variable->name,
                   variable->value ?: "<unreadable>");
}

void write_rows(Page *page, const Rows *rows, uint64_t last_number)
{
    typedef struct {
        uint64_t key;
        const Needs *needs;
        const Cells *cells;
    } Measured;
    AUTO_FREE Measured *all = allocated(calloc(rows->count + 1, sizeof *all));
    Needs most = {0};
    for (size_t i = 0; all && i < rows->count; i++) {
        const Frame *frame = rows->items[i].frame;
        if (!frame)
            continue;
        const Needs *own = all[i].needs = needs_of(page, frame, all[i].key = frame_key(frame));
        if (!own)
            return;
        most = (Needs){max_u64(most.name, own->name),
                       max_u64(most.remarks, own->remarks),
                       max_u64(most.own_remarks, own->own_remarks),
                       max_u64(most.place, own->place),
                       max_u64(most.own_place, own->own_place),
                       max_u64(most.file_name, own->file_name)};
    }
    size_t label = strlen("  #99 ");
    for (uint64_t rest = last_number / 100; rest; rest /= 10)
        label++;
    Columns columns = {0}, limits = {SIZE_MAX, SIZE_MAX};
    if (!page->show_all)
        limits = share_room(&most, less(page->terminal.width, label + 2 * (size_t)COLUMN_GAP));
    for (size_t i = 0; all && i < rows->count; i++) {
        if (!all[i].needs)
            continue;
        const Cells *cells = all[i].cells =
            cells_of(page, rows->items[i].frame, all[i].key, all[i].needs, limits);
        if (!cells)
            return;
        if (cells->name.width <= (page->show_all ? NAME_COLUMN_MAX : limits.name))
            columns.name = max_u64(columns.name, cells->name.width);
        columns.place =
            max_u64(columns.place,
                    min_u64(cells->place.width, page->show_all ? PLACE_COLUMN_MAX : SIZE_MAX));
    }
    for (size_t i = 0; all && i < rows->count; i++) {
        if (all[i].cells)
            write_frame(page, &rows->items[i], all[i].cells, label, columns);
        else
            write_note(page, rows->items[i].note);
    }
}
