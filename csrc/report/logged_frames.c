#include "report/logged_frames.h"

#include <inttypes.h>
#include <signal.h>

#include "elf/demangle.h"
#include "model/tasks.h"

typedef struct {
    Analysis *analysis;
    const LogTrace *trace;
    const Noise *noise;
    Map known; /* the first frame made from each place, so that equal threads are grouped */
} Namer;

/* A C++ demangler leaves a Rust name as `shop::Cart$LT$T$GT$::price::h5c88d1f0a2b3c4d5`, whose
 * hash changes with the build. Mangled again, it can be read as Rust's. */
static void mangle_rust_name(const char *name, Text *mangled)
{
    enum { HASH_DIGITS = 16 };
    const char *end = strchrnul(name, ' '), *hash = memrchr(name, ':', (size_t)(end - name));
    if (!hash || !starts_with(hash, ":h") || end - hash != HASH_DIGITS + 2 ||
        strspn(hash + 2, HEX_DIGITS) != HASH_DIGITS || strpbrk(name, "<{"))
        return;
    text_add(mangled, "_ZN");
    for (const char *at = name; at < end; at += strspn(at, ":")) {
        int size = (int)strcspn(at, ": ");
        text_printf(mangled, "%d%.*s", size, size, at);
        at += size;
    }
    text_add(mangled, "E");
}

static const char *readable_name(Namer *namer, const LogFrame *logged)
{
    Arena *arena = &namer->analysis->report.arena;
    if (!logged->name)
        return arena_printf(arena, "<code at %s:%u>", base_name(logged->file), logged->line);
    AUTO_FREE Text text = {0}, mangled = {0};
    mangle_rust_name(logged->name, &mangled);
    const char *name = mangled.bytes ?: logged->name;
    /* glibc calls its own functions by such aliases. */
    demangle(name + (starts_with(name, "__GI_") ? strlen("__GI_") : 0), &text);
    return arena_strdup(arena, text.bytes);
}

/* Several frames can have one address, so the search goes on from `*next`. */
static const LogFrame *next_at(const LogTrace *trace, Range range, uint64_t pc, size_t *next)
{
    for (size_t i = max_u64(*next, range.start); i < range.end; i++) {
        const LogFrame *logged = &trace->frames.items[i];
        if (logged->address == pc && !logged->aside) {
            *next = i + 1;
            return logged;
        }
    }
    return NULL;
}

static bool is_in_glibc_source(const char *file)
{
    static const char *const folders[] = {"./sysdeps/", "./nptl/",         "./csu/",
                                          "./libio/",   "./malloc/",       "./stdlib/",
                                          "./assert/",  "./stdio-common/", NULL};
    return contains_any(file, folders);
}

/* gdb and the sanitizers give a file in place of the module, and glibc's files are relative paths
 * such as `malloc.c`. Such a frame is judged by its name. It then loses the file, so that it is
 * judged alike when the report is read again. */
static void give_role(Namer *namer, Frame *frame)
{
    const ModuleReport *module = module_of(&namer->analysis->report.modules, frame);
    frame->role = role_of(frame, module, namer->noise);
    if (!frame->file || *frame->file == '/' || frame->role == ROLE_MACHINERY || frame->module ||
        frame->language != LANGUAGE_NATIVE)
        return;
    Frame bare = *frame;
    bare.file = NULL;
    bare.line = 0;
    if (is_in_glibc_source(frame->file) || role_of(&bare, module, namer->noise) == ROLE_MACHINERY) {
        *frame = bare;
        frame->role = ROLE_MACHINERY;
    }
}

static void name_frame(Namer *namer, const LogFrame *logged, Frame *frame)
{
    uint64_t key = hash_string(hash_string(hash_word(logged->line, frame->module), logged->name),
                               logged->file);
    const Frame *known = map_get(&namer->known, key);
    if (!known) {
        Frame *made = arena_copy(&namer->analysis->report.arena, frame, sizeof *frame);
        if (!(known = made))
            return;
        made->function = readable_name(namer, logged);
        made->file = logged->file;
        made->line = logged->line;
        give_role(namer, made);
        map_add(&namer->known, key, made);
    }
    frame->function = known->function;
    frame->file = known->file;
    frame->line = known->line;
    frame->role = frame->signal_frame ? ROLE_MACHINERY : known->role;
}

/* Appends the frame, and before it those that the log shows to be inlined into it. */
static void add_named(Namer *namer, Frame frame, const LogFrame *logged, const LogFrame *end,
                      Frames *frames)
{
    for (; logged < end; logged++) {
        frame.inlined = logged + 1 < end && is_inlined(namer->trace, logged);
        frame.language = logged->is_generated             ? LANGUAGE_GENERATED
                         : namer->trace->format == LOG_GO ? LANGUAGE_GO
                                                          : frame.language;
        if (logged->name || logged->file)
            name_frame(namer, logged, &frame);
        VEC_ADD(frames, frame);
        frame.after_gap = false;
        frame.cycle = 0;
        if (!frame.inlined)
            return;
    }
}

static void name_thread(Namer *namer, Range range, Frames *frames)
{
    const LogTrace *trace = namer->trace;
    Frames named = {0};
    size_t next = 0, cycle_start = 0, left_in_cycle = 0;
    VEC_EACH (frame, frames) {
        size_t from_start = 0;
        const LogFrame *logged = frame->file || frame->inlined ? NULL : next_at(trace, range, frame->pc, &next) ?: next_at(trace, range, frame->pc, &from_start);
        if (frame->cycle) {
            cycle_start = named.count;
            left_in_cycle = frame->cycle;
        }
        if (logged && (logged->file || !frame->function))
            add_named(namer, *frame, logged, trace->frames.items + range.end, &named);
        else
            VEC_ADD(&named, *frame);
        if (left_in_cycle && !--left_in_cycle && cycle_start < named.count)
            named.items[cycle_start].cycle = (uint32_t)(named.count - cycle_start);
    }
    if (attempt_failed()) {
        VEC_FREE(&named);
        return;
    }
    VEC_FREE(frames);
    *frames = named;
}

static void add_python_frames(Namer *namer, const LogThread *logged, size_t index)
{
    Analysis *analysis = namer->analysis;
    Frames *guests = &analysis->guests.items[index];
    PythonThreadReport *python = arena_alloc(&analysis->report.arena, sizeof *python);
    analysis->report.threads.items[index].python = python;
    for (size_t i = logged->guests.start; python && i < logged->guests.end; i++) {
        Frame guest = {.trust = TRUST_CFI,
                       .repeat = 1,
                       .language = LANGUAGE_PYTHON,
                       .host = NO_HOST,
                       .physical = (uint32_t)guests->count};
        name_frame(namer, &namer->trace->frames.items[i], &guest);
        VEC_ADD(guests, guest);
    }
}

static bool add_goroutine(Namer *namer, const LogThread *logged, TaskGroups *groups)
{
    Arena *arena = &namer->analysis->report.arena;
    bool waits = !in_word_list("running runnable syscall", logged->state);
    AUTO_VEC Frames frames = {0};
    Task task = {.language = LANGUAGE_GO,
                 .state = waits ? "waiting" : logged->state,
                 .waits_on = waits ? logged->state : NULL,
                 .crashed = logged->crashed,
                 .internal = !logged->crashed,
                 .stop = logged->is_cut ? STOP_MEMORY_MISSING : STOP_OUTERMOST};
    Frame creator;
    for (size_t i = logged->frames.start; i < logged->frames.end; i++) {
        const LogFrame *each = &namer->trace->frames.items[i];
        Frame frame = {.inlined = each->inlined,
                       .trust = TRUST_CFI,
                       .repeat = 1,
                       .language = LANGUAGE_GO,
                       .physical = (uint32_t)frames.count};
        name_frame(namer, each, &frame);
        task.internal &= frame.role == ROLE_MACHINERY;
        if (each->aside) {
            creator = frame;
            task.created_by = &creator;
        } else if (!VEC_PUSH(&frames, frame)) {
            return false;
        }
    }
    task.frames = frames;
    size_t number = task_group_for(groups, &task);
    Task *group = number ? &groups->groups.items[number - 1].task : NULL;
    TaskMember member = {.id = logged->number};
    if (group && !group->count) {
        group->created_by = task.created_by ? arena_copy(arena, &creator, sizeof creator) : NULL;
        member.name = arena_printf(arena, "goroutine %" PRIu64, logged->number);
    }
    return task_group_add(groups, number, member);
}

static void add_goroutines(Namer *namer)
{
    CLEANUP(task_groups_free) TaskGroups groups = {&namer->analysis->report};
    VEC_EACH (logged, &namer->trace->threads) {
        if (!add_goroutine(namer, logged, &groups))
            return;
    }
    (void)!task_groups_finish(&groups);
}

/* A watchdog's SIGABRT finds the thread in any function, where abort() would be in `raise`. */
static bool was_aborted_from_outside(const Frames *frames)
{
    VEC_EACH (frame, frames) {
        const char *name = frame->function;
        if (name)
            return (frame == frames->items || frame->role == ROLE_MACHINERY) &&
                   !strstr(name, "kill") && !strstr(name, "raise") && !strstr(name, "sig") &&
                   !strstr(name, "abort") && !strstr(name, "syscall");
    }
    return false;
}

static bool needs_files(const Report *report, bool is_rust)
{
    VEC_EACH (thread, &report->threads) {
        VEC_EACH (frame, &thread->frames) {
            /* Rust's own `main` has no line in any file. */
            if (!frame->file && !(is_rust && frame->function) && frame->role != ROLE_MACHINERY &&
                frame->language == LANGUAGE_NATIVE && !in_system_library(frame, &report->modules))
                return true;
        }
    }
    return false;
}

void add_logged_names(Analysis *analysis, const Noise *noise)
{
    Dump *dump = analysis->process.dump;
    const LogTrace *trace = dump->log;
    Report *report = &analysis->report;
    Namer namer = {analysis, trace, noise};
    for (size_t i = 0; i < report->threads.count; i++) {
        const LogThread *logged = &trace->threads.items[i];
        name_thread(&namer, logged->frames, &report->threads.items[i].frames);
        if (logged->guests.start < logged->guests.end)
            add_python_frames(&namer, logged, i);
    }
    if (trace->format == LOG_GO)
        add_goroutines(&namer);
    map_free(&namer.known);
    /* So far, all warnings are about files that were not found for the frames. */
    if (!needs_files(report, trace->format == LOG_RUST))
        report->warnings.count = 0;
    if (trace->signal == SIGABRT && trace->has_innermost_frames && !trace->has_code &&
        was_aborted_from_outside(&crashed_thread(analysis)->frames))
        dump->signal = (Signal){SIGABRT};
}
