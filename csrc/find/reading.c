#include "find/reading.h"

#include "find/failures.h"

typedef struct {
    Binary *binary;
    Progress *progress;
    Pieces *pieces;
    const Ranges *ranges;
} Fetch;

static void run_fetch(void *context)
{
    const Fetch *fetch = context;
    Pieces *pieces = fetch->pieces;
    Downloads *downloads = fetch->binary->session->downloads;
    if (!downloads) {
        pieces_fail(pieces, pieces->path, LACKS_SERVER, false);
        return;
    }
    const DownloadResult *result = download_ranges(downloads, &pieces->id, fetch->ranges,
                                                   fetch->binary->name, fetch->progress);
    if (result->failure || (!result->path && (fetch->progress->cancelled || attempt_failed())))
        pieces_fail(pieces, result->failure, NULL, true);
    else if (!result->path) /* no server has them any longer, but one may have the whole file */
        pieces_note_damage(pieces);
}

static void fetch_ranges(void *context, Pieces *pieces, const Ranges *ranges)
{
    Fetch fetch = *(Fetch *)context;
    fetch.pieces = pieces;
    fetch.ranges = ranges;
    /* Leave the caller's guard: a download calls the progress callback, which may run Python. */
    attempt_assist(attempt_current(), run_fetch, &fetch);
}

static Pieces *copy_of(const ElfFile *file)
{
    return file && file->pieces && file->pieces->is_copy ? file->pieces : NULL;
}

bool binary_may_download(const Binary *binary)
{
    return copy_of(binary->debug) || copy_of(binary->shared);
}

static void set_fetch(Binary *binary, Fetch *fetch)
{
    Pieces *copies[] = {copy_of(binary->debug), copy_of(binary->shared)};
    for (size_t i = 0; i < COUNT_OF(copies); i++) {
        if (copies[i]) {
            copies[i]->fetch = fetch ? fetch_ranges : NULL;
            copies[i]->fetch_context = fetch;
        }
    }
}

bool binary_read(Binary *binary, void (*work)(void *context), void *context, Progress *progress)
{
    Fetch fetch = {binary, progress};
    set_fetch(binary, &fetch);
    binary_guard(binary, work, context);
    set_fetch(binary, NULL);
    return !binary_lacks_piece(binary);
}

typedef struct {
    Binary *binary;
    const Addresses *expected;
} Opening;

static void open_index(void *context)
{
    enum { REACHES_MOST_UNITS = 2000 };
    const Opening *opening = context;
    Binary *binary = opening->binary;
    dwarf_index_open(binary->debug, binary->shared,
                     opening->expected->count < REACHES_MOST_UNITS ? opening->expected : NULL,
                     &binary->dwarf);
}

void binary_open_dwarf(Binary *binary, const Addresses *expected, Progress *progress)
{
    if (binary_has_dwarf(binary) && !binary->dwarf_opened && !binary_lacks_piece(binary)) {
        binary->dwarf_opened = true;
        binary_read(binary, open_index, &(Opening){binary, expected}, progress);
    }
}
