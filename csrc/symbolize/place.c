#include "symbolize/place.h"

#include <stdio.h>

#include "log/listed_frames.h"
#include "log/threads.h"
#include "symbolize/candidates.h"
#include "symbolize/load_address.h"
#include "symbolize/mixed_offsets.h"

enum { NOTES_MAX = 100, ANCHORS_MAX = 64 };

typedef struct {
    Placer *placer;
    LogTrace *trace;
    Place *places;
    Strings named;
    Arena arena;
} Job;

static void free_job(Job *job)
{
    free(job->places);
    VEC_FREE(&job->named);
    arena_free(&job->arena);
}

void placer_note(Placer *placer, const char *format, ...)
{
    char text[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    uint64_t key = hash_bytes(0, text, strlen(text));
    if (placer->said.count < NOTES_MAX && !map_get(&placer->said, key) &&
        map_put(&placer->said, key, placer))
        placer->note(placer->context, text);
}

void placer_free(Placer *placer)
{
    map_free(&placer->said);
}

static Place *place_of(const Job *job, const LogFrame *frame)
{
    return &job->places[frame - job->trace->frames.items];
}

static bool open_with_names(Job *job, Probe *probe, Binary *binary)
{
    if (!binary)
        return false;
    binary_settle(binary, ARTIFACT_DEBUGINFO, job->placer->progress);
    if (!binary->debug)
        binary_settle(binary, ARTIFACT_EXECUTABLE, job->placer->progress);
    return probe_open(probe, binary, job->placer->progress);
}

static Place place_at(const Probe *probe, uint64_t start)
{
    return (Place){probe->binary,
                   {start, start + probe->size},
                   {start + probe->code.start, start + probe->code.end},
                   probe->dump.arch,
                   true};
}

/* Gives the file all frames that lie in it. `module` is the log's name for it, or NULL. */
static void accept(Job *job, Probe *probe, uint64_t start, const char *module)
{
    VEC_EACH (frame, &job->trace->frames) {
        Place *place = place_of(job, frame);
        if (!place->binary && !frame->build_id && frame->address - start <= probe->size &&
            (!frame->module || same_text(frame->module, module)))
            *place = place_at(probe, start);
    }
}

/* The files of an earlier build are easily named by mistake. */
static void check_named_builds(Job *job, const LogFrame *frame)
{
    char hex[BUILD_ID_HEX_SIZE], other[BUILD_ID_HEX_SIZE];
    VEC_EACH (path, &job->named) {
        const Binary *binary = binary_at_path(job->placer->session, *path);
        if (binary && same_text(binary->name, base_name(frame->module)) &&
            !build_id_equal(&binary->build_id, frame->build_id))
            placer_note(job->placer,
                        "%s does not fit the log: its build ID is %s, not %s. Use --exe to name "
                        "the exact build that ran.",
                        *path,
                        binary->build_id.size ? build_id_hex(&binary->build_id, other) : "missing",
                        build_id_hex(frame->build_id, hex));
    }
}

static bool place_by_build_id(Job *job)
{
    const Place *previous = NULL;
    VEC_EACH (frame, &job->trace->frames) {
        if (!frame->build_id || !frame->module)
            continue;
        bool is_vdso = strstr(frame->module, "[vdso]") || starts_with(frame->module, "linux-vdso");
        Module module = {.name = base_name(frame->module),
                         .path = frame->module,
                         .build_id = *frame->build_id,
                         .is_vdso = is_vdso};
        module.start = frame->base == FROM_MODULE_START ? frame->address - frame->offset : 0;
        Place *place = place_of(job, frame);
        if (!(place->binary = session_binary(job->placer->session, &module, NULL)))
            return false;
        binary_request(place->binary, ARTIFACT_DEBUGINFO);
        if (!previous || previous->binary != place->binary)
            check_named_builds(job, frame);
        previous = place;
    }
    VEC_EACH (frame, &job->trace->frames) {
        Place *place = place_of(job, frame);
        Probe probe;
        uint64_t start = frame->address - frame->offset;
        if (open_with_names(job, &probe, place->binary))
            *place = place_at(&probe,
                              start + (frame->base == FROM_LINK_ZERO ? probe.file->link_base : 0));
        else if (place->binary)
            place->extent = (Range){start, start};
    }
    return true;
}

typedef enum { UNUSABLE, REFUTED, UNPROVEN, ACCEPTED } Outcome;

/* The addresses in a module, or in none that the log names, that are not yet placed. */
static size_t list_anchors(const Job *job, const char *module, const LogFrame **anchors)
{
    size_t count = 0;
    VEC_EACH (frame, &job->trace->frames) {
        bool wanted = (module ? same_text(frame->module, module) : !frame->module) &&
                      (!frame->file || job->trace->format == LOG_BACKTRACE) &&
                      !frame->lacks_address && !place_of(job, frame)->binary &&
                      (module || !frame->library || !is_system_library(frame->library));
        for (size_t i = 0; i < count; i++)
            wanted &= anchors[i]->address != frame->address;
        if (wanted && count < ANCHORS_MAX)
            anchors[count++] = frame;
    }
    return count;
}

/* For a log that names a frame's module, but gives no offset in it. */
static Outcome search_file(Job *job, const char *module, Binary *binary, Standing standing)
{
    const LogFrame *anchors[ANCHORS_MAX];
    size_t count = list_anchors(job, module, anchors);
    AUTO_VEC Placements found = {0};
    Doubts doubts = {0};
    Probe probe;
    if (!count || !(standing == FILE_NAMED ? open_with_names(job, &probe, binary)
                                           : probe_open(&probe, binary, job->placer->progress)))
        return UNUSABLE;
    find_load_addresses(&probe, job->trace, anchors, count, standing, &found, &doubts);
    bool settled = keep_certain(&found);
    if (!found.count)
        return settled && !doubts.too_little ? REFUTED : UNPROVEN;
    accept(job, &probe, found.items[0].extent.start, module);
    return ACCEPTED;
}

static Outcome try_file(Job *job, const LogFrame *frame, const char *path, unsigned bits_needed)
{
    Binary *binary = binary_at_path(job->placer->session, path);
    Probe probe;
    uint64_t start;
    if (!binary || !probe_open(&probe, binary, job->placer->progress))
        return UNUSABLE;
    if (!tells_start(frame))
        return search_file(job, frame->module, binary, bits_needed ? FILE_LOGGED : FILE_NAMED);
    if (!probe_start(&probe, job->trace, frame, &start))
        return REFUTED;
    Fit fit = probe_fit(&probe, job->trace, start, frame->module);
    if (fit.refuted || frame->address - start > probe.size)
        return REFUTED;
    if (fit.bits + fit.names * BITS_OF_CALL < bits_needed)
        return UNPROVEN;
    accept(job, &probe, start, frame->module);
    return ACCEPTED;
}

/* "app" and "app.debug"; "libx.so.1" and "libx.so.1.2". */
static bool is_namesake(const char *path, const char *module)
{
    const char *file = base_name(path), *name = base_name(module);
    return starts_with(file, name) && strchr(".", file[strlen(name)]);
}

static size_t count_programs(const Strings *paths)
{
    size_t count = 0;
    VEC_EACH (path, paths)
        count += !is_library_name(*path);
    return count;
}

static void note_unknown_address(Placer *placer, const char *path)
{
    placer_note(
        placer,
        "The load address of %s cannot be determined from a trace in the log, or the file does "
        "not fit it. `gdbext run` logs build IDs and offsets.",
        path);
}

/* Tries the files named with --exe. True if one was accepted, or was meant for this module and does
 * not fit. */
static bool try_named_files(Job *job, const LogFrame *frame)
{
    const char *wrong = NULL, *unproven = NULL;
    VEC_EACH (path, &job->named) {
        Outcome outcome =
            is_namesake(*path, frame->module) ? try_file(job, frame, *path, 0) : UNUSABLE;
        if (outcome == ACCEPTED)
            return true;
        wrong = outcome == REFUTED ? *path : wrong;
        unproven = outcome == UNPROVEN ? *path : unproven;
    }
    bool is_library = is_library_name(frame->module);
    bool only_program = !is_library && count_programs(&job->named) == 1;
    VEC_EACH (path, &job->named) {
        if (is_namesake(*path, frame->module) || (!is_library && is_library_name(*path)))
            continue;
        Outcome outcome = try_file(job, frame, *path, only_program ? 0 : 3 * BITS_OF_CALL);
        if (outcome == ACCEPTED)
            return true;
        wrong = outcome == REFUTED && only_program ? *path : wrong;
        unproven = outcome == UNPROVEN && only_program ? *path : unproven;
    }
    if (wrong)
        placer_note(
            job->placer,
            "%s does not fit the log's frames in %s. Use --exe to name the exact build that ran.",
            wrong, frame->module);
    else if (unproven)
        note_unknown_address(job->placer, unproven);
    return wrong || unproven;
}

static void place_by_path(Job *job, const LogFrame *frame)
{
    Placer *placer = job->placer;
    if (try_named_files(job, frame))
        return;
    AUTO_VEC Strings paths = {0};
    list_namesakes(placer->session, frame->module, placer->folder, &job->arena, &paths);
    Outcome best = UNUSABLE;
    const char *best_path = NULL;
    for (size_t i = 0; i < paths.count && best != ACCEPTED; i++) {
        Outcome outcome = try_file(job, frame, paths.items[i], 2 * BITS_OF_CALL);
        best_path = outcome > best ? paths.items[i] : best_path;
        best = outcome > best ? outcome : best;
    }
    if (frame->aside && is_library_name(frame->module)) /* the sanitizer's own */
        return;
    /* The log's own lines are enough, and so is the little that libc's frames need. */
    if (frame->file || (!tells_start(frame) && is_system_library(frame->module)))
        return;
    if (best == UNPROVEN)
        placer_note(placer,
                    "The log has too few frames to verify that %s is the build that ran. If it "
                    "is, name it with --exe.",
                    best_path);
    else if (best == REFUTED)
        placer_note(placer, "%s does not fit the log. Use --exe to name the exact build that ran.",
                    best_path);
    else if (best == UNUSABLE && !strstr(frame->module, "vdso"))
        placer_note(placer,
                    "The log has no build ID for %s, and that file is not here. Name it "
                    "with --exe.",
                    frame->module);
}

static void place_by_paths(Job *job)
{
    VEC_EACH (frame, &job->trace->frames) {
        if (!frame->module || frame->lacks_address || place_of(job, frame)->binary ||
            place_of(job, frame)->examined)
            continue;
        place_by_path(job, frame);
        if (place_of(job, frame)->binary)
            continue;
        VEC_EACH (other, &job->trace->frames)
            place_of(job, other)->examined |= same_text(other->module, frame->module);
    }
}

static bool same_build(const Binary *a, const Binary *b)
{
    return a && b && (a == b || (a->build_id.size && build_id_equal(&a->build_id, &b->build_id)));
}

static bool is_placed(const Job *job, const Binary *binary)
{
    for (size_t i = 0; i < job->trace->frames.count; i++) {
        if (same_build(job->places[i].binary, binary))
            return true;
    }
    return false;
}

static void place_own_frames(Job *job, Probe *probe, Doubts *doubts)
{
    AUTO_FREE bool *is_own = allocated(calloc(job->trace->frames.count, sizeof *is_own));
    doubts->failed |= !is_own;
    if (!is_own || !find_own_frames(probe, job->trace, is_own))
        return;
    for (size_t i = 0; i < job->trace->frames.count; i++) {
        if (is_own[i] && !job->places[i].binary)
            job->places[i] = place_at(probe, probe->file->link_base);
    }
}

static bool place_by_search(Job *job, const Strings *paths, Standing standing, Doubts *doubts)
{
    Placer *placer = job->placer;
    const LogFrame *anchors[ANCHORS_MAX];
    size_t count = list_anchors(job, NULL, anchors);
    AUTO_VEC Placements found = {0};
    AUTO_VEC VEC(const Binary *) tried = {0};
    Probe probe;
    for (size_t i = 0; count && i < paths->count; i++) {
        Binary *binary = binary_at_path(placer->session, paths->items[i]);
        bool is_new = binary && !is_placed(job, binary);
        VEC_EACH (earlier, &tried)
            is_new &= !same_build(*earlier, binary);
        if (!is_new || !VEC_PUSH(&tried, binary) ||
            !(standing == FILE_NAMED ? open_with_names(job, &probe, binary)
                                     : probe_open(&probe, binary, placer->progress)))
            continue;
        if (has_mixed_offsets(job->trace))
            place_own_frames(job, &probe, doubts);
        else
            find_load_addresses(&probe, job->trace, anchors, count, standing, &found, doubts);
    }
    bool settled = keep_certain(&found);
    VEC_EACH (placement, &found) {
        if (probe_open(&probe, placement->binary, placer->progress))
            accept(job, &probe, placement->extent.start, NULL);
    }
    return settled;
}

static bool has_program(const Job *job)
{
    for (size_t i = 0; i < job->trace->frames.count; i++) {
        if (job->places[i].binary && !is_library_name(job->places[i].binary->name))
            return true;
    }
    return false;
}

/* If it does, another note is about that file. If it has source lines, it needs none. */
static bool names_program(const LogTrace *trace)
{
    VEC_EACH (frame, &trace->frames) {
        if ((frame->file && *frame->file == '/') ||
            (frame->module && !is_library_name(frame->module)))
            return true;
    }
    return false;
}

static bool place_bare_addresses(Job *job)
{
    Placer *placer = job->placer;
    const LogFrame *anchors[ANCHORS_MAX];
    if (!list_anchors(job, NULL, anchors))
        return true;
    Doubts doubts = {0}, others = {0};
    bool settled = place_by_search(job, &job->named, FILE_NAMED, &doubts), any_named = false;
    VEC_EACH (path, &job->named)
        any_named |= is_placed(job, binary_at_path(placer->session, *path));
    if (job->named.count && !any_named && (!settled || doubts.too_little))
        note_unknown_address(placer, job->named.items[0]);
    else if (job->named.count && !any_named)
        placer_note(
            placer,
            "%s does not fit a trace in the log. Use --exe to name the exact build that ran.",
            job->named.items[0]);

    AUTO_VEC Strings listed = {0}, linked = {0};
    if (job->named.count < placer->session->options.folders.count ||
        placer->session->archives.has_own) {
        if (!list_folder_files(placer->session, &listed) && !any_named)
            placer_note(placer,
                        "--symbols holds over %d files, too many to try on a log without "
                        "build IDs. Name the program with --exe.",
                        LISTED_FILES_MAX);
        place_by_search(job, &listed, FILE_LISTED, &others);
    }
    if (!job->named.count && !has_program(job) && !names_program(job->trace))
        placer_note(placer, "The log does not say which files its addresses are in. Name the "
                            "program with --exe.");
    CLEANUP(map_free) Map asked = {0};
    for (size_t i = 0; i < job->trace->frames.count; i++) {
        const Binary *binary = job->places[i].binary;
        if (binary && !map_get(&asked, (uintptr_t)binary) &&
            map_put(&asked, (uintptr_t)binary, binary))
            list_linked_libraries(binary, &job->arena, &linked);
    }
    place_by_search(job, &linked, FILE_LINKED, &others);
    return !doubts.failed && !others.failed;
}

/* Most formats do not tell a signal's frames from return addresses, but their code does. */
static void correct_kinds(Job *job)
{
    VEC_EACH (frame, &job->trace->frames) {
        const Place *place = place_of(job, frame);
        uint64_t offset = frame->address - place->extent.start;
        Probe probe;
        if (frame > job->trace->frames.items && frame[-1].kind == ADDRESS_TRAMPOLINE &&
            job->trace->format != LOG_GLOG && !frame->by_frame_pointer)
            frame->kind = ADDRESS_EXACT;
        if (frame->kind == ADDRESS_EXACT || frame->kind == ADDRESS_TRAMPOLINE)
            continue;
        bool is_unsure = frame->kind == ADDRESS_UNSURE;
        frame->kind = ADDRESS_RETURN;
        if (!place->arch || !place->binary->code ||
            !probe_open(&probe, place->binary, job->placer->progress))
            continue;
        if (probe_is_trampoline(&probe, offset))
            frame->kind = ADDRESS_TRAMPOLINE;
        else if (!probe_follows_call(&probe, offset) &&
                 (!frame->build_id || frame->base == FROM_MODULE_START))
            frame->kind = ADDRESS_EXACT;
        if (is_unsure && frame->kind == ADDRESS_EXACT && probe_splits_instruction(&probe, offset)) {
            frame->address--; /* ClickHouse has added 1 */
            frame->offset -= frame->base != FROM_NOWHERE;
        }
    }
}

/* Without libc's file, only the text shows where the frames of the program's signal handler end. */
static void guess_handler_frames(Job *job)
{
    LogTrace *trace = job->trace;
    if (!lacks_trampoline(trace))
        return;
    LogFrame *frame = find_trampoline(trace);
    const Binary *binary = frame ? place_of(job, frame)->binary : NULL;
    mark_handler_frames(trace, binary && binary->code ? NULL : frame);
}

static bool place_frames(Job *job)
{
    LogFormat format = job->trace->format;
    memset(job->places, 0, job->trace->frames.count * sizeof *job->places);
    if (!place_by_build_id(job))
        return false;
    place_by_paths(job);
    /* Our handler knows all modules, so what it leaves bare is generated code. */
    return format == LOG_HANDLER || format == LOG_KERNEL || format == LOG_SANITIZER ||
           place_bare_addresses(job);
}

static void ignore_note(void *context, const char *text)
{
}

/* "@ 00000000004011a8" is a return address minus 1 if folly printed it, but others copy its layout.
 * The code shows which it is. */
static bool find_decrement(Job *job)
{
    Placer *placer = job->placer;
    CLEANUP(placer_free)
    Placer quiet = {placer->session, placer->progress, placer->folder, ignore_note};
    job->placer = &quiet;
    bool done = place_frames(job);
    if (done && !has_program(job)) {
        assume_decrement(job->trace, false);
        done = place_frames(job);
        if (!has_program(job))
            assume_decrement(job->trace, true);
    }
    job->placer = placer;
    return done;
}

/* Where a log has offsets only, each module seems to start at 0, on top of the others. */
static void move_off_zero(Job *job)
{
    VEC_EACH (frame, &job->trace->frames) {
        Place *place = place_of(job, frame);
        Probe probe;
        if (job->trace->format != LOG_BACKTRACE || !place->binary || place->extent.start ||
            !probe_open(&probe, place->binary, job->placer->progress) || !probe.file->path)
            continue;
        frame->module = frame->module ?: arena_strdup(&job->trace->arena, probe.file->path);
        frame->base = FROM_LINK_ZERO;
        frame->offset = frame->address;
        invent_load_address(job->trace, frame);
        *place = frame->module ? place_at(&probe, frame->address - frame->offset) : (Place){0};
    }
}

Place *place_trace(Placer *placer, LogTrace *trace)
{
    CLEANUP(free_job)
    Job job = {placer, trace, allocated(calloc(trace->frames.count + 1, sizeof(Place)))};
    list_named_files(placer->session, &job.named);
    if (!job.places || (is_decrement_unsure(trace) && !find_decrement(&job)) || !place_frames(&job))
        return NULL;
    move_off_zero(&job);
    correct_kinds(&job);
    guess_handler_frames(&job);
    return TAKE(job.places);
}
