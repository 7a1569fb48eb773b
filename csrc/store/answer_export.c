#include "store/answer_export.h"

#include "dwarf/answer_table.h"
#include "dwarf/boundaries.h"
#include "find/locate.h"

/* An index keeps all that it has read and answered, so a large one is replaced. */
enum { BLOCK_SIZE = 64 << 10, FIRST_ROWS_PER_BLOCK = 8, INDEX_MAX = 128 << 20 };

typedef struct {
    Binary *binary;
    PiecesFile *file;
    Boundaries boundaries;
    RowWriter rows;
    Text tail_calls;
    LastName last;
    size_t block_limit;
} Export;

static bool open_index(Binary *binary)
{
    dwarf_index_close(TAKE(binary->dwarf));
    dwarf_index_open(binary->debug, binary->shared, NULL, &binary->dwarf);
    return binary->dwarf && !binary_is_damaged(binary) && !attempt_failed();
}

static bool find_boundaries(Export *export)
{
    Binary *binary = export->binary;
    Boundaries *boundaries = &export->boundaries;
    if (!list_boundaries(binary->dwarf, boundaries) || !VEC_PUSH(&boundaries->of_functions, 0))
        return false;
    binary_function_at(binary, 0); /* loads the symbol table */
    VEC_EACH (symbol, &binary->symtab.functions) {
        VEC_ADD(&boundaries->of_functions, min_u64(symbol->start, INT64_MAX));
        VEC_ADD(&boundaries->of_functions, min_u64(symbol->end, INT64_MAX));
    }
    return VEC_SORT(&boundaries->of_functions) && VEC_SORT(&boundaries->of_lines);
}

static void end_block(Export *export)
{
    const Text *block = &export->rows.block;
    if (block->size)
        pieces_file_add(export->file, PART_ANSWERS, 0, export->rows.first_offset,
                        reader_over(block->bytes, block->size));
    row_writer_free(&export->rows);
}

static bool add_row(Export *export, uint64_t offset, bool starts_function)
{
    Binary *binary = export->binary;
    if (export->rows.block.size >= export->block_limit) {
        end_block(export);
        if (dwarf_index_size(binary->dwarf) > INDEX_MAX && !open_index(binary))
            return false;
    }
    bool has_calls = true, has_frames;
    if (starts_function) {
        export->last.without_twins = NULL;
        text_truncate(&export->tail_calls, 0);
        has_calls = dwarf_index_tail_calls(binary->dwarf, offset, &export->tail_calls);
    }
    bool starts_block = !export->rows.block.size;
    row_writer_add(&export->rows, offset,
                   locate_offset(binary, binary->dwarf, offset, &export->last, &has_frames),
                   &export->tail_calls);
    /* Each block repeats the names of its first row, which with Boost.Spirit can fill a block. */
    if (starts_block)
        export->block_limit = BLOCK_SIZE + FIRST_ROWS_PER_BLOCK * export->rows.block.size;
    if (!has_calls || !has_frames)
        elf_file_note_damage(binary->debug, "part of its DWARF is missing");
    return !binary->debug->damage && !attempt_failed();
}

/* The first of the sorted offsets from `*next` on that is at least `least`, or UINT64_MAX. */
static uint64_t first_from(const Addresses *offsets, size_t *next, uint64_t least)
{
    while (*next < offsets->count && offsets->items[*next] < least)
        ++*next;
    return *next < offsets->count ? offsets->items[*next] : UINT64_MAX;
}

static void add_rows(void *context)
{
    Export *export = context;
    if (!open_index(export->binary) || !find_boundaries(export))
        return;
    size_t functions = 0, lines = 0;
    for (uint64_t offset = 0;; offset++) {
        uint64_t function = first_from(&export->boundaries.of_functions, &functions, offset);
        offset = min_u64(function, first_from(&export->boundaries.of_lines, &lines, offset));
        if (offset == UINT64_MAX || !add_row(export, offset, offset == function))
            break;
    }
    end_block(export);
}

void export_answers(Binary *binary, PiecesFile *file)
{
    if (binary->debug->has_go || !binary->debug->loads.count ||
        !(binary->debug->has_symtab || binary->code))
        return;
    Export export = {binary, file, .block_limit = BLOCK_SIZE};
    binary_guard(binary, add_rows, &export);
    VEC_FREE(&export.boundaries.of_functions);
    VEC_FREE(&export.boundaries.of_lines);
    row_writer_free(&export.rows);
    free(export.tail_calls.bytes);
}
