#include "cause/wait_entry.h"

#include "fingerprint/roles.h"
#include "unwind/callees.h"

typedef struct {
    const char *text;
    WaitKind kind;
} Rule;

/* Each starts a name, after its underscores and glibc's prefixes for aliases. */
static const Rule PTHREAD_RULES[] = {
    {"pthread_mutex_", WAIT_MUTEX},    {"mtx_lock", WAIT_MUTEX},
    {"mtx_timedlock", WAIT_MUTEX},     {"pthread_rwlock_", WAIT_RWLOCK},
    {"pthread_cond_", WAIT_CONDITION}, {"cnd_wait", WAIT_CONDITION},
    {"cnd_timedwait", WAIT_CONDITION}, {"sem_wait", WAIT_SEMAPHORE},
    {"sem_timedwait", WAIT_SEMAPHORE}, {"sem_clockwait", WAIT_SEMAPHORE},
    {"pthread_once", WAIT_ONCE},       {"call_once", WAIT_ONCE},
    {"pthread_join", WAIT_JOIN},       {"pthread_timedjoin", WAIT_JOIN},
    {"pthread_clockjoin", WAIT_JOIN},  {"pthread_barrier_wait", WAIT_BARRIER},
};

/* Types in Rust's std::sys, as in `<std::sys::sync::mutex::futex::Mutex>::lock_contended`. */
static const Rule RUST_RULES[] = {
    {"::Mutex", WAIT_MUTEX},
    {"::RwLock", WAIT_RWLOCK},
    {"::Condvar", WAIT_CONDITION},
    {"::Once", WAIT_ONCE},
};

static bool is_rust_primitive(const char *name)
{
    return name && starts_with(name + (*name == '<'), "std::sys::");
}

static const char *without_prefixes(const char *name)
{
    name += strspn(name, "_");
    if (starts_with(name, "GI_") || starts_with(name, "new_"))
        return without_prefixes(strchr(name, '_'));
    return name;
}

static WaitEntry entry_by_name(const char *name)
{
    if (is_rust_primitive(name)) {
        for (size_t i = 0; i < COUNT_OF(RUST_RULES); i++) {
            if (strstr(name, RUST_RULES[i].text))
                return (WaitEntry){RUST_RULES[i].kind, .is_foreign = true};
        }
    }
    if (starts_with(name, "__cxa_guard_acquire"))
        return (WaitEntry){WAIT_GUARD, .is_foreign = true};
    name = without_prefixes(name);
    for (size_t i = 0; i < COUNT_OF(PTHREAD_RULES); i++) {
        if (*name == *PTHREAD_RULES[i].text && starts_with(name, PTHREAD_RULES[i].text))
            return (WaitEntry){PTHREAD_RULES[i].kind};
    }
    return (WaitEntry){WAIT_NONE};
}

static bool is_runtime(const Frame *frame, const ModuleReports *modules)
{
    return frame->role != ROLE_INTERPRETER &&
           (frame->role == ROLE_MACHINERY || in_system_library(frame, modules) ||
            is_rust_primitive(frame->function));
}

/* In a static program, roles do not tell libc's inner functions, such as __lll_lock_wait and
 * do_futex_wait, from the program's own. */
static bool may_be_libc(const char *name)
{
    return !name || *name == '_' || strstr(name, "futex") || entry_by_name(name).kind;
}

WaitEntry wait_entry_of(const Dump *dump, const Frames *frames, const ModuleReports *modules)
{
    bool is_static = dump->auxv.size && !dump_auxv(dump, AT_BASE), is_raw = false;
    for (size_t i = 0; i < frames->count && i < WAIT_FRAMES_SEARCHED; i++) {
        const Frame *frame = &frames->items[i];
        const char *name = name_of_work(frame);
        if (!is_runtime(frame, modules) && !(is_static && may_be_libc(name)))
            return (WaitEntry){.is_foreign = is_raw || !i};
        if (!name)
            continue;
        is_raw |= same_text(name, "syscall") || starts_with(name, "runtime.");
        WaitEntry entry = entry_by_name(name);
        if (entry.kind && (!is_raw || entry.is_foreign))
            return entry;
        /* In `syscall < park < Once::call`, the thread runs the once and does not wait for it. */
        if (is_raw && !same_text(name, "syscall") && !strstr(name, "futex"))
            break;
    }
    return (WaitEntry){.is_foreign = is_raw};
}

WaitKind wait_kind_by_import(Process *process, const ThreadReport *thread)
{
    const StackFrame *frames = thread->stack->frames.items;
    for (size_t i = 1; i < thread->stack->frames.count && i < WAIT_FRAMES_SEARCHED; i++) {
        const Module *callee = dump_module_at(process->dump, frames[i - 1].pc);
        if (!callee || callee->is_vdso || dump_module_at(process->dump, frames[i].pc) == callee)
            continue;
        Instruction call = transfer_before(process, frames[i].pc, CALLS);
        const char *import = call.transfer == CALLS ? import_called(process, &call) : NULL;
        return import ? entry_by_name(import).kind : WAIT_NONE;
    }
    return WAIT_NONE;
}
