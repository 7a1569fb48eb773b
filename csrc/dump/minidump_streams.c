#include "dump/minidump_streams.h"

Reader minidump_list(const Minidump *file, StreamKind kind, size_t record_size)
{
    Reader list = file->streams[kind];
    uint64_t size = read_uint(&list, 4) * record_size;
    if (reader_left(&list) == size + 4) /* some writers align the records to 8 bytes */
        read_bytes(&list, 4);
    size = min_u64(size, reader_left(&list));
    return reader_over(read_bytes(&list, size), size);
}

bool minidump_next(Reader *list, size_t record_size, Reader *record)
{
    *record = reader_over(read_bytes(list, record_size), record_size);
    return !list->failed;
}

Range minidump_location(Dump *dump, Reader *record)
{
    uint64_t size = read_uint(record, 4), offset = read_uint(record, 4);
    if (!size || !offset)
        return (Range){0, 0};
    dump->expected_size = max_u64(dump->expected_size, offset + size);
    return (Range){offset, offset + size};
}

Reader minidump_bytes(Dump *dump, Range location, uint8_t *buffer, size_t capacity)
{
    size_t size = min_u64(location.end - location.start, capacity);
    return reader_over(buffer, pages_read(dump->pages, location.start, buffer, size));
}
