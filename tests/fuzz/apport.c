/* Apport's reports, and the packed cores in them. */
#include "harness.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!memmem(data, min_u64(size, 32), "ProblemType", strlen("ProblemType")))
        return 0;
    CLEANUP(memory_file_close) MemoryFile file = (size % 2 ? memory_pipe : memory_file)(data, size);
    examine(file.path);
    return 0;
}
