#include "dwarf/split_package.h"

enum { HEADER_SIZE = 16, SLOT_SIZE = 12 };

PackageIndex package_index_of(const ElfFile *file)
{
    PackageIndex index = {elf_file_content(file, ".debug_cu_index")};
    index.version = read_uint(&index.table, 4);
    index.columns = read_uint(&index.table, 4);
    index.rows = read_uint(&index.table, 4);
    index.slots = read_uint(&index.table, 4);
    uint64_t size = index.table.size;
    bool fits =
        index.slots <= size / SLOT_SIZE && index.rows && index.columns <= size / 8 / index.rows;
    if (!fits || (index.version != 2 && index.version != 5))
        index.slots = 0;
    return index;
}

uint64_t package_row(PackageIndex *index, uint64_t slot, uint64_t *id)
{
    *id = read_uint_at(&index->table, HEADER_SIZE + 8 * slot, 8);
    return read_uint_at(&index->table, HEADER_SIZE + 8 * index->slots + 4 * slot, 4);
}

bool package_index_is_sound(PackageIndex *index)
{
    uint64_t used = 0, id;
    for (uint64_t slot = 0; slot < index->slots; slot++)
        used += package_row(index, slot, &id) && id;
    return index->slots && used == index->rows && !index->table.failed;
}

/* Row 0 names the columns' sections, then come the rows of offsets, then those of sizes. */
static uint64_t cell(PackageIndex *index, uint64_t row, uint64_t column)
{
    uint64_t start = HEADER_SIZE + SLOT_SIZE * index->slots;
    return read_uint_at(&index->table, start + 4 * (row * index->columns + column), 4);
}

uint64_t package_column_kind(PackageIndex *index, uint64_t column)
{
    return cell(index, 0, column);
}

Reader package_share(PackageIndex *index, uint64_t row, uint64_t column, Reader section)
{
    uint64_t start = cell(index, row, column), size = cell(index, index->rows + row, column);
    if (row > index->rows || index->table.failed)
        return (Reader){.failed = true};
    if (!size)
        return (Reader){0};
    reader_seek(&section, start);
    const uint8_t *bytes = read_bytes(&section, size);
    return bytes ? reader_over(bytes, size) : (Reader){.failed = true};
}
