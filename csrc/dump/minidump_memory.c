#include "dump/minidump_memory.h"

enum { MEMORY_RECORD = 16 };
static const uint64_t FILE_SIZE_MAX = (uint64_t)1 << 42;

typedef VEC(Segment) Segments;

static bool add_piece(Segments *pieces, uint64_t address, Range location)
{
    uint64_t size = location.end - location.start;
    return address + size <= address ||
           VEC_PUSH(pieces, (Segment){address, address + size, location.start, size});
}

static bool add_listed(const Minidump *file, StreamKind kind, size_t record_size, size_t field,
                       Segments *pieces)
{
    Reader list = minidump_list(file, kind, record_size);
    for (Reader record; minidump_next(&list, record_size, &record);) {
        uint64_t address = read_uint_at(&record, field, 8);
        if (!add_piece(pieces, address, minidump_location(file->dump, &record)))
            return false;
    }
    return true;
}

/* These lie one after another in the file. */
static bool add_large(const Minidump *file, Segments *pieces)
{
    Reader list = file->streams[STREAM_MEMORY_64];
    uint64_t count = read_uint(&list, 8), offset = read_uint(&list, 8);
    while (count--) {
        uint64_t address = read_uint(&list, 8), size = read_uint(&list, 8);
        if (list.failed || offset > FILE_SIZE_MAX || size > FILE_SIZE_MAX - offset)
            break;
        if (!add_piece(pieces, address, (Range){offset, offset + size}))
            return false;
        offset += size;
        file->dump->expected_size = max_u64(file->dump->expected_size, offset);
    }
    return true;
}

/* Stacks are listed twice, and may lie within a larger piece. A stack has to stay one segment, so
 * where two overlap, the one that reaches higher is kept whole. */
static bool remove_overlaps(Segments *pieces)
{
    if (!VEC_SORT(pieces))
        return false;
    size_t kept = 0;
    VEC_EACH (piece, pieces) {
        Segment *last = kept ? &pieces->items[kept - 1] : NULL;
        if (last && piece->end <= last->end)
            continue;
        if (last && piece->start < last->end)
            last->end = piece->start;
        kept -= last && last->start == last->end;
        pieces->items[kept++] = *piece;
    }
    pieces->count = kept;
    return true;
}

static char *skip_field(char *at)
{
    at += strspn(at, " ");
    return at + strcspn(at, " ");
}

/* START-END rwxp OFFSET DEVICE INODE PATH */
static bool add_region(Dump *dump, char *line, Segments *regions)
{
    Segment region = {.start = strtoull(line, &line, 16)};
    if (*line != '-')
        return true;
    region.end = strtoull(line + 1, &line, 16);
    if (strnlen(line, 5) < 5 || region.end <= region.start ||
        (regions->count && region.start < VEC_LAST(regions)->end))
        return true;
    region.flags = segment_flags_of(line + 1);
    uint64_t offset = strtoull(line + 5, &line, 16);
    line = skip_field(skip_field(line));
    Mapping mapping = {region.start, region.end, offset, line + strspn(line, " ")};
    return VEC_PUSH(regions, region) &&
           (mapping.path[0] != '/' || VEC_PUSH(&dump->mappings, mapping));
}

static bool read_regions(const Minidump *file, Segments *regions)
{
    /* The arena's copy is split in place, and the mappings' paths point into it. */
    char *rest = (char *)file->streams[STREAM_MAPS].bytes;
    for (char *line; (line = strsep(&rest, "\n")) && rest;) {
        if (!add_region(file->dump, line, regions))
            return false;
    }
    return true;
}

/* A Segment's stored bytes must be at its start, so each piece begins a new one. It extends to the
 * end of its region, which reveals a stack that the writer cut short. */
static bool overlay(Dump *dump, const Segments *regions, const Segments *pieces)
{
    static const Segment none = {UINT64_MAX, UINT64_MAX};
    size_t r = 0, p = 0;
    for (uint64_t at = 0;;) {
        while (r < regions->count && regions->items[r].end <= at)
            r++;
        while (p < pieces->count && pieces->items[p].end <= at)
            p++;
        const Segment *region = r < regions->count ? &regions->items[r] : &none;
        const Segment *piece = p < pieces->count ? &pieces->items[p] : &none;
        at = max_u64(at, min_u64(region->start, piece->start));
        if (at == UINT64_MAX)
            return true;
        Segment segment = region->start <= at ? (Segment){at, region->end, .flags = region->flags}
                                              : (Segment){at, min_u64(piece->end, region->start),
                                                          .flags = PF_R | PF_W};
        if (piece->start <= at) {
            segment.offset = piece->offset + (at - piece->start);
            segment.stored = min_u64(piece->end, segment.end) - at;
            piece = p + 1 < pieces->count ? piece + 1 : &none;
        }
        at = segment.end = min_u64(segment.end, piece->start);
        if (!VEC_PUSH(&dump->segments, segment))
            return false;
    }
}

bool minidump_read_memory(const Minidump *file, Error *error)
{
    AUTO_VEC Segments regions = {0}, pieces = {0};
    bool ok = add_listed(file, STREAM_THREADS, THREAD_RECORD, THREAD_STACK, &pieces) &&
              add_listed(file, STREAM_MEMORY, MEMORY_RECORD, 0, &pieces) &&
              add_large(file, &pieces) && remove_overlaps(&pieces) &&
              read_regions(file, &regions) && overlay(file->dump, &regions, &pieces);
    file->dump->lacks_map = !regions.count;
    return ok || fail_memory(error);
}
