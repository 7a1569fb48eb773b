/* Cores: plain or compressed, whole or slim, from a file or a pipe. */
#include "harness.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(memory_file_close) MemoryFile file = (size % 2 ? memory_pipe : memory_file)(data, size);
    examine(file.path);
    return 0;
}
