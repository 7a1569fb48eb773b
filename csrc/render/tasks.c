#include "render/tasks.h"

#include "render/stack.h"

/* Without --all. */
enum { GROUPS_SHOWN = 10, FRAMES_SHOWN = 8, NAMES_SHOWN = 3, IDS_WIDTH = 32 };
/* A web page has no --all, but it has room. */
enum { FOLDABLE_GROUPS_SHOWN = 100, FOLDABLE_FRAMES_SHOWN = 64 };

static const char *noun_of(const Task *task, uint64_t count)
{
    if (task->language == LANGUAGE_GO)
        return count == 1 ? "goroutine" : "goroutines";
    return count == 1 ? "task" : "tasks";
}

static void append_ids(Text *line, const char *ids, bool show_all)
{
    const char *cut = !show_all && strlen(ids) > IDS_WIDTH ? memrchr(ids, ',', IDS_WIDTH) : NULL;
    text_printf(line, " (%.*s%s)", (int)((cut ?: strchr(ids, 0)) - ids), ids, cut ? ", ..." : "");
}

static void append_names(Text *line, const Task *task, bool show_all)
{
    size_t count = min_u64(task->other_names.count, show_all ? SIZE_MAX : NAMES_SHOWN - 1);
    text_printf(line, " \"%s\"", task->name);
    for (size_t i = 0; i < count; i++)
        text_printf(line, ", \"%s\"", task->other_names.items[i]);
    text_add(line, count + 1 < task->count ? ", ..." : "");
}

static void write_heading(Page *page, const Task *task)
{
    AUTO_FREE Text line = {0};
    if (task->count == 1)
        text_add(&line, task->language == LANGUAGE_GO ? "Goroutine" : "Task");
    else
        text_printf(&line, "%s %s with the same stack", grouped(task->count).text,
                    noun_of(task, task->count));
    if (task->ids && task->count == 1)
        text_printf(&line, " %s", task->ids);
    else if (task->ids)
        append_ids(&line, task->ids, page->show_all);
    else if (task->name)
        append_names(&line, task, page->show_all);
    text_printf(&line, "%s: %s", task->crashed ? " (crashed)" : "", task->state ?: "");
    if (task->thread)
        text_printf(&line, " on thread %d", task->thread);
    /* Go names an operation, as in "chan receive"; asyncio a thing, as in "task db-reader". */
    bool is_go = task->language == LANGUAGE_GO;
    if (task->waits_on)
        text_printf(&line, is_go ? ", %s" : " for %s", task->waits_on);
    if (task->address && (is_go || same_text(task->waits_on, "future")))
        text_printf(&line, is_go ? " on %#llx" : " %#llx", (unsigned long long)task->address);
    paint_line(page->terminal, "\n", HEADING, "%s", text_string(&line));
}

/* The program's own frames, and the library function that they called. Without any, as for a
 * connection of net/http, the outermost ones tell most. */
static Range frames_to_show(const Frames *frames)
{
    const Frame *items = frames->items;
    Range part = {0, frames->count};
    while (part.start < part.end && items[part.start].role == ROLE_MACHINERY)
        part.start++;
    if (part.start == part.end)
        return (Range){part.end - min_u64(part.end, FRAMES_SHOWN / 2), part.end};
    while (items[part.end - 1].role == ROLE_MACHINERY)
        part.end--;
    part.start -= part.start > 0;
    return part;
}

static void write_task(Page *page, const Task *task)
{
    write_heading(page, task);
    Range part = page->show_all ? (Range){0, task->frames.count} : frames_to_show(&task->frames);
    size_t most = page->terminal.is_foldable ? FOLDABLE_FRAMES_SHOWN : FRAMES_SHOWN;
    write_stack_part(page, &task->frames, part, page->show_all ? SIZE_MAX : most);
    write_why_stopped(page, task->stop);
    const Frame *creator = task->created_by;
    if (creator && creator->function)
        write_note(page, arena_printf(&page->arena, "created by %s%s%s", creator->function,
                                      creator->file ? " at " : "",
                                      page_place(page, creator->file, creator->line)));
}

void write_tasks(Page *page)
{
    const Tasks *tasks = &page->report->tasks;
    uint64_t shown = 0, others = 0, stacks = 0, internal = 0;
    uint64_t most = page->terminal.is_foldable ? FOLDABLE_GROUPS_SHOWN : GROUPS_SHOWN;
    const Task *last = NULL;
    VEC_EACH (task, tasks) {
        if (page->show_all || (!task->internal && shown++ < most)) {
            write_task(page, task);
            continue;
        }
        *(task->internal ? &internal : &others) += task->count;
        stacks += !task->internal;
        last = task;
    }
    if (!last)
        return;
    AUTO_FREE Text line = {0};
    if (others)
        text_printf(&line, "%s more %s with %s stack%s%s", grouped(others).text,
                    noun_of(last, others), grouped(stacks).text, stacks == 1 ? "" : "s",
                    internal ? ", and " : "");
    if (internal)
        text_printf(&line, "%s %s of the runtime", grouped(internal).text, noun_of(last, internal));
    paint_line(page->terminal, "\n", FAINT, "%s (--all shows them)", text_string(&line));
}
