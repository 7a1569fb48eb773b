#include "languages/cpython/code.h"

#include "languages/cpython/qualified_names.h"

enum { LINE_TABLE_MAX = 64 << 20 };

typedef VEC(LineRun) LineRuns;

static bool add_run(LineRuns *runs, uint64_t end, int64_t line)
{
    if (!runs->count || VEC_LAST(runs)->line != line)
        return VEC_PUSH(runs, (LineRun){end, line});
    VEC_LAST(runs)->end = end;
    return true;
}

/* 3.8 and 3.9: pairs of a byte count and the change of line after those bytes. */
static bool decode_lnotab(Reader *table, int64_t line, LineRuns *runs)
{
    bool added = true;
    for (uint64_t end = 0; added && reader_left(table) >= 2; line += read_int(table, 1))
        added = add_run(runs, end += read_uint(table, 1), line);
    return added && add_run(runs, INT32_MAX, line);
}

/* 3.10: pairs of a byte count and the change of line for those bytes. */
static bool decode_pairs(Reader *table, int64_t line, LineRuns *runs)
{
    bool added = true;
    for (uint64_t end = 0; added && reader_left(table) >= 2;) {
        end += read_uint(table, 1);
        int64_t change = read_int(table, 1);
        added = add_run(runs, end, change == INT8_MIN ? 0 : (line += change));
    }
    return added;
}

static int64_t read_line_change(Reader *table)
{
    uint64_t value = 0, byte = 64;
    for (unsigned shift = 0; (byte & 64) && shift < 36; shift += 6) {
        byte = read_uint(table, 1);
        value |= (byte & 63) << shift;
    }
    return value & 1 ? -(int64_t)(value >> 1) : (int64_t)(value >> 1);
}

/* From 3.11: CPython's InternalDocs/code_objects.md. Only an entry's first byte has the top bit. */
static bool decode_locations(Reader *table, int64_t line, LineRuns *runs)
{
    enum { ONE_LINE = 10, NO_COLUMNS = 13, LONG_FORM = 14, NO_LOCATION = 15 };
    bool added = true;
    for (uint64_t end = 0; added && reader_left(table);) {
        uint64_t first = read_uint(table, 1), form = first >> 3 & 15;
        if (!(first & 128))
            continue;
        if (form == NO_COLUMNS || form == LONG_FORM)
            line += read_line_change(table);
        else if (form >= ONE_LINE && form != NO_LOCATION)
            line += (int64_t)form - ONE_LINE;
        added = add_run(runs, end += 2 * ((first & 7) + 1), form == NO_LOCATION ? 0 : line);
    }
    return added;
}

static bool read_lines(Heap *heap, Code *code)
{
    Object bytes = field_word(heap, code->address, PY_CODE_LINES);
    uint64_t size = field_word(heap, bytes, PY_OBJECT_SIZE);
    uint64_t data = field_address(heap, bytes, PY_BYTES_DATA);
    /* Like a string, intact bytes end with a zero. */
    if (!is_a(heap, bytes, IS_BYTES) || size > LINE_TABLE_MAX ||
        dump_uint(heap->process->dump, data + size, 1))
        return false;
    AUTO_FREE uint8_t *content = allocated(malloc(size + 1));
    if (!content || !dump_read_all(heap->process->dump, data, content, size))
        return false;
    AUTO_VEC LineRuns runs = {0};
    Reader table = reader_over(content, size);
    int minor = heap->layout.of[PY_MINOR_VERSION];
    if (!(minor < 10    ? decode_lnotab
          : minor == 10 ? decode_pairs
                        : decode_locations)(&table, code->first_line, &runs))
        return false;
    code->line_count = runs.count;
    code->lines =
        runs.count ? arena_copy(&heap->arena, runs.items, runs.count * sizeof(LineRun)) : NULL;
    return code->lines || !runs.count;
}

const Code *code_at(Heap *heap, Object address, Object globals)
{
    const Code *known = map_get(&heap->codes, address);
    const Type *type = known ? NULL : type_of(heap, address);
    if (!type || (type->name && !same_text(type->name, "code")))
        return known;
    Code code = {address, str_name(heap, field_word(heap, address, PY_CODE_NAME)),
                 str_name(heap, field_word(heap, address, PY_CODE_FILE)),
                 (uint32_t)field_uint(heap, address, PY_CODE_FIRST_LINE, 4)};
    if (!code.function || !code.file || !read_lines(heap, &code))
        return NULL;
    if (globals)
        code.function = qualified_name(heap, address, code.function, globals);
    return map_add_copy(&heap->codes, address, &code, sizeof code, &heap->arena);
}

bool code_line(const Code *code, int64_t offset, uint32_t *line)
{
    *line = offset < 0 ? code->first_line : 0;
    /* Cython and pyexpat make up code objects with no table. */
    if (offset < 0 || !code->line_count)
        return offset >= -2;
    const LineRun *before =
        floor_by_key(code->lines, code->line_count, sizeof(LineRun), (uint64_t)offset);
    const LineRun *run = before ? before + 1 : code->lines;
    if (run == code->lines + code->line_count)
        return false;
    *line = run->line > 0 && run->line <= INT32_MAX ? (uint32_t)run->line : 0;
    return true;
}
