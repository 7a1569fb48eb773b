#include "elf/unwind_index.h"

enum { ROW_SIZE = 8, CANNOT_UNWIND = 1, SP = 13, LR = 14 };
enum { OPCODES_MAX = 3 + 255 * 4 };
static const uint32_t IS_COMPACT = 1U << 31;

typedef struct {
    Reader rows, table;
    uint64_t rows_address, table_address;
    size_t count;
} Index;

static Reader section_at(const ElfFile *file, const char *name, uint64_t *address)
{
    GElf_Shdr header = {0};
    gelf_getshdr(elf_file_section(file, name), &header);
    *address = header.sh_addr;
    return elf_file_content(file, name);
}

static Index index_of(const ElfFile *file)
{
    Index index = {0};
    index.rows = section_at(file, UNWIND_INDEX, &index.rows_address);
    index.table = section_at(file, UNWIND_INDEX_TABLE, &index.table_address);
    index.count = index.rows.size / ROW_SIZE;
    return index;
}

/* Both words of a row may hold a 31-bit distance from the word itself. */
static uint32_t address_at(Index *index, size_t position)
{
    return (uint32_t)(index->rows_address + position +
                      (uint64_t)sign_extend(read_uint_at(&index->rows, position, 4), 31));
}

/* How many functions start at or before `address`. */
static size_t rows_up_to(Index *index, uint64_t address)
{
    size_t low = 0;
    for (size_t high = index->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (address_at(index, middle * ROW_SIZE) <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

typedef struct {
    Reader words; /* empty if the function cannot be unwound */
    size_t first; /* how many of their bytes come before the opcodes */
    bool is_in_row;
} Entry;

static Entry entry_of(Index *index, size_t row)
{
    size_t position = row * ROW_SIZE + 4;
    uint32_t word = (uint32_t)read_uint_at(&index->rows, position, 4);
    if (word == CANNOT_UNWIND || (word & IS_COMPACT))
        return (Entry){reader_over(index->rows.bytes + position, word >> 24 == 0x80 ? 4 : 0), 1,
                       true};
    Reader table = index->table;
    uint64_t start = address_at(index, position) - index->table_address;
    word = (uint32_t)read_uint_at(&table, start, 4);
    /* A personality routine such as C++'s comes first, and then the count of further words. */
    size_t first = !(word & IS_COMPACT) ? 5 : word >> 24 == 0x80 ? 1 : 2;
    size_t size = first == 5 ? 8 + 4 * (read_uint(&table, 4) >> 24)
                             : 4 + (first == 2 ? 4 * (size_t)(uint8_t)(word >> 16) : 0);
    reader_seek(&table, start);
    const uint8_t *bytes = read_bytes(&table, size);
    return (Entry){reader_over(bytes, bytes && word >> 24 <= 0x82 ? size : 0), first};
}

static void pop(IndexedFrame *frame, uint32_t registers)
{
    frame->saved |= registers;
    for (; registers; registers &= registers - 1, frame->callers_sp += 4)
        frame->saved_at[__builtin_ctz(registers)] = frame->callers_sp;
}

/* The bytes that an opcode pops into floating-point or other registers, or -1 if it is none. */
static int64_t size_of_other_pop(uint8_t opcode, Reader *rest)
{
    if (opcode == 0xb3 || opcode == 0xc6 || opcode == 0xc8 || opcode == 0xc9)
        return 8 * (read_byte(rest) % 16 + 1) + (opcode == 0xb3 ? 4 : 0);
    if (opcode == 0xc7)
        return 4 * (int64_t)__builtin_popcount(read_byte(rest));
    if (opcode >> 3 == 0x17 || opcode >> 3 == 0x18 || opcode >> 3 == 0x1a)
        return 8 * (opcode % 8 + 1) + (opcode >> 3 == 0x17 ? 4 : 0);
    return -1;
}

static bool run_opcode(uint8_t opcode, Reader *rest, IndexedFrame *frame)
{
    if (opcode < 0x80) {
        frame->callers_sp += (opcode % 0x40 + 1) * (int64_t)(opcode < 0x40 ? 4 : -4);
    } else if (opcode < 0x90) {
        uint32_t registers = (opcode % 16U << 8 | read_byte(rest)) << 4;
        pop(frame, registers);
        return registers && !(registers >> SP & 1);
    } else if (opcode < 0xa0) { /* sp comes from the frame pointer */
        frame->base = opcode % 16;
        frame->callers_sp = 0;
        return !frame->saved;
    } else if (opcode < 0xb0) {
        pop(frame, ((2U << opcode % 8) - 1) << 4 | (opcode >> 3 & 1U) << LR);
    } else if (opcode == 0xb1) {
        pop(frame, read_byte(rest) % 16);
    } else if (opcode == 0xb2) {
        frame->callers_sp += 0x204 + 4 * (int64_t)(uint32_t)read_leb128(rest, false);
    } else {
        int64_t size = size_of_other_pop(opcode, rest);
        frame->callers_sp += size;
        return size >= 0;
    }
    return true;
}

bool unwind_index_frame(const ElfFile *file, uint64_t offset, IndexedFrame *frame)
{
    enum { FINISH = 0xb0 };
    Index index = index_of(file);
    size_t rows = rows_up_to(&index, file->link_base + offset), count = 0;
    Entry entry = rows ? entry_of(&index, rows - 1) : (Entry){0};
    /* Each word has its opcodes from the highest byte down. */
    uint8_t opcodes[OPCODES_MAX];
    for (size_t at = entry.first; at < entry.words.size; at++)
        opcodes[count++] = entry.words.bytes[at ^ 3];
    *frame = (IndexedFrame){SP};
    Reader rest = reader_over(opcodes, count);
    for (uint8_t opcode; reader_left(&rest) && (opcode = read_byte(&rest)) != FINISH;) {
        if (!run_opcode(opcode, &rest, frame))
            return false;
    }
    return count && !rest.failed;
}

/* Appends the distance from the end of `excerpt` to `address`. */
static void append_distance(const Index *index, Text *excerpt, uint64_t address)
{
    uint32_t distance = (uint32_t)(address - index->rows_address - excerpt->size) & ~IS_COMPACT;
    text_append(excerpt, &distance, sizeof distance);
}

static void append_row(Index *index, size_t row, Entry entry, Text *rows, Text *table)
{
    append_distance(index, rows, address_at(index, row * ROW_SIZE));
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
    Index index = index_of(file);
    size_t next = 0; /* the row after the last one that was copied */
    VEC_EACH (range, offsets) {
        size_t first = max_u64(rows_up_to(&index, file->link_base + range->start), 1) - 1;
        size_t end = rows_up_to(&index, file->link_base + range->end - 1);
        if (next && next < first) /* the last entry must not cover the functions left out */
            append_row(&index, next, (Entry){0}, rows, table);
        for (next = max_u64(next, first); next < end; next++)
            append_row(&index, next, entry_of(&index, next), rows, table);
    }
    if (next && next < index.count)
        append_row(&index, next, (Entry){0}, rows, table);
}
