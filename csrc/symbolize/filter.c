#include "symbolize/filter.h"

#include <errno.h>

#include "base/bom.h"
#include "io/output.h"
#include "log/scanner.h"
#include "symbolize/annotation.h"
#include "symbolize/candidates.h"
#include "symbolize/source.h"

enum {
    PATIENCE_MS = 300, /* for the rest of a trace or of a line */
    HELD_MAX = SCANNER_KEPT_MAX / 2,
    ADDRESS_BATCH = 4 << 20,
};

/* Text that is waiting to go in at a position of the log. */
typedef struct {
    uint64_t position;
    char *text;
} Insertion;

typedef struct {
    Placer *placer;
    Source source;
    Scanner *scanner;
    int output;
    uint64_t written;
    VEC(Insertion) insertions;
    size_t unknown;
    /* A log may go on for days, so the traces between two writes have an attempt of their own. */
    Attempt attempt;
    bool is_attempting;
    Error error; /* from where it cannot be returned */
} Filter;

/* If a file has changed under the attempt, its frames go without names. */
static bool finish_attempt(Filter *filter, Error *error)
{
    bool was_attempting = filter->is_attempting;
    filter->is_attempting = false;
    Error failure;
    if (!was_attempting || attempt_end(&filter->attempt, &failure))
        return true;
    if (failure.code != ERROR_CHANGED)
        return FAIL(error, failure.code, "%s", failure.message);
    VEC_EACH (insertion, &filter->insertions)
        free(insertion->text);
    filter->insertions.count = 0;
    filter->unknown++;
    placer_note(filter->placer, "Some frames have no names: %s.", failure.message);
    return true;
}

static void free_filter(Filter *filter)
{
    source_close(&filter->source);
    scanner_destroy(filter->scanner);
    VEC_EACH (insertion, &filter->insertions)
        free(insertion->text);
    VEC_FREE(&filter->insertions);
}

static bool write_all(void *context, const char *bytes, size_t size, Error *error)
{
    Filter *filter = context;
    if (attempt_failed()) /* which will then say why */
        return fail_cancelled(error);
    if (write_fully(filter->output, bytes, size, filter->placer->progress))
        return true;
    if (errno == EINTR)
        return fail_cancelled(error);
    return FAIL(error, errno == EPIPE ? ERROR_UNREAD : ERROR_SYSTEM,
                "cannot write the result: %s; name another place with -o", strerror(errno));
}

static void note_lack(Filter *filter, const LogFrame *frame, const Binary *binary,
                      const Location *location)
{
    const char *path = frame->module ?: frame->library ?: binary && binary->code ? binary->code->path : NULL;
    filter->unknown += !attempt_failed() && tell_of_failure(filter->placer, binary);
    /* Nobody expects lines for libc, or for a logging library whose frames have names. */
    if (frame->aside ||
        (path && (is_system_library(path) || (frame->name && is_library_name(path)))))
        return;
    filter->unknown += !is_known(location) && !frame->name;
    if (binary && !(binary->debug && binary->debug->has_dwarf)) {
        AUTO_FREE Text lack = {0};
        describe_lack(binary, &lack);
        placer_note(filter->placer, "%s", text_string(&lack));
    }
}

static bool adds_something(const Location *location, const LogFrame *frame)
{
    return is_known(location) &&
           (location->frames[0].file || !same_text(location->frames[0].function, frame->name));
}

static bool is_waiting(const Filter *filter, const LogFrame *frame)
{
    return frame->text.end && frame->text.end >= filter->written;
}

/* An open trace can come here more than once, and its earlier frames then help with the rest. */
static bool annotate_trace(Filter *filter, LogTrace *trace, Error *error)
{
    Placer *placer = filter->placer;
    bool any_waiting = false;
    VEC_EACH (frame, &trace->frames)
        any_waiting |= is_waiting(filter, frame);
    if (!any_waiting)
        return true;
    if (!filter->is_attempting)
        attempt_begin(&filter->attempt);
    filter->is_attempting = true;
    session_use(placer->session);
    session_trim(placer->session);
    AUTO_FREE Place *places = place_trace(placer, trace);
    AUTO_VEC VEC(Lookup) lookups = {0};
    if (!places || !VEC_RESERVE(&lookups, trace->frames.count))
        return fail_memory(error);
    for (size_t i = 0; i < trace->frames.count; i++) {
        uint64_t offset = log_frame_address(&trace->frames.items[i]) - places[i].extent.start;
        if (places[i].binary)
            VEC_ADD(&lookups, (Lookup){places[i].binary, min_u64(offset, INT64_MAX)});
    }
    if (!resolve_all(lookups.items, lookups.count, placer->progress, error))
        return false;
    const Lookup *lookup = lookups.items;
    for (size_t i = 0; i < trace->frames.count; i++) {
        LogFrame *frame = &trace->frames.items[i];
        const Location *location =
            places[i].binary && lookup ? lookup++->location : unknown_location();
        if (!is_waiting(filter, frame))
            continue;
        note_lack(filter, frame, places[i].binary, location);
        AUTO_FREE Text text = {0};
        if (frame->text.row_place ? lookups.count > 0 : adds_something(location, frame))
            annotate(&text, location, &frame->text);
        if (text.failed ||
            (text.size && !VEC_PUSH(&filter->insertions, (Insertion){frame->text.end, text.bytes})))
            return fail_memory(error);
        text.bytes = NULL;
        frame->text.end = 0;
    }
    return true;
}

static void take_trace(void *context, LogTrace *trace)
{
    Filter *filter = context;
    if (!filter->error.code)
        annotate_trace(filter, trace, &filter->error);
    log_trace_destroy(trace);
}

/* How far the log may be written: to the first frame that has no answer yet. */
static uint64_t settled_end(const Filter *filter)
{
    const Scanner *scanner = filter->scanner;
    uint64_t end = scanner->position + scanner->scanned;
    VEC_EACH (trace, &scanner->open) {
        VEC_EACH (frame, &(*trace)->frames) {
            if (is_waiting(filter, frame))
                end = min_u64(end, frame->text.end);
        }
    }
    return end;
}

static bool write_through(Filter *filter, uint64_t end, Error *error)
{
    enum { GATHERED_MAX = 4096 };
    const Scanner *scanner = filter->scanner;
    AUTO_FREE Text gathered = {0};
    size_t done = 0;
    if (!finish_attempt(filter, error))
        return false;
    if (!VEC_SORT(&filter->insertions))
        return fail_memory(error);
    for (bool is_last = false; !is_last;) {
        Insertion *next = done < filter->insertions.count ? &filter->insertions.items[done] : NULL;
        is_last = !next || next->position > end;
        uint64_t stop = max_u64(is_last ? end : next->position, filter->written);
        const char *bytes = scanner->bytes + (filter->written - scanner->position);
        size_t size = stop - filter->written;
        filter->written = stop;
        if (size < GATHERED_MAX && !is_last)
            text_append(&gathered, bytes, size);
        else if (write_all(filter, gathered.bytes, gathered.size, error) &&
                 write_all(filter, bytes, size, error))
            text_truncate(&gathered, 0);
        else
            return false;
        if (!is_last) {
            text_add(&gathered, next->text);
            free(TAKE(next->text));
            done++;
        }
    }
    filter->insertions.count -= done;
    if (done)
        memmove(filter->insertions.items, filter->insertions.items + done,
                filter->insertions.count * sizeof(Insertion));
    return !gathered.failed || fail_memory(error);
}

/* Gives up waiting, and writes all there is. */
static bool release(Filter *filter, Error *error)
{
    Scanner *scanner = filter->scanner;
    scanner_settle(scanner);
    VEC_EACH (trace, &scanner->open) {
        if (!annotate_trace(filter, *trace, error))
            return false;
    }
    size_t end = scanner->size;
    while (end > scanner->scanned && scanner->bytes[end - 1] == '\r')
        end--;
    return write_through(filter, scanner->position + end, error);
}

/* `got` bytes are in the scanner's room already. */
static bool filter_traces(Filter *filter, size_t got, Error *error)
{
    Scanner *scanner = filter->scanner;
    for (;;) {
        scanner_advance(scanner, got);
        if (filter->error.code)
            *error = filter->error;
        if (filter->error.code || (scanner->failed && !fail_memory(error)) ||
            !write_through(filter, settled_end(filter), error))
            return false;
        uint64_t held = scanner->position + scanner->size - filter->written;
        if (!got)
            return true;
        if (held && (held > HELD_MAX || !source_is_ready(&filter->source, PATIENCE_MS)) &&
            !release(filter, error))
            return false;
        if (!source_read(&filter->source, scanner_room(scanner, filter->written), SCANNER_PIECE,
                         &got, error)) {
            release(filter, &filter->error);
            return false;
        }
    }
}

/* Takes all that has arrived as one batch, and answers before it waits for more. */
static bool filter_addresses(Filter *filter, const AddressSpace *space, size_t got, Error *error)
{
    Placer *placer = filter->placer;
    char *piece = filter->scanner->bytes;
    AUTO_FREE Text lines = {0};
    for (;;) {
        text_append(&lines, piece, got);
        if (lines.failed)
            return fail_memory(error);
        bool is_full = lines.size >= ADDRESS_BATCH;
        if (!got || is_full || !source_is_ready(&filter->source, 0)) {
            const char *last = memrchr(lines.bytes, '\n', lines.size);
            size_t size = last ? (size_t)(last + 1 - lines.bytes) : 0;
            if (!got || (is_full && !last))
                size = lines.size;
            if (!annotate_addresses(placer, space, lines.bytes, size, (Sink){write_all, filter},
                                    &filter->unknown, error))
                return false;
            text_drop_start(&lines, size);
        }
        if (!got)
            return true;
        if (!source_read(&filter->source, piece, SCANNER_PIECE, &got, error))
            return false;
    }
}

bool filter_log(Placer *placer, const AddressSpace *space, int input, int output, bool *complete,
                Error *error)
{
    CLEANUP(free_filter) Filter filter = {placer, .output = output};
    if (!source_open(&filter.source, input, placer->progress, error))
        return false;
    if (!(filter.scanner = scanner_create(take_trace, &filter)))
        return fail_memory(error);
    char *first = scanner_room(filter.scanner, 0);
    size_t got;
    if (!source_read(&filter.source, first, SCANNER_PIECE, &got, error))
        return false;
    if (got > 4 && (memcmp(first, ELFMAG, 4) == 0 || memcmp(first, "MDMP\x93", 5) == 0))
        return FAIL(error, ERROR_NOT_A_DUMP,
                    "this is a program or a dump, not a log; name a program with --exe, "
                    "or give a dump to `gdbext report`");
    if (has_utf16_bom(first, got))
        placer_note(placer, "The log is UTF-16 text; convert it with `iconv -f utf-16`.");
    bool lists_addresses = space->is_expected || (space->executable && is_address_list(first, got));
    bool done = lists_addresses ? filter_addresses(&filter, space, got, error)
                                : filter_traces(&filter, got, error);
    done &= finish_attempt(&filter, error);
    *complete = !filter.unknown;
    return done;
}
