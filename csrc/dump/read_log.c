#include "dump/read_log.h"

void read_log_add(ReadLog *log, uint64_t address, uint64_t size)
{
    if (!log || log->failed || address + size <= address)
        return;
    Ranges *ranges = &log->ranges;
    if (ranges->count && address >= VEC_LAST(ranges)->start && address <= VEC_LAST(ranges)->end) {
        VEC_LAST(ranges)->end = max_u64(VEC_LAST(ranges)->end, address + size);
        return;
    }
    /* The same words are read over and over, so merge before growing. */
    if (ranges->count == ranges->capacity)
        log->failed = !ranges_merge(ranges) || !VEC_RESERVE(ranges, 2 * ranges->count);
    log->failed |= !VEC_PUSH(ranges, (Range){address, address + size});
}

bool read_log_finish(ReadLog *log)
{
    return !log->failed && ranges_merge(&log->ranges);
}
