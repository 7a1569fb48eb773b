#include "render/heap.h"

#include <inttypes.h>

#include "render/block.h"
#include "render/json.h"

enum { WIDTH = 80, ROWS_SHOWN = 20, DAMAGE_SHOWN = 10, NAME_COLUMN = 49 };

static void write_amount(Terminal terminal, const char *label, Amount amount)
{
    paint_line(terminal, "  ", PLAIN, "%-20s%10s in %s block%s", label, in_units(amount.bytes).text,
               grouped(amount.blocks).text, amount.blocks == 1 ? "" : "s");
}

static void write_totals(Terminal terminal, const Survey *survey)
{
    const Census *census = &survey->census;
    const Dump *dump = survey->process.dump;
    size_t arenas = survey->heap.arenas.count;
    AUTO_FREE Text line = {0};
    text_printf(&line, "%s (pid %d) has %s of heap, in %s arena%s",
                dump->executable ? dump->executable->name : "the process", dump->pid,
                in_units(survey->heap.size + census->mapped.bytes).text, grouped(arenas).text,
                arenas == 1 ? "" : "s");
    if (census->mapped.blocks)
        text_printf(&line, " and %s mapped block%s", grouped(census->mapped.blocks).text,
                    census->mapped.blocks == 1 ? "" : "s");
    paint_wrapped(terminal, "", HEADING, text_string(&line));
    write_amount(terminal, "in use", census->in_use);
    if (census->knows_references)
        write_amount(terminal, "  nothing refers to", census->unreferenced);
    write_amount(terminal, "freed", census->freed);
    paint_line(terminal, "  ", PLAIN, "%-20s%10s", "in reserve", in_units(census->unused).text);
    if (census->unwalked)
        paint_line(terminal, "  ", PLAIN, "%-20s%10s", "could not be read",
                   in_units(census->unwalked).text);
}

/* A row of the table: one group, or several that differ only in size. */
typedef struct {
    uint64_t order; /* by which rows are sorted */
    const char *class;
    uint64_t least, most, unreferenced_bytes;
    Amount amount;
} Row;
typedef VEC(Row) Rows;

static void add_to_row(Row *row, const Row *other)
{
    row->least = row->amount.blocks ? min_u64(row->least, other->least) : other->least;
    row->most = max_u64(row->most, other->most);
    row->amount.blocks += other->amount.blocks;
    row->amount.bytes += other->amount.bytes;
    row->unreferenced_bytes += other->unreferenced_bytes;
    row->order = ~row->amount.bytes;
}

/* Strings and buffers come in thousands of sizes, none of which would make the table. So sizes with
 * under a hundredth of the heap each are put together, between powers of two. */
static void list_rows(const Census *census, bool show_all, Rows *rows)
{
    Row ranges[64] = {0};
    VEC_EACH (group, &census->groups) {
        Amount amount = {group->blocks, group->blocks * group->size};
        Row row = {~amount.bytes,
                   group->class,
                   group->size,
                   group->size,
                   group->unreferenced * group->size,
                   amount};
        if (show_all || group->class || amount.bytes >= census->in_use.bytes / 100 ||
            census->groups.count <= ROWS_SHOWN)
            VEC_ADD(rows, row);
        else
            add_to_row(&ranges[63 - __builtin_clzll(group->size | 1)], &row);
    }
    for (size_t i = 0; i < COUNT_OF(ranges); i++) {
        if (ranges[i].amount.blocks)
            VEC_ADD(rows, ranges[i]);
    }
    if (!VEC_SORT(rows))
        rows->count = 0;
}

static void write_class(Terminal terminal, const char *class, bool show_all)
{
    AUTO_FREE Text name = {0};
    if (show_all)
        text_add(&name, class);
    else
        append_class(&name, class, WIDTH - NAME_COLUMN);
    paint(terminal, FUNCTION, text_string(&name));
}

static void write_row(Terminal terminal, const Census *census, const Row *row, bool is_rest,
                      bool show_all)
{
    bool is_one_size = !is_rest && row->least == row->most;
    text_printf(terminal.text, "%10s %12s %11s %11s  ", in_units(row->amount.bytes).text,
                grouped(row->amount.blocks).text,
                !is_one_size             ? ""
                : row->least < 100000000 ? grouped(row->least).text
                                         : in_units(row->least).text,
                !census->knows_references ? "?"
                : row->unreferenced_bytes ? in_units(row->unreferenced_bytes).text
                                          : "");
    if (is_rest)
        text_add(terminal.text, "the rest (--all shows it)");
    else if (row->class)
        write_class(terminal, row->class, show_all);
    else if (!is_one_size)
        text_printf(terminal.text, "sizes %s to %s", grouped(row->least).text,
                    grouped(row->most).text);
    end_line(terminal.text);
}

static void write_table(Terminal terminal, const Census *census, bool show_all)
{
    AUTO_VEC Rows rows = {0};
    list_rows(census, show_all, &rows);
    if (!rows.count)
        return;
    text_add(terminal.text, "\n");
    paint_line(terminal, "", HEADING, "%10s %12s %10s %12s  %s", "in use", "blocks", "size",
               "unreferenced", "class");
    Row rest = {0};
    for (size_t i = 0; i < rows.count; i++) {
        if (show_all || i < ROWS_SHOWN)
            write_row(terminal, census, &rows.items[i], false, show_all);
        else
            add_to_row(&rest, &rows.items[i]);
    }
    if (rest.amount.blocks)
        write_row(terminal, census, &rest, true, show_all);
}

static void write_damage(Terminal terminal, const Survey *survey, bool show_all)
{
    size_t count = survey->damage.count, shown = show_all ? count : min_u64(count, DAMAGE_SHOWN);
    text_add(terminal.text, "\n");
    const Census *census = &survey->census;
    if (count)
        paint_line(terminal, "", ALARM, "Damage");
    else if (census->may_miss_freed || census->unwalked || !census->knows_references)
        paint_line(terminal, "", PLAIN,
                   "Part of the heap could not be checked for damage. The rest shows none.");
    else
        paint_line(terminal, "", PLAIN, "No damage was found.");
    for (size_t i = 0; i < shown; i++) {
        AUTO_FREE Text line = {0};
        append_damage(&line, &survey->damage.items[i]);
        paint_wrapped(terminal, "  ", PLAIN, text_string(&line));
    }
    if (shown < count)
        paint_line(terminal, "  ", PLAIN, "and %zu more places (--all shows them)", count - shown);
}

static void write_answer(Terminal terminal, const Answer *answer)
{
    const BlockReport *block = &answer->block;
    AUTO_FREE Text line = {0};
    text_printf(&line, "0x%" PRIx64 " ", answer->pointer);
    if (!block->state) {
        text_add(&line, "is not in any block of glibc's heap");
    } else if (!block->offset) {
        text_add(&line, "is in a damaged part of the heap: ");
        append_damage(&line, block);
    } else {
        append_pointing(&line, block);
        if (*block->offset)
            text_printf(&line, ", from 0x%" PRIx64 " on", block->address);
    }
    paint_wrapped(terminal, "", PLAIN, text_string(&line));
}

void render_heap(Terminal terminal, const Survey *survey, bool show_all)
{
    terminal.width = WIDTH;
    VEC_EACH (answer, &survey->answers)
        write_answer(terminal, answer);
    if (!survey->answers.count) {
        write_totals(terminal, survey);
        write_table(terminal, &survey->census, show_all);
        write_damage(terminal, survey, show_all);
    }
    VEC_EACH (warning, &survey->owner.warnings) {
        AUTO_FREE Text line = {0};
        text_printf(&line, "warning: %s", *warning);
        paint_wrapped(terminal, "", PLAIN, text_string(&line));
    }
}

static void put_number(Json *json, const char *key, uint64_t number)
{
    json_next(json, key);
    text_printf(json->text, "%" PRIu64, number);
}

static void put_address(Json *json, const char *key, uint64_t address)
{
    json_next(json, key);
    text_printf(json->text, "\"0x%" PRIx64 "\"", address);
}

static void put_value(Json *json, const Survey *survey, const char *key, const ModelType *type,
                      const void *value)
{
    json_next(json, key);
    json_value(json, &survey->owner, type, value);
}

static void put_amount(Json *json, const char *key, Amount amount)
{
    json_next(json, key);
    json_open(json, '{', true);
    put_number(json, "blocks", amount.blocks);
    put_number(json, "bytes", amount.bytes);
    json_close(json, '}');
}

static void put_group(Json *json, const Survey *survey, const BlockGroup *group)
{
    json_next(json, NULL);
    json_open(json, '{', true);
    if (group->class)
        put_value(json, survey, "class", &String_type, (const void *)&group->class);
    put_number(json, "size", group->size);
    put_number(json, "blocks", group->blocks);
    put_number(json, "bytes", group->blocks * group->size);
    if (survey->census.knows_references)
        put_amount(json, "unreferenced",
                   (Amount){group->unreferenced, group->unreferenced * group->size});
    put_address(json, "example", group->example);
    json_close(json, '}');
}

static void put_census(Json *json, const Survey *survey)
{
    const Census *census = &survey->census;
    put_number(json, "arenas", survey->heap.arenas.count);
    put_number(json, "bytes", survey->heap.size + census->mapped.bytes);
    put_amount(json, "in_use", census->in_use);
    if (census->knows_references)
        put_amount(json, "unreferenced", census->unreferenced);
    put_amount(json, "mapped", census->mapped);
    put_amount(json, "freed", census->freed);
    put_number(json, "reserve_bytes", census->unused);
    put_number(json, "unread_bytes", census->unwalked);
    json_next(json, "groups");
    json_open(json, '[', !census->groups.count);
    VEC_EACH (group, &census->groups)
        put_group(json, survey, group);
    json_close(json, ']');
    json_next(json, "damage");
    json_open(json, '[', !survey->damage.count);
    VEC_EACH (block, &survey->damage)
        put_value(json, survey, NULL, &BlockReport_type, block);
    json_close(json, ']');
}

static void put_answers(Json *json, const Survey *survey)
{
    json_next(json, "addresses");
    json_open(json, '[', false);
    VEC_EACH (answer, &survey->answers) {
        json_next(json, NULL);
        json_open(json, '{', true);
        put_address(json, "address", answer->pointer);
        if (answer->block.state)
            put_value(json, survey, "block", &BlockReport_type, &answer->block);
        json_close(json, '}');
    }
    json_close(json, ']');
}

void render_heap_json(const Survey *survey, Text *text)
{
    Json json = {text};
    json_open(&json, '{', false);
    put_number(&json, "schema", REPORT_SCHEMA);
    if (survey->answers.count)
        put_answers(&json, survey);
    else
        put_census(&json, survey);
    put_value(&json, survey, "warnings", &Sentences_type, &survey->owner.warnings);
    json_close(&json, '}');
}
