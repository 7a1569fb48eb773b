#include "render/text.h"

#include <ctype.h>
#include <inttypes.h>

#include "base/number_ranges.h"
#include "render/last_calls.h"
#include "render/names.h"
#include "render/stack.h"
#include "render/summary.h"
#include "render/tasks.h"
#include "render/waits.h"

enum { NAMES_SHOWN = 3, TAB_WIDTH = 4, SOURCE_LINE_MAX = 200 };

/* Threads that are shown together. */
typedef VEC(const ThreadReport *) Group;
typedef VEC(Group) Groups;

static void free_groups(Groups *groups)
{
    VEC_EACH (group, groups)
        VEC_FREE(group);
    VEC_FREE(groups);
}

/* What threads must have in common for that: all but their numbers and names. */
typedef struct {
    ThreadReport thread;
    PythonThreadReport python;
} Shape;

static const ThreadReport *shape_of(const ThreadReport *thread, Shape *shape)
{
    shape->thread = *thread;
    shape->thread.tid = 0;
    shape->thread.name = NULL;
    shape->thread.waits_for = wait_shape(&thread->waits_for);
    if (thread->python) {
        shape->python = *thread->python;
        shape->python.name = NULL;
        shape->thread.python = &shape->python;
    }
    return &shape->thread;
}

static void group_threads(const Report *report, Groups *groups)
{
    CLEANUP(map_free) Map by_shape = {0}; /* indices into `groups`, from 1 */
    VEC_EACH (thread, &report->threads) {
        Shape own, other;
        uint64_t key = value_hash(0, &ThreadReport_type, shape_of(thread, &own));
        size_t number;
        while ((number = (uintptr_t)map_get(&by_shape, key)) &&
               !values_equal(&ThreadReport_type, &own.thread,
                             shape_of(groups->items[number - 1].items[0], &other)))
            key++;
        if (!number && !(VEC_PUSH(groups, (Group){0}) &&
                         map_put(&by_shape, key, (void *)(number = groups->count))))
            return;
        if (!VEC_PUSH(&groups->items[number - 1], thread))
            return;
    }
}

static void list_own_files(const Frames *frames, Map *seen, Strings *files)
{
    VEC_EACH (frame, frames) {
        uintptr_t key = (uintptr_t)frame->file;
        if (frame->role == ROLE_USER && key && map_add_new(seen, key))
            VEC_ADD(files, frame->file);
    }
}

static const char *source_root(const Report *report, const Groups *groups, Arena *arena)
{
    AUTO_VEC Strings files = {0};
    CLEANUP(map_free) Map seen = {0};
    VEC_EACH (group, groups)
        list_own_files(&group->items[0]->frames, &seen, &files);
    VEC_EACH (task, &report->tasks)
        list_own_files(&task->frames, &seen, &files);
    AUTO_FREE Text root = {0};
    append_shared_folder(&root, &files);
    return arena_strdup(arena, root.bytes) ?: "";
}

static void write_heading(Terminal terminal, const Report *report, const Group *group)
{
    const ThreadReport *first = group->items[0];
    AUTO_FREE Text line = {0};
    if (group->count == 1) {
        text_printf(&line, "Thread %d%s", first->tid, first->crashed ? " (crashed)" : "");
    } else {
        AUTO_VEC Addresses tids = {0};
        VEC_EACH (thread, group)
            VEC_ADD(&tids, (uint64_t)(*thread)->tid);
        text_printf(&line, "%zu threads with the same stack (", group->count);
        append_ranges(&line, &tids);
        text_add(&line, ")");
    }
    size_t named = 0;
    VEC_EACH (thread, group) {
        const char *name = shown_thread_name(report, *thread);
        if (name && named++ < NAMES_SHOWN)
            text_printf(&line, "%s \"%s\"", named > 1 ? "," : "", name);
    }
    text_add(&line, named > NAMES_SHOWN ? ", ..." : "");
    append_thread_state(&line, report, group->items, group->count);
    paint_line(terminal, "\n", HEADING, "%s", text_string(&line));
}

static void write_exception(Terminal terminal, const char *verb, PythonException exception)
{
    bool has_message = exception.message && *exception.message;
    if (exception.type)
        paint_line(terminal, "      ", ALARM, "%s %s%s%s", verb, exception.type,
                   has_message ? ": " : "", has_message ? exception.message : "");
}

/* Cut to length, with spaces for its tabs. */
static void append_source_line(Text *text, const char *line)
{
    const char *end = strchr(line, '\0');
    for (size_t taken = 0, column = 0; line < end && taken < SOURCE_LINE_MAX; taken++) {
        const char *start = line;
        size_t width = next_character(&line, end) == '\t' ? TAB_WIDTH - column % TAB_WIDTH : 1;
        text_append(text, *start == '\t' ? "    " : start,
                    *start == '\t' ? width : (size_t)(line - start));
        column += width;
    }
}

static void write_excerpt(Page *page, const Excerpt *excerpt)
{
    paint_line(page->terminal, "\n  ", FILE_NAME, "%s",
               page_place(page, excerpt->file, excerpt->marked_line));
    for (uint32_t i = 0; i < excerpt->count; i++) {
        bool marked = excerpt->first_line + i == excerpt->marked_line;
        AUTO_FREE Text line = {0};
        text_printf(&line, "  %c %5u  ", marked ? '>' : ' ', excerpt->first_line + i);
        append_source_line(&line, excerpt->lines[i]);
        while (line.size && isspace((unsigned char)line.bytes[line.size - 1]))
            text_truncate(&line, line.size - 1);
        paint_line(page->terminal, "", marked ? HEADING : PLAIN, "%s", text_string(&line));
    }
}

static void write_group(Page *page, const Group *group, const Excerpt *excerpt)
{
    const ThreadReport *thread = group->items[0];
    write_heading(page->terminal, page->report, group);
    if (thread->python) {
        write_exception(page->terminal, "raising", thread->python->raising);
        write_exception(page->terminal, "handling", thread->python->handling);
    }
    write_stack(page, thread);
    write_why_stopped(page, thread->stop);
    if (excerpt && excerpt->count && thread == page->report->threads.items)
        write_excerpt(page, excerpt);
    write_last_calls(page, &thread->last_calls);
}

static void write_block_event(Page *page, const char *verb, const BlockEvent *event)
{
    if (!event->frames.count)
        return;
    Frames frames = {arena_copy(&page->arena, event->frames.items, VEC_BYTES(&event->frames)),
                     event->frames.count};
    if (!frames.items)
        return;
    /* All were found by frame pointer, which is not worth a remark on each row. */
    VEC_EACH (frame, &frames)
        frame->trust = TRUST_CFI;
    paint_line(page->terminal, "\n", HEADING,
               "The block was %s in thread %s, says AddressSanitizer", verb, event->thread ?: "");
    write_stack(page, &(ThreadReport){.frames = frames});
}

static void write_entries(Terminal terminal, const char *title, const Texts *entries)
{
    if (!entries)
        return;
    paint_line(terminal, "\n", HEADING, "%s", title);
    VEC_EACH (entry, entries)
        paint_line(terminal, "  ", PLAIN, "%s", *entry);
}

static void write_warnings(Terminal terminal, const Report *report)
{
    VEC_EACH (warning, &report->warnings)
        paint_line(terminal, "", PLAIN, "%s", *warning);
}

/* Such as Go's scheduler has. What a goroutine was doing on one is shown among the tasks. */
static bool is_idle_go_thread(const Report *report, const ThreadReport *thread)
{
    bool is_go = false;
    VEC_EACH (frame, &thread->frames) {
        if (frame->role != ROLE_MACHINERY)
            return false;
        is_go |= frame->language == LANGUAGE_GO;
    }
    return is_go && report->tasks.count && thread != report->threads.items;
}

void render_report(Terminal terminal, const Report *report, bool show_all, const Excerpt *excerpt)
{
    CLEANUP(free_groups) Groups groups = {0};
    CLEANUP(page_free) Page page = {terminal, report, show_all};
    write_summary(terminal, report);
    group_threads(report, &groups);
    if (attempt_failed())
        return;
    page.source_root = source_root(report, &groups, &page.arena);
    size_t idle = 0;
    VEC_EACH (group, &groups) {
        if (!show_all && !terminal.is_foldable && is_idle_go_thread(report, group->items[0])) {
            idle += group->count;
            continue;
        }
        write_group(&page, group, excerpt);
        if (group == groups.items) {
            write_block_event(&page, "freed", &report->crash.freed);
            write_block_event(&page, "allocated", &report->crash.allocated);
        }
    }
    if (idle)
        paint_line(terminal, "\n", FAINT, "%s thread%s in Go's runtime (--all shows them)",
                   grouped(idle).text, idle == 1 ? "" : "s");
    write_tasks(&page);
    write_entries(terminal, "Command line", report->process.command_line);
    write_entries(terminal, "Environment", report->process.environment);
    if (!report->complete)
        paint_line(terminal, "\n", ALARM, "This report is incomplete.");
    else if (report->warnings.count)
        text_add(terminal.text, "\n");
    write_warnings(terminal, report);
}

void render_summary(Terminal terminal, const Report *report)
{
    write_summary(terminal, report);
    write_warnings(terminal, report);
}
