#include "render/waits.h"

#include <inttypes.h>

Wait wait_shape(const Wait *wait)
{
    Wait shape = *wait;
    if (!wait->owner && !wait->mutex) {
        shape.address = 0;
        shape.descriptor = NULL;
        if (wait->name && strstr(wait->name, "+0x"))
            shape.name = NULL;
    }
    return shape;
}

static void append_descriptor(Text *line, const Wait *wait)
{
    text_printf(line, ", waiting in %s", wait->call ?: "a call");
    if (wait->descriptor)
        text_printf(line, " on %s %d", wait->descriptor_type ?: "descriptor", *wait->descriptor);
}

static void append_lock(Text *line, const Report *report, const Wait *wait)
{
    static const char *const nouns[] = {
        [WAIT_NONE] = "lock",        [WAIT_STREAM] = "stream lock",
        [WAIT_ONCE] = "once flag",   [WAIT_GUARD] = "static's guard",
        [WAIT_PYTHON_LOCK] = "Lock", [WAIT_PYTHON_RLOCK] = "RLock",
    };
    WaitKind kind = wait->kind ?: wait->mutex ? WAIT_MUTEX : WAIT_NONE;
    const char *noun = kind < COUNT_OF(nouns) ? nouns[kind] : NULL;
    noun = noun ?: string_of(report, &WaitKind_type, &kind);
    bool has_owner = wait->mutex || wait->owner || wait->owner_state;
    text_add(line, ", waiting for ");
    if (wait->name && kind == WAIT_GUARD)
        text_add(line, wait->name);
    else if (wait->name)
        text_printf(line, "%s %s", noun, wait->name);
    else if (has_owner && (wait->mutex || wait->address))
        text_printf(line, "%s 0x%" PRIx64, noun, wait->mutex ?: wait->address);
    else
        text_printf(line, "%s %s", kind == WAIT_RWLOCK || *noun == 'R' ? "an" : "a", noun);
}

static void append_owner(Text *line, const ThreadReport *thread, const Wait *wait)
{
    if (wait->owner_state == OWNER_GONE && wait->owner)
        text_printf(line, ", whose owner %d has exited or was left behind by fork", wait->owner);
    else if (wait->owner_state == OWNER_GONE)
        text_add(line, ", whose owner has exited or was left behind by fork");
    else if (wait->owner_state)
        text_printf(line, ", whose owner %d is not in this process", wait->owner);
    else if (wait->owner && wait->owner == thread->tid)
        text_add(line, ", which it holds itself");
    else if (wait->owner)
        text_printf(line, ", which thread %d holds", wait->owner);
}

void append_thread_state(Text *line, const Report *report, const ThreadReport *const *threads,
                         size_t count)
{
    const ThreadReport *first = threads[0];
    const PythonThreadReport *python = first->python;
    Wait wait = first->waits_for;
    for (size_t i = 1; i < count; i++) {
        if (!values_equal(&Wait_type, &first->waits_for, &threads[i]->waits_for)) {
            wait = wait_shape(&wait);
            break;
        }
    }
    if (python && python->holds_gil)
        text_add(line, ", holding the GIL");
    bool for_gil = python && python->waits_for_gil;
    /* Reports of 0.2.0 have no `kind`, and joins only in Python. */
    bool joins = wait.kind ? wait.kind == WAIT_JOIN : python && !for_gil && !wait.mutex;
    if (for_gil)
        text_add(line, ", waiting for the GIL");
    else if (joins && wait.owner)
        text_printf(line, ", waiting for thread %d to end", wait.owner);
    else if (wait.kind == WAIT_JOIN)
        text_add(line, ", waiting for a thread to end");
    else if (wait.kind == WAIT_DESCRIPTOR)
        append_descriptor(line, &wait);
    else if (wait.kind || wait.owner)
        append_lock(line, report, &wait);
    text_add(line, wait.timed ? " with a timeout" : "");
    if (!joins)
        append_owner(line, count == 1 ? first : &(ThreadReport){-1}, &wait);
}

const char *shown_thread_name(const Report *report, const ThreadReport *thread)
{
    enum { KERNEL_NAME_MAX = 15 };
    if (thread->python && thread->python->name)
        return thread->python->name;
    /* A thread that was never named has the program's name. */
    const char *program = base_name(report->process.executable ?: "");
    return thread->name && strncmp(thread->name, program, KERNEL_NAME_MAX) != 0 ? thread->name
                                                                                : NULL;
}
