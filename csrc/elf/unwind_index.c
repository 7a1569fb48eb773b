#include "elf/unwind_index.h"

static Reader section_at(const ElfFile *file, const char *name, uint64_t *address)
{
    GElf_Shdr header = {0};
    gelf_getshdr(elf_file_section(file, name), &header);
    *address = header.sh_addr;
    return elf_file_content(file, name);
}

static UnwindIndex index_of(const ElfFile *file)
{
    UnwindIndex index = {0};
    index.rows = section_at(file, UNWIND_INDEX, &index.rows_address);
    index.table = section_at(file, UNWIND_INDEX_TABLE, &index.table_address);
    index.count = index.rows.size / UNWIND_ROW_SIZE;
    return index;
}

bool unwind_index_frame(const ElfFile *file, uint64_t offset, IndexedFrame *frame)
{
    UnwindIndex index = index_of(file);
    return unwind_index_read(&index, file->link_base + offset, frame);
}

/* Appends the distance from the end of `excerpt` to `address`. */
static void append_distance(const UnwindIndex *index, Text *excerpt, uint64_t address)
{
    uint32_t distance =
        (uint32_t)(address - index->rows_address - excerpt->size) & ~UNWIND_IS_COMPACT;
    text_append(excerpt, &distance, sizeof distance);
}

static void append_row(UnwindIndex *index, size_t row, UnwindEntry entry, Text *rows, Text *table)
{
    append_distance(index, rows, unwind_index_address(index, row * UNWIND_ROW_SIZE));
    if (!entry.words.size) {
        text_append(rows, &(uint32_t){CANNOT_UNWIND}, 4);
        return;
    }
    if (!entry.is_in_row)
        append_distance(index, rows, index->table_address + table->size);
    /* Without the personality routine's code, gdb would not know that the entry has opcodes. */
    uint32_t head = entry.first == 5 ? (uint32_t)read_uint_at(&entry.words, 4, 4) : 0;
    if (entry.first != 5 || head >> 24 == 0xff) {
        text_append(entry.is_in_row ? rows : table, entry.words.bytes, entry.words.size);
        return;
    }
    uint32_t word = 0x81000000 | ((head >> 24) + 1) << 16 | (head >> 8 & 0xffff);
    for (text_append(table, &word, 4); !entry.words.failed; text_append(table, &word, 4)) {
        uint32_t next = (uint32_t)read_uint(&entry.words, 4);
        word = head << 24 | (entry.words.failed ? 0xb0b0b0 : next >> 8);
        head = next;
    }
}

void unwind_index_excerpt(const ElfFile *file, const Ranges *offsets, Text *rows, Text *table)
{
    UnwindIndex index = index_of(file);
    size_t next = 0; /* the row after the last one that was copied */
    VEC_EACH (range, offsets) {
        size_t first =
            max_u64(unwind_index_rows_up_to(&index, file->link_base + range->start), 1) - 1;
        size_t end = unwind_index_rows_up_to(&index, file->link_base + range->end - 1);
        if (next && next < first) /* the last entry must not cover the functions left out */
            append_row(&index, next, (UnwindEntry){0}, rows, table);
        for (next = max_u64(next, first); next < end; next++)
            append_row(&index, next, unwind_index_entry(&index, next), rows, table);
    }
    if (next && next < index.count)
        append_row(&index, next, (UnwindEntry){0}, rows, table);
}
