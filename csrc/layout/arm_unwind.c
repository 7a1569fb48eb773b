#include "layout/arm_unwind.h"

enum { SP = 13, LR = 14, OPCODES_MAX = 3 + 255 * 4 };

uint32_t unwind_index_address(UnwindIndex *index, size_t position)
{
    return (uint32_t)(index->rows_address + position +
                      (uint64_t)sign_extend(read_uint_at(&index->rows, position, 4), 31));
}

size_t unwind_index_rows_up_to(UnwindIndex *index, uint64_t address)
{
    size_t low = 0;
    for (size_t high = index->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (unwind_index_address(index, middle * UNWIND_ROW_SIZE) <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

UnwindEntry unwind_index_entry(UnwindIndex *index, size_t row)
{
    size_t position = row * UNWIND_ROW_SIZE + 4;
    uint32_t word = (uint32_t)read_uint_at(&index->rows, position, 4);
    if (word == CANNOT_UNWIND || (word & UNWIND_IS_COMPACT))
        return (UnwindEntry){reader_over(index->rows.bytes + position, word >> 24 == 0x80 ? 4 : 0),
                             1, true};
    Reader table = index->table;
    uint64_t start = unwind_index_address(index, position) - index->table_address;
    word = (uint32_t)read_uint_at(&table, start, 4);
    /* A personality routine such as C++'s comes first, and then the count of further words. */
    size_t first = !(word & UNWIND_IS_COMPACT) ? 5 : word >> 24 == 0x80 ? 1 : 2;
    size_t size = first == 5 ? 8 + 4 * (read_uint(&table, 4) >> 24)
                             : 4 + (first == 2 ? 4 * (size_t)(uint8_t)(word >> 16) : 0);
    reader_seek(&table, start);
    const uint8_t *bytes = read_bytes(&table, size);
    return (UnwindEntry){reader_over(bytes, bytes && word >> 24 <= 0x82 ? size : 0), first};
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

bool unwind_index_read(UnwindIndex *index, uint64_t address, IndexedFrame *frame)
{
    enum { FINISH = 0xb0 };
    size_t rows = unwind_index_rows_up_to(index, address), count = 0;
    UnwindEntry entry = rows ? unwind_index_entry(index, rows - 1) : (UnwindEntry){0};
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
