#include "heap/scan.h"

#include "base/map.h"
#include "heap/free_lists.h"
#include "io/files.h"

enum { PIECE = 64 << 10, CARRIED = 16, BREAKS_MAX = 100, VTABLE_SLOTS = 1024 };
#define HOT static inline __attribute__((always_inline))

typedef enum {
    OUTSIDE,
    IN_CHAIN,  /* `next` is the next block */
    IN_MAPPED, /* `next` is the end of the block */
    LOST,      /* in a region, after damage */
} Mode;

typedef struct Scanner {
    Scan *scan;
    Dump *dump;
    const Regions *known; /* NULL while it has to guess */
    size_t next_known;
    Regions guessed; /* with the top chunks that it found */
    bool has_guessed_main, has_failed;

    Mode mode;
    Region region;
    Trail trail;
    uint64_t at;         /* all before this address is done */
    uint64_t next;       /* see Mode */
    uint64_t block;      /* the granule of the latest block, or 0 */
    uint64_t run_start;  /* likewise, of the first block of its run */
    uint64_t stored_end; /* of the segments that follow the present one without a gap */
    uint64_t mapped_size;
    Map vtable_numbers; /* from 1 */
    uint16_t recent_vtables[VTABLE_SLOTS];

    const Area *area;
    uint64_t filled; /* how much of it has come */
    /* The end of the last piece comes first, since a header may lie there and its block here. */
    uint8_t bytes[CARRIED + PIECE];
    uint64_t piece_start;
} Scanner;

static const uint8_t *bytes_at(const Scanner *scanner, uint64_t address)
{
    return scanner->bytes + (CARRIED + address - scanner->piece_start);
}

static uint64_t granule_at(const Scanner *scanner, uint64_t address)
{
    return granule_in(&scanner->scan->outline, scanner->area, address);
}

HOT void add_if_pointer(Outline *outline, uint64_t index, uint64_t value)
{
    if (value - outline->used.start >= outline->used.end - outline->used.start)
        return;
    const Area *area = area_at(outline, value);
    if (area->may_hold_blocks)
        outline_add_pointer(outline, index, granule_in(outline, area, value));
}

HOT void scan_words(Scanner *scanner, uint64_t end, size_t word)
{
    Outline *outline = &scanner->scan->outline;
    uint64_t low = outline->used.start, span = outline->used.end - low, at = scanner->at;
    uint64_t shift = scanner->area->position - scanner->area->start;
    for (const uint8_t *bytes = bytes_at(scanner, at); at < end; at += word, bytes += word) {
        uint64_t value = word_in(bytes, word);
        if (value - low < span)
            add_if_pointer(outline, (at + shift) / word, value);
    }
    scanner->at = at;
}

static void add_vtable(Scanner *scanner, uint64_t block, uint64_t vtable)
{
    Outline *outline = &scanner->scan->outline;
    uint16_t *number = &scanner->recent_vtables[vtable / 8 % VTABLE_SLOTS];
    if (!*number || outline->vtables.items[*number - 1] != vtable) {
        *number = (uint16_t)(uintptr_t)map_get(&scanner->vtable_numbers, vtable);
        if (!*number && outline->vtables.count < UINT16_MAX &&
            VEC_PUSH(&outline->vtables, vtable)) {
            *number = (uint16_t)outline->vtables.count;
            map_add(&scanner->vtable_numbers, vtable, (void *)(uintptr_t)*number);
        }
    }
    if (*number && VEC_PUSH(&outline->block_vtables, (uint16_t)(*number - 1)))
        line_of(outline, block)->has_vtable |= bit_of(block);
    else
        scanner->scan->lacks_vtables = true;
}

/* Ends the latest block, if there is one, at a granule. */
HOT void mark_boundary(Scanner *scanner, uint64_t granule)
{
    Outline *outline = &scanner->scan->outline;
    if (scanner->block) {
        for (uint64_t group = scanner->block / GROUP_GRANULES + 1; group * GROUP_GRANULES < granule;
             group++)
            outline->owners[group] = scanner->block;
    }
    line_of(outline, granule)->starts |= bit_of(granule);
}

HOT void start_block(Scanner *scanner, uint64_t address, uint64_t first_word, size_t word)
{
    Outline *outline = &scanner->scan->outline;
    uint64_t block = granule_at(scanner, address);
    mark_boundary(scanner, block);
    scanner->run_start = scanner->block ? scanner->run_start : block;
    scanner->block = block;
    scanner->at = address;
    if (first_word - outline->used.start < outline->used.end - outline->used.start &&
        first_word % word == 0 && area_at(outline, first_word)->may_hold_vtables)
        add_vtable(scanner, block, first_word);
}

static void end_run(Scanner *scanner, uint64_t address)
{
    uint64_t end = granule_at(scanner, address);
    if (!scanner->block)
        return;
    mark_boundary(scanner, end);
    line_of(&scanner->scan->outline, end)->free |= bit_of(end);
    VEC_ADD(&scanner->scan->runs,
            (Run){scanner->run_start, end, scanner->mode == IN_MAPPED ? scanner->mapped_size : 0});
    scanner->block = 0;
}

/* A mangled link is kept in the place of the size word, which is never a pointer. A null one points
 * to its own header, where no real one does. */
HOT void add_if_link(Scanner *scanner, uint64_t address, uint64_t first_word, size_t word)
{
    uint64_t link = mangle_link(address, first_word);
    if (link % (2 * word) == 0)
        add_if_pointer(&scanner->scan->outline, 2 * scanner->block - 1, link ?: address - 2 * word);
}

uint64_t scan_first_word(const Scan *scan, uint64_t block, uint64_t address)
{
    const Outline *outline = &scan->outline;
    for (uint64_t word = 2 * block - 1; word <= 2 * block; word++) {
        if (!(outline->lines[word / LINE_WORDS].pointers >> word % LINE_WORDS & 1))
            continue;
        const uint16_t *targets = outline_targets_from(outline, word);
        uint64_t target = outline_next_target(outline, word, &targets);
        if (word == 2 * block)
            return outline_address(outline, target);
        return mangle_link(address, target == block - 1 ? 0 : outline_address(outline, target));
    }
    return 0;
}

static void add_break(Scanner *scanner, Damage damage)
{
    Scan *scan = scanner->scan;
    if (scan->breaks.count == BREAKS_MAX)
        scan->more_breaks++;
    else
        VEC_ADD(&scan->breaks, (Break){scanner->trail, damage});
}

static void end_chain(Scanner *scanner, ChunkShape shape)
{
    const Chunk *chunk = &scanner->trail.chunk;
    const Region *region = &scanner->region;
    end_run(scanner, scanner->next);
    if (shape == CHUNK_IMPOSSIBLE)
        add_break(scanner, DAMAGE_HEADER);
    if (shape != CHUNK_LAST && chunk->address != region->top) {
        scanner->mode = LOST;
        scanner->at = scanner->next;
        return;
    }
    if (!scanner->known)
        VEC_LAST(&scanner->guessed)->top = chunk->address;
    scanner->scan->unused += region->end - chunk->address;
    scanner->mode = OUTSIDE;
    scanner->at = region->end;
}

HOT void follow_chain(Scanner *scanner, uint64_t end, size_t word)
{
    Outline *outline = &scanner->scan->outline;
    Trail *trail = &scanner->trail;
    for (;;) {
        scan_words(scanner, min_u64(scanner->next - word, end), word);
        if (scanner->next >= end) {
            scanner->at = max_u64(scanner->at, end);
            return;
        }
        trail_advance(trail);
        uint64_t address = scanner->next - 2 * word;
        trail->chunk = (Chunk){address, header_in(bytes_at(scanner, address), word)};
        ChunkShape shape = chunk_shape(&scanner->region, &trail->chunk, &trail->previous);
        if (shape != CHUNK_IMPOSSIBLE && follows_free_chunk(&trail->chunk)) {
            line_of(outline, scanner->block)->free |= bit_of(scanner->block);
            if (has_bad_bin_links(scanner->dump, &trail->previous))
                add_break(scanner, DAMAGE_LINK);
        }
        if (shape != CHUNK_SOUND) {
            end_chain(scanner, shape);
            return;
        }
        start_block(scanner, scanner->next, trail->chunk.header.first, word);
        add_if_link(scanner, scanner->next, trail->chunk.header.first, word);
        scanner->next += chunk_size(&trail->chunk);
    }
}

static void start_chain(Scanner *scanner, uint64_t chunk)
{
    scanner->mode = IN_CHAIN;
    scanner->trail = (Trail){0};
    scanner->at = scanner->next = chunk + 2 * (uint64_t)scanner->region.word;
}

/* The brk heap of a dynamically linked program starts a segment, and comes before other heaps. */
static bool guess_main_region(Scanner *scanner, const Window *page, Region *region)
{
    size_t word = scanner->dump->arch->word;
    if (scanner->has_guessed_main || page->address != scanner->area->start ||
        scanner->area->may_hold_vtables)
        return false;
    *region = (Region){page->address,       page->address + 16 - 2 * word,
                       scanner->stored_end, .word = (uint8_t)word,
                       .alignment = 16,     .is_main = true};
    Chunk first;
    return scanner->has_guessed_main = chunk_in(page, region->start, word, &first) &&
                                       !first.header.previous_size &&
                                       chunk_shape(region, &first, &(Chunk){0}) == CHUNK_SOUND;
}

/* The next known region that is whole in the outline, or NULL. */
static const Region *next_known(Scanner *scanner)
{
    const Regions *known = scanner->known;
    for (; known && scanner->next_known < known->count; scanner->next_known++) {
        const Region *region = &known->items[scanner->next_known];
        if (region->base > scanner->at ||
            (region->base == scanner->at && region->end <= scanner->stored_end))
            return region;
        scanner->scan->unwalked += region->end - region->start;
    }
    return NULL;
}

static bool enter_region(Scanner *scanner, const Window *page, const Region *known)
{
    Region *region = &scanner->region;
    if (known && known->base == scanner->at) {
        *region = *known;
        scanner->next_known++;
    } else if (scanner->known || page->size < DUMP_PAGE ||
               !(arena_heap_at(page, scanner->dump->arch, region) ||
                 guess_main_region(scanner, page, region)) ||
               region->end > scanner->stored_end || !VEC_PUSH(&scanner->guessed, *region)) {
        return false;
    }
    outline_expect_dense(&scanner->scan->outline, (Range){granule_at(scanner, region->base),
                                                          granule_at(scanner, region->end)});
    start_chain(scanner, region->start);
    return true;
}

/* Does the rest of a page, or less. */
static void scan_outside(Scanner *scanner, size_t word)
{
    const Region *known = next_known(scanner);
    uint64_t at = scanner->at,
             limit = min_u64(known ? known->base : UINT64_MAX, scanner->stored_end);
    Window page = {at, bytes_at(scanner, at), DUMP_PAGE - at % DUMP_PAGE};
    bool is_writable = scanner->area->may_hold_blocks;
    if ((is_writable || known) && enter_region(scanner, &page, known))
        return;
    Range block =
        is_writable && page.size == DUMP_PAGE ? mapped_block_at(&page, word, limit) : (Range){0};
    if (block.end) {
        scanner->mode = IN_MAPPED;
        scanner->next = mapping_end(block);
        scanner->mapped_size = block.end - block.start;
        start_block(scanner, block.start, word_in(bytes_at(scanner, block.start), word), word);
    } else if (limit >= at + page.size && all_zero(page.bytes, page.size)) {
        scanner->at += page.size;
    } else {
        scan_words(scanner, min_u64(at + page.size, limit), word);
    }
}

static void seek_chain(Scanner *scanner, uint64_t end, size_t word)
{
    uint64_t from = scanner->at;
    end = min_u64(end, scanner->region.end);
    uint64_t chunk =
        find_chain(&scanner->region, &(Window){from, bytes_at(scanner, from), end - from}, from);
    scan_words(scanner, chunk ? chunk + word : end, word);
    scanner->scan->unwalked += (chunk ?: end) - from;
    if (chunk)
        start_chain(scanner, chunk);
    else if (end == scanner->region.end)
        scanner->mode = OUTSIDE;
}

static void scan_piece(Scanner *scanner, size_t size)
{
    Outline *outline = &scanner->scan->outline;
    size_t word = scanner->dump->arch->word;
    uint64_t end = scanner->piece_start + size;
    if ((scanner->has_failed |= !outline_reserve(outline, size / word + 2)))
        return;
    scanner->at = max_u64(scanner->at, scanner->piece_start);
    while (scanner->at < end || (scanner->mode == IN_CHAIN && scanner->next < end)) {
        if (scanner->mode == OUTSIDE) {
            scan_outside(scanner, word);
        } else if (scanner->mode == LOST) {
            seek_chain(scanner, end, word);
        } else if (scanner->mode == IN_CHAIN) {
            word == 8 ? follow_chain(scanner, end, 8) : follow_chain(scanner, end, 4);
        } else {
            uint64_t stop = min_u64(scanner->next, end);
            word == 8 ? scan_words(scanner, stop, 8) : scan_words(scanner, stop, 4);
            if (stop == scanner->next) {
                end_run(scanner, stop);
                scanner->mode = OUTSIDE;
            }
        }
    }
    memmove(scanner->bytes, scanner->bytes + size, CARRIED);
}

/* Moves on to the next area that is outlined; `area` becomes NULL after the last. */
static void enter_area(Scanner *scanner, const Area *area)
{
    const Area *last = VEC_LAST(&scanner->scan->outline.areas);
    while (area < last && !area->segment)
        area++;
    scanner->area = area < last ? area : NULL;
    scanner->filled = 0;
    if (area->start < scanner->stored_end)
        return;
    while (area->segment)
        area++;
    scanner->stored_end = area->start;
}

/* How many bytes the present piece lacks, and where they go. */
static size_t piece_room(Scanner *scanner, uint8_t **place)
{
    size_t held = scanner->filled % PIECE;
    *place = scanner->bytes + CARRIED + held;
    return min_u64(PIECE - held, scanner->area->size - scanner->filled);
}

static void piece_grew(Scanner *scanner, size_t size)
{
    uint64_t start = scanner->filled - scanner->filled % PIECE;
    scanner->filled += size;
    if (scanner->filled % PIECE && scanner->filled < scanner->area->size)
        return;
    scanner->piece_start = scanner->area->start + start;
    scan_piece(scanner, scanner->filled - start);
    if (scanner->filled == scanner->area->size)
        enter_area(scanner, scanner->area + 1);
}

static bool start_scanner(Scan *scan, Dump *dump, uint64_t file_size)
{
    scan->scanner = scan->scanner ?: allocated(calloc(1, sizeof *scan->scanner));
    if (!scan->scanner || !outline_init(&scan->outline, dump, file_size))
        return false;
    scan->scanner->scan = scan;
    scan->scanner->dump = dump;
    enter_area(scan->scanner, scan->outline.areas.items);
    return true;
}

static void take_decoded(void *context, uint64_t offset, const uint8_t *bytes, size_t size)
{
    Scan *scan = context;
    Scanner *scanner = scan->scanner;
    Dump *dump = scanner->dump;
    if (!scanner->scan && !scanner->has_failed)
        scanner->has_failed =
            !dump->arch || !dump->segments.count || !start_scanner(scan, dump, dump->expected_size);
    while (scanner->area && !scanner->has_failed) {
        uint64_t wanted = scanner->area->segment->offset + scanner->filled;
        if ((scanner->has_failed = wanted < offset) || wanted >= offset + size)
            break;
        uint8_t *place;
        size_t taken = min_u64(piece_room(scanner, &place), offset + size - wanted);
        memcpy(place, bytes + (wanted - offset), taken);
        piece_grew(scanner, taken);
    }
}

void scan_while_loading(Scan *scan, Dump *dump)
{
    if (!(scan->scanner = allocated(calloc(1, sizeof *scan->scanner))))
        return;
    scan->scanner->dump = dump;
    pages_watch(dump->pages, take_decoded, scan);
}

static bool guessed_right(const Scanner *scanner, const Regions *regions)
{
    if (!scanner || !scanner->scan || scanner->area || scanner->has_failed ||
        scanner->guessed.count != regions->count)
        return false;
    for (size_t i = 0; i < regions->count; i++) {
        const Region *guess = &scanner->guessed.items[i], *real = &regions->items[i];
        if (guess->start != real->start || guess->end != real->end ||
            guess->alignment != real->alignment || (real->top && guess->top != real->top))
            return false;
    }
    return true;
}

bool scan_finish(Scan *scan, const GlibcHeap *heap, Error *error)
{
    Dump *dump = heap->process->dump;
    if (guessed_right(scan->scanner, &heap->regions))
        return true;
    scan_free(scan);
    if (!start_scanner(scan, dump, dump->expected_size ? pages_size(dump->pages) : UINT64_MAX / 2))
        return fail_memory(error);
    Scanner *scanner = scan->scanner;
    scanner->known = &heap->regions;
    while (scanner->area && !scanner->has_failed) {
        const Area *area = scanner->area;
        if (!progress_tick(heap->process->progress, "Reading the heap",
                           area->position + scanner->filled,
                           scan->outline.granules << scan->outline.granule_shift))
            return fail_cancelled(error);
        uint8_t *place;
        size_t size = piece_room(scanner, &place);
        size_t got = dump_sweep(dump, area->start + scanner->filled, place, size);
        memset(place + got, 0, size - got);
        scan->outline.lacks_memory |= got < size && area->may_hold_blocks;
        piece_grew(scanner, size);
    }
    scanner->at = UINT64_MAX;
    next_known(scanner);
    return !scanner->has_failed || fail_memory(error);
}

void scan_free(Scan *scan)
{
    if (scan->scanner) {
        VEC_FREE(&scan->scanner->guessed);
        map_free(&scan->scanner->vtable_numbers);
    }
    free(scan->scanner);
    outline_free(&scan->outline);
    VEC_FREE(&scan->runs);
    VEC_FREE(&scan->breaks);
    *scan = (Scan){0};
}
