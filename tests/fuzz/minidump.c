/* Minidumps. */
#include "harness.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < 4 || memcmp(data, "MDMP", 4) != 0)
        return 0;
    CLEANUP(memory_file_close) MemoryFile file = memory_file(data, size);
    examine(file.path);
    return 0;
}
