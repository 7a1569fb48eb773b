#include "report/python_threads.h"

#include "fingerprint/python_roles.h"

void judge_python(Report *report)
{
    const ThreadReport *crashed = &report->threads.items[0];
    VEC_EACH (warning, &report->python.warnings)
        report_warn(report, "%s", *warning);
    bool runs_python = false;
    VEC_EACH (frame, &crashed->frames)
        runs_python |= frame->role == ROLE_INTERPRETER;
    if (crashed->python ? crashed->python->is_damaged : report->python.is_unreadable && runs_python)
        report->complete = false;
}

Position position_of(const Frames *frames, const PythonFrame *frame, size_t *cursor)
{
    const Frame *items = frames->items;
    if (frame->physical == UNPLACED)
        return (Position){UNPLACED};
    /* The cursor moves from one cycle, or frame outside of any, to the next. */
    for (size_t length; *cursor < frames->count; *cursor += length) {
        const Frame *first = &items[*cursor];
        length = first->cycle ?: 1;
        size_t period = first[length - 1].physical - first->physical + 1;
        size_t distance = (size_t)frame->physical - first->physical;
        if (distance >= period * first->repeat)
            continue;
        size_t index = *cursor;
        /* After what is inlined into the eval loop, which it has called. */
        while (items[index].physical < first->physical + distance % period || items[index].inlined)
            index++;
        return (Position){(ptrdiff_t)index, (uint32_t)(distance / period)};
    }
    return (Position){UNPLACED};
}

static bool merge_thread(ThreadReport *thread)
{
    typedef struct {
        uint64_t order;
        Frame frame;
    } Entry;
    AUTO_VEC VEC(Entry) entries = {0};
    if (!thread->python || !thread->python->frames.count)
        return true;
    size_t total = thread->frames.count + thread->python->frames.count, cursor = 0;
    if (!VEC_RESERVE(&entries, total) || !VEC_RESERVE(&thread->frames, total))
        return false;
    VEC_EACH (frame, &thread->python->frames) {
        ptrdiff_t index = position_of(&thread->frames, frame, &cursor).index;
        VEC_ADD(&entries, (Entry){index == UNPLACED ? total : (size_t)index,
                                  frame_for_python(frame->function, frame->file, frame->line)});
    }
    VEC_EACH (frame, &thread->frames)
        VEC_ADD(&entries, (Entry){(size_t)(frame - thread->frames.items), *frame});
    if (!VEC_SORT(&entries))
        return false;
    thread->frames.count = 0;
    VEC_EACH (entry, &entries)
        thread->frames.items[thread->frames.count++] = entry->frame;
    return true;
}

bool merge_python_frames(Report *report, Error *error)
{
    bool merged = merge_thread(&report->threads.items[0]);
    VEC_EACH (index, &report->deadlock)
        merged &= !*index || merge_thread(&report->threads.items[*index]);
    return merged || fail_memory(error);
}

static void unmerge_thread(ThreadReport *thread)
{
    size_t kept = 0;
    if (!thread->python)
        return;
    VEC_EACH (frame, &thread->frames) {
        if (!stands_for_python(frame))
            thread->frames.items[kept++] = *frame;
    }
    thread->frames.count = kept;
}

void unmerge_python_frames(Report *report)
{
    VEC_EACH (thread, &report->threads)
        unmerge_thread(thread);
}

bool find_python(Report *report, Error *error)
{
    Python *python = &report->python;
    if (!python_read(python, &report->process, report->stacks.items, error))
        return false;
    if (!python->where.module)
        return true;
    bool is_embedded = !is_python_module(python->where.module->name);
    VEC_EACH (thread, &report->threads) {
        size_t index = (size_t)(thread->stack - report->stacks.items);
        if (python->threads.count && python->threads.items[index].present)
            thread->python = &python->threads.items[index];
        if (is_embedded && !merge_thread(thread))
            return fail_memory(error);
        mark_interpreter(&thread->frames);
        unmerge_thread(thread);
    }
    return true;
}
