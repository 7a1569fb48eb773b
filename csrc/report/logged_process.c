/* From a trace to the modules, thread and stack that a core would have given. */
#include <signal.h>

#include "arch/processors.h"
#include "cause/cause.h"
#include "report/logged_process.h"
#include "symbolize/candidates.h"
#include "symbolize/place.h"
#include "unwind/instruction.h"
#include "unwind/stopped.h"

enum { FRAMES_MAX = 1 << 22 };
/* Every stack needs a frame while it is analysed, and Python's logs have only its own. */
static const uint64_t NO_NATIVE_FRAME = INVENTED_ADDRESSES;

typedef struct {
    Module module;
    Binary *binary;
} Loaded;

static void warn(void *report, const char *text)
{
    report_warn(report, "%s", text);
}

static const char *module_name(Dump *dump, const char *path)
{
    const char *name = base_name(path);
    return arena_strndup(&dump->arena, name,
                         strlen(name) - (ends_with(name, ".debug") ? strlen(".debug") : 0));
}

/* False if the frame's module is unknown. */
static bool describe_module(Process *process, const LogFrame *frame, const Place *place,
                            Loaded *loaded)
{
    const ElfFile *file = place->binary ? place->binary->code ?: place->binary->debug : NULL;
    const char *path = frame->module ?: file ? file->path : NULL;
    bool has_start =
        place->binary || frame->base == FROM_MODULE_START || frame->base == FROM_LINK_ZERO;
    if (!path || !has_start)
        return false;
    Module module = {place->extent.start, place->extent.end, place->code,
                     module_name(process->dump, path), arena_strdup(&process->dump->arena, path)};
    if (frame->build_id)
        module.build_id = *frame->build_id;
    if (module.start == module.end) {
        module.start = frame->address - frame->offset;
        module.end = frame->address + 1;
        module.code = (Range){frame->address - 1, module.end};
    }
    module.is_vdso = strstr(path, "vdso") && !file;
    /* Given only a name, a search finds nothing: what is at the path has been ruled out. */
    Binary *binary =
        place->binary ?: session_binary(process->session, &(Module){.name = module.name}, NULL);
    *loaded = (Loaded){module, binary};
    return binary && module.name && module.path;
}

/* gdb names a frame's library but gives no offset, so the library is taken to start at the page of
 * its lowest frame. `lowest` has that frame by the library's name. */
static bool describe_library(Process *process, const LogFrame *frame, const Map *lowest,
                             Loaded *loaded)
{
    const LogFrame *first = frame->library && !frame->lacks_address && frame->address
                                ? map_get(lowest, hash_string(0, frame->library))
                                : NULL;
    if (!first)
        return false;
    LogFrame based = *frame;
    based.module = frame->library;
    based.base = FROM_MODULE_START;
    based.offset = frame->address - (first->address - 1) / DUMP_PAGE * DUMP_PAGE;
    return describe_module(process, &based, &(Place){0}, loaded);
}

static bool is_program(const LogTrace *trace, const char *path)
{
    if (trace->format == LOG_HANDLER || trace->format == LOG_TOMBSTONE)
        return same_text(path, trace->program);
    return !is_library_name(path);
}

/* A program that has no frames still counts in some fingerprints. Its extent is empty. */
static bool describe_program(Process *process, Loaded *loaded)
{
    const LogTrace *trace = process->dump->log;
    Module module = {.path = trace->program};
    if (!trace->program || trace->format == LOG_HANDLER || trace->format == LOG_KERNEL ||
        !(module.name = module_name(process->dump, module.path)))
        return false;
    *loaded =
        (Loaded){module, session_binary(process->session, &(Module){.name = module.name}, NULL)};
    return loaded->binary != NULL;
}

static bool gather_modules(Process *process, const Place *places)
{
    Dump *dump = process->dump;
    const LogTrace *trace = dump->log;
    AUTO_VEC VEC(Loaded) all = {0};
    CLEANUP(map_free) Map lowest = {0};
    VEC_EACH (frame, &trace->frames) {
        uint64_t key = frame->library ? hash_string(0, frame->library) : 0;
        const LogFrame *other = key ? map_get(&lowest, key) : NULL;
        if (key && frame->address && (!other || frame->address < other->address))
            map_add(&lowest, key, frame);
    }
    bool has_program = false;
    Loaded found;
    for (size_t i = 0; i < trace->frames.count; i++) {
        const LogFrame *frame = &trace->frames.items[i];
        if (!describe_module(process, frame, &places[i], &found) &&
            !describe_library(process, frame, &lowest, &found))
            continue;
        has_program |= is_program(trace, found.module.path);
        if (!VEC_PUSH(&all, found))
            return false;
    }
    if (!has_program && describe_program(process, &found) && !VEC_PUSH(&all, found))
        return false;
    if (!VEC_SORT(&all) ||
        !(process->binaries = allocated(calloc(all.count + 1, sizeof(Binary *)))))
        return false;
    Module *last = NULL;
    VEC_EACH (loaded, &all) {
        const Module *next = &loaded->module;
        if (last && last->start == next->start) {
            last->end = max_u64(last->end, next->end);
            last->code = (Range){min_u64(last->code.start, next->code.start),
                                 max_u64(last->code.end, next->code.end)};
            continue;
        }
        process->binaries[dump->modules.count] = loaded->binary;
        if (!VEC_PUSH(&dump->modules, *next))
            return false;
        last = VEC_LAST(&dump->modules);
    }
    VEC_EACH (module, &dump->modules) {
        if (is_program(trace, module->path))
            dump->executable = module;
    }
    dump->command = trace->program ? base_name(trace->program) : NULL;
    return true;
}

static const Arch *find_arch(Dump *dump, const Place *places)
{
    const LogTrace *trace = dump->log;
    const Arch *arch = arch_named(trace->arch);
    for (size_t i = 0; !arch && i < trace->frames.count; i++)
        arch = places[i].arch;
    return arch ?: &UNKNOWN_ARCH;
}

/* The mappings that the log tells of, or implies: the program ran at each frame's address, unless
 * it faulted there. */
static bool list_segments(Dump *dump)
{
    const LogTrace *trace = dump->log;
    bool listed = true;
    if (trace->stack.start < trace->stack.end)
        listed &= VEC_PUSH(&dump->segments,
                           (Segment){trace->stack.start, trace->stack.end, .flags = PF_R | PF_W});
    const char *access = trace->access;
    if (trace->has_address && access && strlen(access) == 3 &&
        !dump_segment_at(dump, trace->address)) {

        listed &= VEC_PUSH(&dump->segments, (Segment){trace->address, trace->address + 1,
                                                      .flags = segment_flags_of(access)});
    }
    VEC_EACH (frame, &trace->frames) {
        bool faulted =
            (trace->signal == SIGSEGV && trace->has_address && trace->address == frame->address) ||
            !frame->address;
        if (!faulted && !dump_module_at(dump, frame->address))
            listed &= VEC_PUSH(&dump->segments,
                               (Segment){frame->address, frame->address + 1, .flags = PF_X});
    }
    if (trace->format == LOG_PYTHON)
        listed &= VEC_PUSH(&dump->segments,
                           (Segment){NO_NATIVE_FRAME, NO_NATIVE_FRAME + 1, .flags = PF_X});
    return listed && VEC_SORT(&dump->segments);
}

/* A handler of the program's own prints its frames too. */
static void set_handler_aside(LogTrace *trace)
{
    size_t end = 0;
    for (size_t i = 1; !end && i < trace->frames.count; i++) {
        const LogFrame *frame = &trace->frames.items[i];
        end = frame[-1].kind == ADDRESS_TRAMPOLINE && !frame->aside ? i : 0;
    }
    for (size_t i = 0; i < end; i++)
        trace->frames.items[i].aside = true;
}

static Trust trust_of(const Dump *dump, const LogFrame *logged, const Stack *stack)
{
    if (logged->kind == ADDRESS_EXACT)
        return TRUST_CONTEXT;
    /* After a call through a bad pointer there are no unwind rules, so the caller was guessed. */
    if (stack->frames.count && !dump_is_code(dump, VEC_LAST(&stack->frames)->pc))
        return TRUST_SCAN;
    return logged->by_frame_pointer ? TRUST_FRAME_POINTER : TRUST_CFI;
}

static bool may_be_waiting(const char *function)
{
    static const char *const words[] = {"wait",  "poll",    "select",     "sleep",
                                        "pause", "futex",   "read",       "accept",
                                        "recv",  "syscall", "sigsuspend", NULL};
    bool is_libc = function && !starts_with(function, "_Z") &&
                   (*function == '_' || !strpbrk(function, ":_") || strstr(function, "wait"));
    return is_libc && contains_any(function, words);
}

/* The log has only the last signal. A handler that raises a fault's signal is passing it on. In a
 * stack from a core, one that aborts is taken to have got a fault, unless the thread was waiting:
 * otherwise all of the program's crashes would be one bug, in its handler. */
static Interruption interruption_before(const Dump *dump, const LogFrame *interrupted)
{
    const LogTrace *trace = dump->log;
    int fault = trace->signal != SIGABRT && trace->signal != SIGTERM ? trace->signal : 0;
    if (trace->signal == SIGABRT && trace->has_innermost_frames &&
        !may_be_waiting(interrupted->name))
        fault = SIGSEGV;
    return (Interruption){.last_fault.number = fault, .registers.pc = interrupted->address};
}

static bool list_frames(const Dump *dump, const LogThread *thread, Stack *stack)
{
    const LogTrace *trace = dump->log;
    bool is_cut = thread->is_cut || (trace->is_cut && thread->crashed), after_gap = false;
    *stack = (Stack){.smashed = -1, .stop = is_cut ? STOP_MEMORY_MISSING : STOP_OUTERMOST};
    for (size_t index = thread->frames.start; index < thread->frames.end; index++) {
        const LogFrame *logged = &trace->frames.items[index];
        /* Inlined frames come later, from the module's file or else from the log. */
        if (logged->aside || (is_inlined(trace, logged) && index + 1 < thread->frames.end))
            continue;
        if (stack->frames.count && VEC_LAST(&stack->frames)->is_trampoline &&
            !VEC_PUSH(&stack->interruptions, interruption_before(dump, logged)))
            return false;
        StackFrame frame = {logged->address,
                            stack->frames.count ? max_u64(trace->callers_sp, trace->sp) : trace->sp,
                            trust_of(dump, logged, stack),
                            logged->kind != ADDRESS_RETURN,
                            logged->kind == ADDRESS_TRAMPOLINE,
                            after_gap};
        if (!VEC_PUSH(&stack->frames, frame))
            return false;
        bool repeats = logged->cycle && logged->cycle <= stack->frames.count &&
                       stack->frames.count + logged->skipped <= FRAMES_MAX;
        after_gap = logged->skipped && !repeats;
        for (uint64_t i = 0; repeats && i < logged->skipped; i++) {
            if (!VEC_PUSH(&stack->frames, stack->frames.items[stack->frames.count - logged->cycle]))
                return false;
        }
    }
    return stack->frames.count ||
           VEC_PUSH(&stack->frames, (StackFrame){NO_NATIVE_FRAME, .exact = true});
}

static bool add_threads(Analysis *analysis)
{
    Dump *dump = analysis->process.dump;
    const LogTrace *trace = dump->log;
    size_t count = trace->format == LOG_GO ? 1 : trace->threads.count;
    if (!VEC_RESERVE(&analysis->stacks, count) || !VEC_RESERVE(&dump->threads, count))
        return false;
    for (size_t i = 0; i < count; i++) {
        const LogThread *logged = &trace->threads.items[i];
        Stack *stack = &analysis->stacks.items[analysis->stacks.count++];
        if (!list_frames(dump, logged, stack))
            return false;
        Thread *thread = &dump->threads.items[dump->threads.count++];
        *thread =
            (Thread){i ? logged->tid : trace->tid, {stack->frames.items[0].pc}, .syscall = -1};
        if (!VEC_PUSH(&analysis->report.threads,
                      (ThreadReport){thread->tid, .thread = thread, .stack = stack}))
            return false;
    }
    return true;
}

static void describe_signal(Analysis *analysis)
{
    Dump *dump = analysis->process.dump;
    const LogTrace *trace = dump->log;
    Stack *stack = analysis->stacks.items;
    Registers *registers = &dump->threads.items[0].registers;
    /* Move the pc back onto the breakpoint. For the kernel's lines and a newer handler's, that is
     * done already. */
    uint64_t *pc = &stack->frames.items[0].pc;
    if (trace->signal == SIGTRAP && instruction_at(&analysis->process, *pc).transfer != TRAPS)
        *pc -= breakpoint_before(&analysis->process, *pc);
    registers->pc = *pc;
    if (trace->sp)
        register_set(registers, dump->arch->sp, trace->sp);
    dump->pid = trace->pid;
    dump->signal =
        (Signal){trace->signal, trace->has_code, trace->code, trace->sender, trace->address};
    /* Few abort signals come from outside, and these logs cannot tell. */
    if (trace->signal == SIGABRT && !trace->has_code)
        dump->signal = (Signal){SIGABRT, true, SI_TKILL, trace->pid};
    /* A return faults only if the address that it pops is garbage. */
    if (trace->signal == SIGSEGV && !trace->is_overflow && (!trace->has_code || trace->code > 0) &&
        (!trace->has_address || !trace->address) &&
        instruction_at(&analysis->process, registers->pc).transfer == RETURNS)
        stack->smashed = 0;
}

bool open_logged(Analysis *analysis, Dump *dump, Session *session, Progress *progress, Error *error)
{
    analysis->process = (Process){dump, session, progress};
    if (!session_begin_dump(session, dump, progress, error))
        return false;
    CLEANUP(placer_free) Placer placer = {session, progress, dump->folder, warn, &analysis->report};
    AUTO_FREE Place *places = place_trace(&placer, dump->log);
    if (dump->log->format == LOG_BACKTRACE || dump->log->format == LOG_MARKUP)
        set_handler_aside(dump->log);
    if (!places)
        return fail_memory(error);
    dump->arch = find_arch(dump, places);
    dump->code_mask = dump->arch->code_mask;
    if (!gather_modules(&analysis->process, places) || !list_segments(dump) ||
        !add_threads(analysis))
        return fail_memory(error);
    describe_signal(analysis);
    return true;
}

static void forget_invented(const LogTrace *trace, Frames *frames)
{
    size_t kept = 0;
    VEC_EACH (frame, frames) {
        if (frame->pc == NO_NATIVE_FRAME)
            continue;
        if (is_invented(frame->pc) || (trace->lacks_addresses && frame->module))
            frame->pc = 0;
        frames->items[kept++] = *frame;
    }
    frames->count = kept;
}

void finish_logged(Analysis *analysis)
{
    const LogTrace *trace = analysis->process.dump->log;
    Report *report = &analysis->report;
    VEC_EACH (thread, &report->threads) {
        thread->name = trace->threads.items[thread - report->threads.items].name;
        forget_invented(trace, &thread->frames);
    }
    VEC_EACH (module, &report->modules) {
        uint64_t start = trace->lacks_addresses ? module->start : 0;
        module->start -= start;
        module->end -= start;
    }
    char name[16];
    if (trace->signal_is_assumed)
        report->crash.signal = NULL;
    else if (trace->signal && trace->has_innermost_frames)
        report->crash.signal = arena_strdup(&report->arena, signal_name(trace->signal, name));
    if (trace->signal_is_assumed || trace->format == LOG_RUST || trace->has_innermost_frames)
        report->crash.sender = trace->sender ? report->crash.sender : NULL;
    /* Without a function's name, the id rests on a line number. */
    report->fingerprint.weak |= has_only_place(trace);
}
