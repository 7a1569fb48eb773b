#include "render/summary.h"

#include <inttypes.h>

#include "base/number_ranges.h"
#include "render/access.h"
#include "render/block.h"
#include "render/names.h"

enum { INTERPRETERS_SHOWN = 8 };

static bool is_line_break(int32_t code)
{
    return (code >= '\n' && code <= '\r') || (code >= 0x1c && code <= 0x1e) || code == 0x85 ||
           code == 0x2028 || code == 0x2029;
}

static void write_event(Terminal terminal, const Report *report)
{
    const CrashReport *crash = &report->crash;
    const char *name = base_name(report->process.executable ?: "");
    AUTO_FREE Text line = {0};
    text_add(&line, *name ? name : "the process");
    if (report->process.pid)
        text_printf(&line, " (pid %d)", report->process.pid);
    if (crash->signal)
        text_printf(&line, " died of %s: ", crash->signal);
    else if (report->log.crashes)
        text_add(&line, crash->kind == KIND_SNAPSHOT ? " was stopped: " : " died: ");
    else
        text_add(&line, " was still alive: ");
    for (const char *at = string_of(report, &Kind_type, &crash->kind); *at; at++)
        text_append(&line, *at == '-' ? " " : at, 1);
    paint_line(terminal, "", ALARM, "%s", text_string(&line));
    text_truncate(&line, 0);
    append_access(&line, report);
    /* A misaligned pointer looks fine, so the reason comes first. */
    if (crash->misaligned && crash->message) {
        paint_line(terminal, "  ", PLAIN, "%s", crash->message);
        paint_wrapped(terminal, "  ", PLAIN, text_string(&line));
        return;
    }
    paint_wrapped(terminal, "  ", PLAIN, text_string(&line));
    if (access_says_all(crash))
        return;
    const char *message = crash->message ?: "", *end = strchr(message, '\0');
    for (const char *start = message, *at = start; start < end;) {
        const char *before = at;
        if (at < end && !is_line_break(next_character(&at, end)))
            continue;
        paint_line(terminal, "  ", PLAIN, "%.*s", (int)(before - start), start);
        start = at += starts_with(before, "\r\n");
    }
}

static void append_gil_holders(Text *line, const PythonRuntime *python)
{
    CLEANUP(map_free) Map gils = {0}; /* interpreters may share one */
    AUTO_VEC VEC(Interpreter) holders = {0};
    VEC_EACH (each, &python->interpreters) {
        if (map_add_new(&gils, each->gil) && each->gil_holder)
            VEC_ADD(&holders, *each);
    }
    if (!holders.count && gils.count && !python->free_threaded)
        text_add(line, "; no thread holds the GIL");
    if (!VEC_SORT(&holders)) /* by their ids */
        return;
    for (size_t i = 0; i < min_u64(holders.count, INTERPRETERS_SHOWN); i++) {
        text_printf(line, "; thread %d holds the GIL", holders.items[i].gil_holder);
        if (gils.count > 1)
            text_printf(line, " of interpreter %" PRId64, holders.items[i].id);
    }
}

static void write_python(Terminal terminal, const PythonRuntime *python)
{
    AUTO_FREE Text line = {0};
    bool several = python->interpreters.count > 1;
    text_printf(&line, "CPython %s%s", python->version,
                python->free_threaded ? ", free-threaded" : "");
    if (several)
        text_printf(&line, "; %s interpreters", grouped(python->interpreters.count).text);
    append_gil_holders(&line, python);
    size_t shown = 0;
    VEC_EACH (each, &python->interpreters) {
        if (!each->collecting || shown++ >= INTERPRETERS_SHOWN)
            continue;
        text_add(&line, "; the garbage collector was running");
        if (several)
            text_printf(&line, " in interpreter %" PRId64, each->id);
    }
    paint_line(terminal, "  ", PLAIN, "%s", text_string(&line));
}

/* Those of the modules on the first stack, each once. */
static void write_packages(Terminal terminal, const Report *report)
{
    CLEANUP(map_free) Map on_stack = {0}, written = {0};
    VEC_EACH (frame, &report->threads.items[0].frames)
        map_add(&on_stack, frame->module, frame);
    for (size_t i = 0; i < report->modules.count; i++) {
        AUTO_FREE Text label = {0};
        if (map_get(&on_stack, i + 1))
            append_package_label(&label, report->modules.items[i].package);
        uint64_t key = hash_bytes(0, label.bytes, label.size);
        if (label.size && map_add_new(&written, key))
            paint_line(terminal, "  ", PLAIN, "package %s", label.bytes);
    }
}

void write_summary(Terminal terminal, const Report *report)
{
    const Fingerprint *fingerprint = &report->fingerprint;
    const Exiting *exiting = &report->crash.exiting;
    write_event(terminal, report);
    write_heap_verdict(terminal, &report->crash);
    if (exiting->function)
        paint_line(terminal, "  ", PLAIN, "another thread, %d, is in %s()", exiting->thread,
                   exiting->function);
    paint_line(terminal, "  ", PLAIN, "bug %s%s: %s", fingerprint->id,
               fingerprint->weak ? " (weak)" : "", fingerprint->title);
    if (report->crash.blocker)
        paint_line(terminal, "  ", PLAIN, "thread %d is blocked by thread %d",
                   report->threads.items[0].tid, *report->crash.blocker);
    if (report->crash.deadlock.count && report->crash.kind != KIND_DEADLOCK) {
        AUTO_VEC Addresses tids = {0};
        VEC_EACH (tid, &report->crash.deadlock)
            VEC_ADD(&tids, (uint64_t)*tid);
        text_add(terminal.text, "  threads ");
        append_ranges(terminal.text, &tids);
        text_add(terminal.text, " were deadlocked as well\n");
    }
    if (report->python.version)
        write_python(terminal, &report->python);
    const Release *release = &report->release;
    if (release->name && release->commit && !same_text(release->name, release->commit))
        paint_line(terminal, "  ", PLAIN, "release %s, commit %s", release->name, release->commit);
    else if (release->name)
        paint_line(terminal, "  ", PLAIN, "release %s", release->name);
    write_packages(terminal, report);
    const Attributes *systemd = &report->process.systemd;
    AUTO_FREE Text facts = {0};
    for (size_t i = 0; i + 1 < systemd->count; i += 2)
        text_printf(&facts, "%s%s %s", i ? ", " : "", systemd->items[i], systemd->items[i + 1]);
    if (facts.size)
        paint_line(terminal, "", FAINT, "  systemd-coredump: %s", facts.bytes);
}
