#include "preload/handler/keeper.h"

#include "preload/handler/memory.h"

void keep(Keeper *keeper, uintptr_t address, size_t size)
{
    for (uintptr_t end = address + size; address < end;) {
        size_t extent = memory_extent(address, end - address);
        keeper->overflowed |= !slim_ranges_add(keeper->kept, address, (uint64_t)address + extent);
        uintptr_t next_page = ((address + extent) | (SMALLEST_PAGE - 1)) + 1;
        address = next_page > address ? next_page : end;
    }
}

void keep_range(Keeper *keeper, SlimRange range)
{
    keep(keeper, range.start, range.end - range.start);
}

void keep_string(Keeper *keeper, uintptr_t address)
{
    keep(keeper, address, memory_string_length(address, LONGEST_MESSAGE) + 1);
}
