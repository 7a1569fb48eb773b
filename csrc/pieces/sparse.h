/* A debug section whose blocks are filled in when they are first needed; until then they read as
 * zeros. libdw hands out bare addresses, so a section is found by an address in it, and the calls
 * for that do nothing with any other address. One thread uses a section at a time. */
#pragma once

#include "base/reader.h"
#include "base/vec.h"

typedef struct {
    uint64_t start;
    bool is_filled;
} SparseBlock;

typedef struct SparseSection {
    uint8_t *bytes;
    size_t size, filled_size;
    VEC(SparseBlock) blocks; /* ascending from 0 */
    /* Records a failure in its file. */
    void (*fill)(struct SparseSection *section, size_t block);
    /* May be NULL. Told of several blocks before they are filled. */
    void (*announce)(struct SparseSection *section, size_t first, size_t end);
    void *source;
    size_t first_in_source;
    struct SparseSection *next;
} SparseSection;

/* The caller adds the blocks and the rest. NULL when memory runs out. */
SparseSection *sparse_section_create(size_t size);
void sparse_section_destroy(SparseSection *section);
Range sparse_block_extent(const SparseSection *section, size_t block);

bool is_sparse(const void *address);
/* Fills in these bytes, as far as they lie in the section. */
void sparse_need(const void *start, uint64_t size);
/* Likewise for what a reader comes to next. */
void sparse_need_next(const Reader *reader, uint64_t size);
/* Likewise for a string, which it returns; or NULL if that does not end in its section. */
const char *sparse_need_string(const char *text);
