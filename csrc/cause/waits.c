#include "cause/waits.h"

#include <inttypes.h>

#include "cause/futex.h"
#include "find/variables.h"
#include "languages/cpython/locks.h"

/* Each name that is not cached costs a pass over a symbol table. */
enum { NAMED_LOCKS_MAX = 256 };

typedef struct {
    WaitEntry entry;
    WaitKind by_import; /* WAIT_NONE until it is needed */
} Place;

typedef struct {
    Analysis *analysis;
    ThreadIndex threads;
    PythonLocks python;
    Map names;  /* by address */
    Map places; /* by a hash of the innermost frames */
    bool lost_owners;
} Survey;

static void free_survey(Survey *survey)
{
    python_locks_free(&survey->python);
    thread_index_free(&survey->threads);
    map_free(&survey->names);
    map_free(&survey->places);
}

/* Thousands of threads wait in a few places. NULL when memory runs out. */
static Place *place_of(Survey *survey, const ThreadReport *thread)
{
    Analysis *analysis = survey->analysis;
    uint64_t key = 0;
    for (size_t i = 0; i < thread->stack->frames.count && i < WAIT_FRAMES_SEARCHED; i++)
        key = hash_word(key, thread->stack->frames.items[i].pc);
    Place *place = map_get(&survey->places, key);
    if (!place && (place = arena_alloc(&analysis->report.arena, sizeof *place))) {
        place->entry =
            wait_entry_of(analysis->process.dump, &thread->frames, &analysis->report.modules);
        map_add(&survey->places, key, place);
    }
    return place;
}

/* qemu's cores list no files, so a module there ends with its code. Its variables follow. */
static const Module *module_with_variable(const Dump *dump, uint64_t address)
{
    enum { VARIABLES_REACH = 1 << 20 };
    const Module *module = VEC_FLOOR(&dump->modules, address);
    return module && address < module->end + (dump->mappings.count ? 0 : VARIABLES_REACH) ? module
                                                                                          : NULL;
}

static const char *name_of_lock(Survey *survey, const Wait *wait)
{
    /* A condition's address is that of one of its futexes, whose place differs between versions. */
    enum { CONDITION_SIZE = 48 };
    Process *process = &survey->analysis->process;
    uint64_t address = wait->mutex ?: wait->address;
    const Module *module = module_with_variable(process->dump, address);
    const char *name = module ? map_get(&survey->names, address) : "";
    if (!name && survey->names.count < NAMED_LOCKS_MAX) {
        uint64_t offset = address - module->start;
        GlobalVariable variable = variable_at(process_binary(process, module), offset);
        uint64_t within = offset - variable.start;
        name = variable.name ?: "";
        if (*name && within >= (wait->kind == WAIT_CONDITION ? CONDITION_SIZE : 1))
            name = arena_printf(&survey->analysis->report.arena, "%s+0x%" PRIx64, name, within);
        if (name)
            map_add(&survey->names, address, name);
    }
    return name && *name ? name : NULL;
}

static void find_wait(Survey *survey, ThreadReport *thread)
{
    Analysis *analysis = survey->analysis;
    Dump *dump = analysis->process.dump;
    Wait *wait = &thread->waits_for;
    Blocked blocked = blocked_call_of(&analysis->process, thread->thread);
    if (thread->python && find_gil_wait(analysis, thread))
        return;
    if (blocked.call != BLOCKS_IN_FUTEX && blocked.call != BLOCKS_IN_RESTART) {
        describe_descriptor_wait(dump, thread->thread, &blocked, &analysis->report.arena, wait);
        return;
    }
    Place *place = place_of(survey, thread);
    if (!place)
        return;
    describe_futex_wait(dump, &survey->threads, thread->thread, place->entry, &blocked, wait);
    if (wait->owner_state && (dump->lacks_threads || !survey->threads.has_own_tids)) {
        survey->lost_owners |= !survey->threads.has_own_tids;
        wait->owner = 0;
        wait->owner_state = OWNER_PRESENT;
    }
    bool is_python = thread->python && (wait->kind == WAIT_SEMAPHORE || wait->kind == WAIT_FUTEX) &&
                     identify_python_lock(&survey->python, thread);
    if (!wait->kind || is_python)
        return;
    if (wait->kind == WAIT_FUTEX) {
        if (!place->by_import)
            place->by_import = wait_kind_by_import(&analysis->process, thread) ?: WAIT_FUTEX;
        wait->kind = place->by_import;
    }
    wait->name = name_of_lock(survey, wait);
}

static void index_reports(const Analysis *analysis, Map *by_tid)
{
    VEC_EACH (thread, &analysis->report.threads)
        map_add(by_tid, (uint64_t)thread->tid, thread);
}

static const ThreadReport *owner_of(const Map *by_tid, const ThreadReport *thread)
{
    const Wait *wait = &thread->waits_for;
    return wait->owner && !wait->owner_state ? map_get(by_tid, (uint64_t)wait->owner) : NULL;
}

static void find_deadlock(Analysis *analysis)
{
    CLEANUP(map_free) Map by_tid = {0}, reached_from = {0};
    VEC_EACH (start, &analysis->report.threads) {
        if (!start->waits_for.owner)
            continue;
        if (!by_tid.count)
            index_reports(analysis, &by_tid);
        const ThreadReport *at = start;
        while (at && !map_get(&reached_from, (uintptr_t)at) &&
               map_put(&reached_from, (uintptr_t)at, start))
            at = at->waits_for.timed ? NULL : owner_of(&by_tid, at);
        if (!at || map_get(&reached_from, (uintptr_t)at) != start)
            continue;
        const ThreadReport *member = at;
        while (VEC_PUSH(&analysis->deadlock, (size_t)(member - analysis->report.threads.items)) &&
               (member = owner_of(&by_tid, member)) != at) {
        }
        return;
    }
}

void find_waits(Analysis *analysis)
{
    CLEANUP(free_survey) Survey survey = {analysis};
    survey.python = (PythonLocks){analysis, &survey.threads};
    if (!thread_index_init(&survey.threads, analysis->process.dump))
        return;
    VEC_EACH (thread, &analysis->report.threads)
        find_wait(&survey, thread);
    if (survey.lost_owners)
        report_warn(
            &analysis->report,
            "The owners of locks are unknown, so a deadlock may be missed: the locks record "
            "other thread ids than the debugger saw. If the process is in a container, "
            "run the debugger inside it.");
    find_deadlock(analysis);
}

/* Where a cycle with a timeout leaves no end, it is the thread at which the cycle is entered. */
static const ThreadReport *end_of_waits(const Analysis *analysis, const ThreadReport *at)
{
    CLEANUP(map_free) Map by_tid = {0}, seen = {0};
    if (at->waits_for.owner)
        index_reports(analysis, &by_tid);
    while (owner_of(&by_tid, at) && map_add_new(&seen, (uintptr_t)at))
        at = owner_of(&by_tid, at);
    return at;
}

bool choose_deciding_threads(Analysis *analysis)
{
    Kind kind = analysis->cause.kind;
    const ThreadReport *first = crashed_thread(analysis), *deciding = first;
    if (kind == KIND_DEADLOCK && analysis->deadlock.count) {
        VEC_EACH (index, &analysis->deadlock) {
            if (!VEC_PUSH(&analysis->deciding, *index))
                return false;
        }
        return true;
    }
    if (kind == KIND_KILLED || kind == KIND_SNAPSHOT)
        deciding = end_of_waits(analysis, first);
    return VEC_PUSH(&analysis->deciding, (size_t)(deciding - first));
}
