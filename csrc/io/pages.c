#include "io/pages.h"

#include <fcntl.h>
#include <string.h>

#include "base/arena.h"
#include "base/huge_pages.h"
#include "base/map.h"
#include "io/sparse_page.h"
#include "io/spill.h"

enum {
    PAGE = 4096,
    CHUNK = SPILL_CHUNK,
    CACHE_SLOTS = 1024,
    SLABS_FROM = 768 << 10,
    MARKS = 8,
    MARK_SPACING_MIN = 64 << 20,
    NEEDED_BUDGET = 1 << 30,
    LIKELY_BUDGET = 24 << 20,
    SPARE_BUDGET = 12 << 20,
    SCATTERED_BUDGET = 32 << 20, /* what is kept before a scratch file is worth it */
    MISS_RADIUS = 1 << 20,
    MISS_BUDGET = 32 << 20,
    /* How often a stream may be decoded again when there is no room to unpack it. */
    PASSES_MAX = 8,
    POINTERS_LEAST = 8,
};
static const uint64_t POINTER_MIN = 1 << 22, POINTER_END = (uint64_t)1 << 48;

typedef struct {
    uint64_t number;
    size_t size; /* 0 in an unused slot */
    uint8_t bytes[PAGE];
} CachedPage;

/* Ranges whose pages a decoding pass keeps in memory, until their budget is used up. */
typedef struct {
    const Ranges *ranges;
    size_t next;
    int64_t *budget;
} Wish;

struct Pages {
    /* Direct access, once there is a source. */
    PageSource *source;
    void *context;
    int fd;
    CachedPage *cache[CACHE_SLOTS];

    Input *input;
    Stream *stream;
    uint64_t size; /* so far */
    uint64_t expected_size, decoded_again, next_mark;
    bool ended, cannot_unpack;
    bool scattered; /* the first pass keeps everything, in memory and then in `spill` */
    Spill *spill;
    Ranges unspilled; /* the ranges that the scratch file lacks */
    Error fault;
    Arena arena;
    VEC(uint8_t *) slabs; /* hold the kept pages, once they are many */
    size_t slab_room;
    Map kept;
    Map packed;                      /* the pages that `filter` chose; see sparse_page.h */
    const SparsePage *unpacked_from; /* the one of those that `unpacked` holds */
    Ranges zeros;
    int64_t spare_budget, miss_budget;
    PageFilter *filter;
    void *filter_context;
    int64_t filter_budget;
    PageWatcher *watcher;
    void *watcher_context;
    bool is_watched; /* during pages_load */
    Range swept;     /* what pages_sweep has left in `swept_bytes` */
    const uint8_t *swept_bytes;
    uint8_t chunk[CHUNK];
    uint8_t unpacked[PAGE];
};

static const uint8_t ZERO_PAGE[PAGE];

static size_t read_descriptor(void *pages, uint64_t offset, void *buffer, size_t size)
{
    return read_at(((Pages *)pages)->fd, offset, buffer, size);
}

static void read_directly(Pages *pages, int fd)
{
    close_descriptor_at(&pages->fd);
    pages->fd = fd;
    pages->source = read_descriptor;
    pages->context = pages;
}

Pages *pages_over_source(PageSource *source, void *context, Error *error)
{
    Pages *pages = allocated(malloc(sizeof *pages));
    if (!pages) {
        fail_memory(error);
        return NULL;
    }
    memset(pages, 0, offsetof(Pages, chunk));
    pages->source = source;
    pages->context = context;
    pages->fd = -1;
    pages->spare_budget = SPARE_BUDGET;
    pages->miss_budget = MISS_BUDGET;
    return pages;
}

Pages *pages_over_input(Input *input, Error *error)
{
    AUTO_FREE Pages *pages = pages_over_source(NULL, NULL, error);
    if (!pages || !(pages->stream = stream_open(input, error)))
        return NULL;
    pages->input = input;
    if (!input->is_pipe && !stream_is_compressed(pages->stream)) {
        read_directly(pages, fcntl(input->fd, F_DUPFD_CLOEXEC, 0));
        if (pages->fd < 0)
            attempt_fail_errno("open", "the dump");
        pages->size = input->size;
        pages->ended = true;
    }
    return TAKE(pages);
}

void pages_close(Pages *pages)
{
    if (!pages)
        return;
    close_descriptor_at(&pages->fd);
    stream_close(pages->stream);
    arena_free(&pages->arena);
    VEC_EACH (slab, &pages->slabs)
        free(*slab);
    VEC_FREE(&pages->slabs);
    map_free(&pages->kept);
    map_free(&pages->packed);
    VEC_FREE(&pages->zeros);
    VEC_FREE(&pages->unspilled);
    free(pages);
}

uint64_t pages_size(const Pages *pages)
{
    return pages->size;
}

const Error *pages_fault(const Pages *pages)
{
    return pages->fault.code ? &pages->fault : NULL;
}

/* After damage the earlier bytes are still usable, and the report has a warning. Any other error,
 * such as a failed read, fails the attempt. */
static void set_fault(Pages *pages, const Error *error)
{
    if (!pages->fault.code)
        pages->fault = *error;
    if (error->code != ERROR_DAMAGED && error->code != ERROR_CANCELLED)
        attempt_fail(error->code, "%s%s",
                     error->code == ERROR_MEMORY ? "" : "the dump: ", error->message);
}

/* Stops at the start of a chunk, which the start of a frame need not be. */
static bool approach(Pages *pages, uint64_t position)
{
    Error error;
    size_t got;
    pages->swept = (Range){0};
    bool moved = stream_approach(pages->stream, position / CHUNK * CHUNK, &error) &&
                 stream_read(pages->stream, pages->chunk, -stream_position(pages->stream) % CHUNK,
                             &got, &error);
    if (!moved)
        set_fault(pages, &error);
    return moved;
}

/* The result lasts until the next call. */
static const uint8_t *kept_page(Pages *pages, uint64_t offset)
{
    const SparsePage *packed = sparse_page_get(&pages->packed, offset / PAGE);
    if (packed && packed != pages->unpacked_from)
        sparse_page_read(pages->unpacked_from = packed, 0, pages->unpacked, PAGE);
    const uint8_t *page = packed ? pages->unpacked : map_get(&pages->kept, offset / PAGE);
    const Range *zeros = page ? NULL : VEC_FLOOR(&pages->zeros, offset);
    return zeros && offset < zeros->end ? ZERO_PAGE : page;
}

static const void *copy_page(Pages *pages, const uint8_t *page, size_t size)
{
    if (pages->kept.count < SLABS_FROM / PAGE)
        return arena_copy(&pages->arena, page, size);
    if (pages->slab_room < size) {
        uint8_t *slab = allocate_huge(HUGE_PAGE);
        if (!slab || !VEC_PUSH(&pages->slabs, slab)) {
            free(slab);
            return NULL;
        }
        pages->slab_room = HUGE_PAGE;
    }
    pages->slab_room -= size;
    return memcpy(*VEC_LAST(&pages->slabs) + pages->slab_room, page, size);
}

static void keep_packed(Pages *pages, uint64_t offset, const uint8_t *page)
{
    uint8_t lines[PAGE];
    SparsePage packed;
    size_t size = sparse_page_pack(page, lines, &packed.present);
    packed.lines = copy_page(pages, lines, size);
    if (!packed.lines || !sparse_page_put(&pages->packed, offset / PAGE, packed, &pages->arena))
        fail_memory(&pages->fault);
    pages->filter_budget -= (int64_t)size;
}

static void keep_zeros(Pages *pages, uint64_t offset, size_t size)
{
    if (pages->zeros.count && VEC_LAST(&pages->zeros)->end == offset)
        VEC_LAST(&pages->zeros)->end += size;
    else if (!pages->zeros.count || VEC_LAST(&pages->zeros)->end < offset)
        VEC_ADD(&pages->zeros, (Range){offset, offset + size});
    else
        for (size_t at = 0; at < size; at += PAGE)
            map_add(&pages->kept, (offset + at) / PAGE, ZERO_PAGE);
}

static int64_t *budget_for(Wish *wishes, size_t count, uint64_t offset)
{
    for (Wish *wish = wishes; wish < wishes + count; wish++) {
        const Ranges *ranges = wish->ranges;
        while (wish->next < ranges->count && ranges->items[wish->next].end <= offset)
            wish->next++;
        bool wished = wish->next < ranges->count && ranges->items[wish->next].start < offset + PAGE;
        if (wished && *wish->budget > 0)
            return wish->budget;
    }
    return NULL;
}

/* Reads the next chunk, and notes where and why the stream ends. A short one is padded. */
static Borrowed next_chunk(Pages *pages)
{
    uint64_t offset = stream_position(pages->stream);
    Error error = {0};
    Borrowed chunk = {pages->chunk};
    pages->swept = (Range){0};
    if (!(progress_tick(pages->input->progress, "Reading the dump", offset, pages->expected_size)
              ? stream_borrow(pages->stream, pages->chunk, CHUNK, &chunk, &error)
              : fail_cancelled(&error)))
        set_fault(pages, &error);
    if (!pages->ended) {
        pages->size = max_u64(pages->size, offset + chunk.size);
        pages->ended = chunk.size < CHUNK;
    }
    memset(pages->chunk + chunk.size, 0, CHUNK - chunk.size);
    return chunk;
}

static bool is_hole(Borrowed chunk)
{
    return chunk.are_zeros || all_zero(chunk.bytes, chunk.size);
}

/* If the disk is full, dropped pages are decoded again, as for any other dump. */
static void end_spill(Pages *pages)
{
    int fd = spill_finish(TAKE(pages->spill), pages->size, &(Error){0});
    if (fd >= 0)
        read_directly(pages, fd);
}

static bool leave_unspilled(Pages *pages, uint64_t start, uint64_t end)
{
    if (!pages->unspilled.count || VEC_LAST(&pages->unspilled)->end != start)
        return VEC_PUSH(&pages->unspilled, (Range){start, end});
    VEC_LAST(&pages->unspilled)->end = end;
    return true;
}

/* A chunk with almost no pointers, such as an image buffer, is not worth writing to disk: following
 * Python's objects seldom leads there. */
static bool is_bulk_data(const uint8_t *chunk)
{
    unsigned pointers = 0;
    for (const uint8_t *page = chunk; page < chunk + CHUNK && pointers < POINTERS_LEAST;
         page += PAGE) {
        for (size_t at = 0; at < PAGE; at += 8) {
            uint64_t word;
            memcpy(&word, page + at, sizeof word);
            pointers += word - POINTER_MIN < POINTER_END;
        }
    }
    return pointers < POINTERS_LEAST;
}

static void spill_chunk(Pages *pages, Borrowed chunk, uint64_t start)
{
    if (is_hole(chunk) ||
        (is_bulk_data(chunk.bytes) && leave_unspilled(pages, start, start + chunk.size)))
        return;
    if (!spill_add(pages->spill, start, chunk.bytes, chunk.size))
        end_spill(pages);
}

static void spill_if_full(Pages *pages, uint64_t start)
{
    if (pages->scattered && pages->spare_budget < CHUNK) {
        pages->scattered = false;
        pages->spill = leave_unspilled(pages, 0, start) ? spill_open(&(Error){0}) : NULL;
    }
}

/* While chunks go to the scratch file, only the first wish is also kept in memory, in case the disk
 * fills up. */
static void decode_until(Pages *pages, uint64_t end, Wish *wishes, size_t wish_count)
{
    for (size_t got = CHUNK; got == CHUNK && stream_position(pages->stream) < end;) {
        uint64_t start = stream_position(pages->stream);
        bool first_visit = start >= pages->size;
        bool drops_pages = pages->spare_budget < CHUNK; /* until then, no mark is needed */
        if (first_visit && drops_pages && pages->next_mark && start >= pages->next_mark) {
            stream_mark(pages->stream);
            pages->next_mark = start + max_u64(pages->expected_size / MARKS, MARK_SPACING_MIN);
        }
        spill_if_full(pages, start);
        Borrowed borrowed = next_chunk(pages);
        const uint8_t *chunk = borrowed.bytes;
        got = borrowed.size;
        if (!first_visit)
            pages->decoded_again += got;
        else if (pages->is_watched)
            pages->watcher(pages->watcher_context, start, chunk, got);
        for (size_t at = 0; at < got; at += PAGE) {
            int64_t *budget = budget_for(wishes, pages->spill ? 1 : wish_count, start + at);
            /* It sees wished pages too, since they may be what it learns from. */
            bool is_chosen = pages->filter && pages->filter_budget > 0 && !borrowed.are_zeros &&
                             pages->filter(pages->filter_context, start + at, chunk + at);
            if (!budget && is_chosen && !pages->spill) {
                keep_packed(pages, start + at, chunk + at);
                continue;
            }
            if (!budget && first_visit && pages->spare_budget > 0)
                budget = &pages->spare_budget;
            if (!budget || (!first_visit && kept_page(pages, start + at)))
                continue;
            if (borrowed.are_zeros || all_zero(chunk + at, PAGE)) {
                keep_zeros(pages, start + at, PAGE);
                continue;
            }
            const void *copy = copy_page(pages, chunk + at, PAGE);
            if (!copy || !map_put(&pages->kept, (start + at) / PAGE, copy))
                fail_memory(&pages->fault);
            *budget -= PAGE;
        }
        if (pages->spill)
            spill_chunk(pages, borrowed, start);
    }
}

void pages_expect_scattered_reads(Pages *pages)
{
    if (pages->ended || pages->spare_budget <= 0 || pages->watcher)
        return;
    pages->scattered = true;
    /* A dump that is large even when compressed will need the scratch file, so start it at once. */
    pages->spare_budget = pages->input->size < SCATTERED_BUDGET / 2 ? SCATTERED_BUDGET : 0;
}

void pages_keep_if(Pages *pages, PageFilter *filter, void *context)
{
    pages->filter = filter;
    pages->filter_context = context;
    pages->filter_budget = NEEDED_BUDGET;
}

void pages_watch(Pages *pages, PageWatcher *watcher, void *context)
{
    pages->watcher = watcher;
    pages->watcher_context = context;
}

/* Reading the headers has decoded a little of what follows them. */
static void start_watching(Pages *pages)
{
    pages->is_watched = true;
    for (uint64_t offset = 0; offset < pages->size; offset += PAGE) {
        const uint8_t *page = kept_page(pages, offset);
        if (page)
            pages->watcher(pages->watcher_context, offset, page, PAGE);
    }
    /* A watcher needs no pages kept on the off chance, unless they are all there is. */
    if (pages->expected_size > SPARE_BUDGET)
        pages->spare_budget = 0;
}

void pages_load(Pages *pages, uint64_t size, const Ranges *needed, const Ranges *likely)
{
    pages->expected_size = size;
    if (pages->ended || !approach(pages, pages->size))
        return;
    pages->next_mark = max_u64(size / MARKS, MARK_SPACING_MIN);
    if (pages->watcher)
        start_watching(pages);
    int64_t needed_budget = NEEDED_BUDGET, likely_budget = LIKELY_BUDGET;
    Wish wishes[] = {{needed, 0, &needed_budget}, {likely, 0, &likely_budget}};
    /* Read past the expected end to reach the checksum, but not far: trailing data may be
     * endless. */
    decode_until(pages, size + MARK_SPACING_MIN, wishes, COUNT_OF(wishes));
    pages->ended = true;
    pages->scattered = pages->is_watched = false;
    if (pages->spill)
        end_spill(pages);
}

static bool unpack(Pages *pages, uint64_t end, Error *error)
{
    pages->swept = (Range){0};
    Spill *spill = stream_approach(pages->stream, 0, error) ? spill_open(error) : NULL;
    if (!spill)
        return false;
    uint64_t offset = 0;
    for (size_t got = CHUNK; got == CHUNK && offset < end; offset += got) {
        Borrowed chunk = next_chunk(pages);
        got = chunk.size;
        if (!is_hole(chunk) && !spill_add(spill, offset, chunk.bytes, got))
            break;
    }
    AUTO_CLOSE int fd = spill_finish(spill, offset, error);
    if (fd < 0)
        return false;
    if (pages->fault.code && pages->fault.code != ERROR_DAMAGED) {
        *error = pages->fault;
        return false;
    }
    read_directly(pages, take_descriptor(&fd));
    pages->unspilled.count = 0;
    return true;
}

int pages_unpack(Pages *pages, uint64_t limit, Error *error)
{
    if ((!pages->source || pages->unspilled.count) &&
        !unpack(pages, pages->ended ? pages->size : limit, error))
        return -1;
    int fd = fcntl(pages->fd, F_DUPFD_CLOEXEC, 0);
    if (fd < 0)
        fail_scratch_write(error);
    return fd;
}

static void fetch_missing(Pages *pages, uint64_t offset)
{
    Error error = {0};
    bool costly = pages->decoded_again > pages->size || pages->miss_budget <= 0;
    if (pages->ended && costly && !pages->cannot_unpack) {
        if (unpack(pages, pages->size, &error))
            return;
        pages->cannot_unpack = true;
        pages->miss_budget = NEEDED_BUDGET;
    }
    if (pages->cannot_unpack && pages->decoded_again / PASSES_MAX > pages->size) {
        error_set(&pages->fault, ERROR_SYSTEM,
                  "there is no room to unpack it; set TMPDIR to a folder with free space");
        set_fault(pages, &pages->fault);
        return;
    }
    uint64_t radius = offset < pages->size ? MISS_RADIUS : 0;
    Range near = {(offset - min_u64(offset, radius)) / CHUNK * CHUNK, offset + radius + 1};
    near.end += -near.end % CHUNK;
    int64_t budget = (int64_t)(near.end - near.start);
    Wish wish = {&(Ranges){&near, 1, 1}, 0, &budget};
    if (approach(pages, near.start))
        decode_until(pages, pages->ended ? min_u64(near.end, pages->size) : near.end, &wish, 1);
    if (radius)
        pages->miss_budget -= (int64_t)(near.end - near.start) - budget;
}

static const uint8_t *cached_page(Pages *pages, uint64_t number, size_t *size)
{
    CachedPage **slot = &pages->cache[hash_word(0, number) % CACHE_SLOTS];
    if (!*slot && !(*slot = arena_alloc(&pages->arena, sizeof **slot)))
        return NULL;
    CachedPage *page = *slot;
    if (!page->size || page->number != number) {
        page->number = number;
        page->size = pages->source(pages->context, number * PAGE, page->bytes, PAGE);
    }
    *size = page->size;
    return page->bytes;
}

static bool in_source(const Pages *pages, uint64_t offset)
{
    const Range *gap = VEC_FLOOR(&pages->unspilled, offset);
    return pages->source && !(gap && offset < gap->end);
}

/* `*size` is how much of the page there is. */
static const uint8_t *find_page(Pages *pages, uint64_t offset, size_t *size)
{
    if (pages->ended && offset >= pages->size)
        return NULL;
    const uint8_t *page = kept_page(pages, offset);
    if (!page && !in_source(pages, offset)) {
        fetch_missing(pages, offset);
        page = kept_page(pages, offset);
    }
    if (!page)
        return in_source(pages, offset) ? cached_page(pages, offset / PAGE, size) : NULL;
    *size = min_u64(PAGE, pages->size - offset / PAGE * PAGE);
    return page;
}

void pages_prefetch(const Pages *pages, uint64_t offset)
{
    const SparsePage *packed = sparse_page_get(&pages->packed, offset / PAGE);
    if (packed)
        sparse_page_prefetch(packed, offset % PAGE);
}

size_t pages_read(Pages *pages, uint64_t offset, void *buffer, size_t size)
{
    /* A few words of a goroutine's page are not worth unpacking it. */
    const SparsePage *packed = sparse_page_get(&pages->packed, offset / PAGE);
    if (packed && size <= PAGE - offset % PAGE && offset + size <= pages->size) {
        sparse_page_read(packed, offset % PAGE, buffer, size);
        return size;
    }
    size_t done = 0;
    while (done < size) {
        size_t skip = (offset + done) % PAGE, available = 0;
        const uint8_t *page = find_page(pages, offset + done, &available);
        if (!page || skip >= available)
            break;
        size_t piece = min_u64(available - skip, size - done);
        memcpy((char *)buffer + done, page + skip, piece);
        done += piece;
    }
    return done;
}

static bool sweep_to(Pages *pages, uint64_t offset)
{
    if (offset >= pages->swept.start && offset < pages->swept.end)
        return true;
    if (!approach(pages, offset))
        return false;
    for (size_t got = CHUNK; got == CHUNK && stream_position(pages->stream) <= offset;) {
        uint64_t start = stream_position(pages->stream);
        Borrowed chunk = next_chunk(pages);
        pages->decoded_again += got = chunk.size;
        pages->swept_bytes = chunk.bytes;
        pages->swept = (Range){start, start + got};
    }
    return offset >= pages->swept.start && offset < pages->swept.end;
}

size_t pages_sweep(Pages *pages, uint64_t offset, void *buffer, size_t size)
{
    bool is_direct = pages->source && !pages->unspilled.count;
    size_t done = is_direct ? pages->source(pages->context, offset, buffer, size) : 0;
    /* Past a few passes, it is time to unpack the stream, as pages_read will. */
    while (!is_direct && done < size && offset + done < pages->size &&
           pages->decoded_again / (PASSES_MAX / 2) <= pages->size) {
        uint64_t at = offset + done;
        size_t piece = min_u64(min_u64(PAGE - at % PAGE, size - done), pages->size - at);
        if (kept_page(pages, at) || in_source(pages, at)) {
            if (pages_read(pages, at, (char *)buffer + done, piece) < piece)
                break;
        } else if (sweep_to(pages, at)) {
            piece = min_u64(piece, pages->swept.end - at);
            memcpy((char *)buffer + done, pages->swept_bytes + (at - pages->swept.start), piece);
        } else {
            return done;
        }
        done += piece;
    }
    return done + pages_read(pages, offset + done, (char *)buffer + done, size - done);
}
