/* Random access to a dump's bytes, without unpacking it.
 *
 * A stream is decoded once, and only pages that are likely to be read are kept. Any other page is
 * decoded again when it is asked for. If that adds up to the cost of unpacking the whole stream,
 * it is unpacked into a sparse scratch file after all. */
#pragma once

#include "base/vec.h"
#include "io/stream.h"

typedef struct Pages Pages;
typedef size_t PageSource(void *context, uint64_t offset, void *buffer, size_t size);

Pages *pages_over_input(Input *input, Error *error);
/* Only a cache in front of `source`. */
Pages *pages_over_source(PageSource *source, void *context, Error *error);
void pages_close(Pages *pages);

/* Returns how many bytes there are from `offset` on, at most `size`. */
size_t pages_read(Pages *pages, uint64_t offset, void *buffer, size_t size);
/* A hint that it will be read soon. */
void pages_prefetch(const Pages *pages, uint64_t offset);

/* The same, but what has to be decoded again is not kept. Offsets should only grow. */
size_t pages_sweep(Pages *pages, uint64_t offset, void *buffer, size_t size);

typedef void PageWatcher(void *context, uint64_t offset, const uint8_t *bytes, size_t size);
/* Has pages_load show a stream's bytes, in order, as it decodes them. Some may be left out. */
void pages_watch(Pages *pages, PageWatcher *watcher, void *context);

typedef bool PageFilter(void *context, uint64_t offset, const uint8_t *page);
/* Has pages_load also keep the pages that `filter` accepts, which it sees in order. NULL ends that.
 */
void pages_keep_if(Pages *pages, PageFilter *filter, void *context);

/* Call before pages_load if pointers will be chased all over the dump. What does not fit in memory
 * and holds pointers then goes to the scratch file during the first pass. */
void pages_expect_scattered_reads(Pages *pages);
/* Decodes the rest of a stream that should hold `size` bytes. Keeps all of `needed`, and of
 * `likely` as much as fits a budget; both are sorted and merged. */
void pages_load(Pages *pages, uint64_t size, const Ranges *needed, const Ranges *likely);
/* After pages_load: the bytes that are really there. */
uint64_t pages_size(const Pages *pages);
/* Why some bytes could not be read, or NULL. */
const Error *pages_fault(const Pages *pages);

/* A new descriptor of a plain file with all the bytes, or -1. A stream is cut near `limit`. */
int pages_unpack(Pages *pages, uint64_t limit, Error *error);
