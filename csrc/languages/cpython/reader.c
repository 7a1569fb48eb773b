#include "languages/cpython/reader.h"

#include "dump/slim_note.h"
#include "languages/cpython/frames.h"
#include "languages/cpython/python.h"
#include "languages/cpython/task_report.h"
#include "languages/cpython/variables.h"
#include "model/stacks.h"

static bool describe_thread(const PythonThread *python, ThreadReport *thread, Frames *guests,
                            Arena *arena)
{
    size_t cursor = 0;
    VEC_EACH (frame, &python->frames) {
        Frame guest = reported_frame(frame, guests->count);
        if (frame->physical != UNPLACED)
            place_guest(&guest, (size_t)frame->physical, &thread->frames, &cursor);
        if (!VEC_PUSH(guests, guest))
            return false;
    }
    PythonThreadReport described = {python->holds_gil, python->name, .raising = python->raising,
                                    .handling = python->handling};
    return (thread->python = arena_copy(arena, &described, sizeof described));
}

static bool describe(Analysis *analysis)
{
    const Python *python = analysis->python;
    Report *report = &analysis->report;
    report->python = (PythonRuntime){python->where.version, python->where.free_threaded};
    /* An interpreter without a holder would say that its GIL is free. */
    const Dump *dump = analysis->process.dump;
    bool knows_gil =
        !dump_is_corrupt(dump) && !(python->is_unreadable && dump_shortfall(dump).lacks_data);
    /* CPython lists the newest first. */
    for (size_t i = knows_gil ? python->interpreters.count : 0; i--;) {
        if (!VEC_PUSH(&report->python.interpreters, python->interpreters.items[i]))
            return false;
    }
    VEC_EACH (thread, &report->threads) {
        size_t index = (size_t)(thread->stack - analysis->stacks.items);
        PythonThread *state = &python->threads.items[index];
        state->holds_gil &= knows_gil;
        if (state->present &&
            !describe_thread(state, thread, &analysis->guests.items[index], &report->arena))
            return false;
    }
    return true;
}

bool cpython_read(Analysis *analysis, bool with_variables, Error *error)
{
    Python *python = analysis->python = arena_alloc(&analysis->report.arena, sizeof *python);
    if (!python)
        return fail_memory(error);
    if (!python_read(python, &analysis->process, analysis->stacks.items, error) ||
        (with_variables && !python_read_variables(python, error)))
        return false;
    analysis->has_python = python->where.module != NULL;
    if (python->interpreters.count && !describe(analysis))
        return fail_memory(error);
    return !python->tasks.count || report_tasks(analysis, with_variables, error);
}

/* A task that starts another eagerly runs on the same thread, and has more frames. */
void cpython_explain(Analysis *analysis)
{
    Kind kind = analysis->cause.kind;
    Task *innermost = NULL;
    VEC_EACH (task, &analysis->report.tasks) {
        if (task->language != LANGUAGE_PYTHON || !task->crashed)
            continue;
        task->crashed = false;
        if (!innermost || task->frames.count < innermost->frames.count)
            innermost = task;
    }
    if (!innermost || is_hang(kind))
        return;
    innermost->crashed = true;
    MOVE_TO(analysis->report.tasks.items, innermost);
}

void cpython_judge(Analysis *analysis)
{
    const Python *python = analysis->python;
    const ThreadReport *crashed = crashed_thread(analysis);
    if (analysis->process.dump->log) /* its Python frames are given */
        return;
    VEC_EACH (warning, &python->warnings)
        report_warn(&analysis->report, "%s", *warning);
    bool runs_python = false;
    VEC_EACH (frame, &crashed->frames)
        runs_python |= frame->role == ROLE_INTERPRETER;
    if (crashed->python ? python->threads.items[crashed->stack - analysis->stacks.items].is_damaged
                        : python->is_unreadable && runs_python)
        analysis->report.complete = false;
}

void cpython_release(Analysis *analysis)
{
    if (analysis->python)
        python_free(TAKE(analysis->python));
}
