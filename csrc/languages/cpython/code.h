/* Code objects: their names, and the line of each instruction. */
#pragma once

#include "languages/cpython/objects.h"

typedef struct {
    uint64_t end; /* a byte offset in the bytecode */
    int64_t line; /* 0 if there is none */
} LineRun;

typedef struct {
    Object address;
    const char *function, *file;
    uint32_t first_line;
    const LineRun *lines;
    size_t line_count;
} Code;

/* NULL unless it is a code object. Before 3.11, its qualified name is looked for in `globals`. */
const Code *code_at(Heap *heap, Object address, Object globals);
/* For a byte offset, which is negative before the first instruction. False if it is not in the
 * code; the line is 0 for an instruction that has none. */
bool code_line(const Code *code, int64_t offset, uint32_t *line);
