#include "languages/go/death.h"

#include "base/text.h"
#include "languages/go/code.h"
#include "languages/go/panic_value.h"
#include "languages/go/tasks.h"
#include "log/line.h"

enum { THROW_FRAME_MAX = 256 };

static const char THROWING_FUNCTIONS[] = "runtime.throw runtime.fatal";
static const char DEADLOCK[] = "all goroutines are asleep - deadlock!";

/* The outermost physical frame in one of these functions, or NULL. */
static const StackFrame *frame_in(Go *go, const Stack *stack, const char *functions)
{
    const StackFrame *found = NULL;
    const GoCode *previous = NULL;
    VEC_EACH (frame, &stack->frames) {
        const GoCode *code = go_code_at(go, frame->pc, frame->exact);
        if (code != previous && code->name && in_word_list(functions, code->name))
            found = frame;
        previous = code;
    }
    return found;
}

static bool is_from_outside(const Go *go, const Signal *signal)
{
    /* A terminal's SIGQUIT comes from the kernel. */
    return signal->code > 0 ? signal->number == SIGQUIT : signal->sender != go->process->dump->pid;
}

/* To have all threads print their stacks, the runtime sends itself SIGQUIT. Each then sleeps in the
 * handler. In older versions, such as 1.19, it is the last of them that aborts. */
static bool got_fatal_signal(Go *go, const Stack *stack)
{
    if (!stack->interruptions.count || !frame_in(go, stack, "runtime.sighandler"))
        return false;
    const Signal *signal = &VEC_LAST(&stack->interruptions)->signal;
    if (signal->number == SIGQUIT)
        return is_from_outside(go, signal);
    return fatal_or_zero(signal->number) || signal->number == SIGSTKFLT;
}

static void put_signalled_thread_first(Go *go, ThreadReports *threads)
{
    ThreadReport *first = threads->items;
    if (!frame_in(go, first->stack, "runtime.sighandler") || got_fatal_signal(go, first->stack))
        return;
    VEC_EACH (thread, threads) {
        if (!got_fatal_signal(go, thread->stack))
            continue;
        ThreadReport signalled = *thread, aborting = *first;
        /* The others stay sorted. */
        ThreadReport *gap = thread;
        for (; gap > first + 1 && gap[-1].tid > aborting.tid; gap--)
            gap[0] = gap[-1];
        for (; gap < VEC_LAST(threads) && gap[1].tid < aborting.tid; gap++)
            gap[0] = gap[1];
        *gap = aborting;
        *first = signalled;
        return;
    }
}

/* throw prints its argument from a closure in its own frame. That is the address of
 * runtime.throw.func1 and the variables that it uses, of which the string is the first or second.
 */
static const char *fatal_error_of(Go *go, const Stack *stack, Arena *arena)
{
    Dump *dump = go->process->dump;
    const StackFrame *frame = frame_in(go, stack, THROWING_FUNCTIONS);
    const GoCode *thrower = frame ? go_code_at(go, frame->pc, frame->exact) : NULL;
    if (!thrower || thrower->frame_size <= 0)
        return NULL;
    uint64_t word = dump->arch->word,
             size = min_u64((uint32_t)thrower->frame_size, THROW_FRAME_MAX);
    for (uint64_t at = frame->sp; at - frame->sp < size; at += word) {
        const GoCode *closure = go_code_at(go, dump_word(dump, at), true);
        if (closure->is_entry && starts_with(closure->name, thrower->name))
            return go_string_at(go->process, at + word, arena)
                       ?: go_string_at(go->process, at + 2 * word, arena);
    }
    return NULL;
}

const Goroutine *find_culprit(Go *go, Analysis *analysis)
{
    if (go->process->dump->signal.number == SIGABRT)
        put_signalled_thread_first(go, &analysis->report.threads);
    const Stack *stack = crashed_thread(analysis)->stack;
    analysis->handler_aborts = got_fatal_signal(go, stack);
    if (analysis->handler_aborts && is_from_outside(go, &VEC_LAST(&stack->interruptions)->signal))
        return NULL;
    const Goroutine *running = goroutine_of(go, stack, &(size_t){0});
    if (!frame_in(go, stack, "runtime.dieFromSignal") && !analysis->handler_aborts)
        return NULL;
    if (running || !same_text(fatal_error_of(go, stack, &go->arena), DEADLOCK))
        return running;
    /* No goroutine runs, so it goes by the main one. */
    VEC_EACH (goroutine, &go->goroutines) {
        if (goroutine->id == 1)
            return goroutine;
    }
    return NULL;
}

/* Where a fault cannot become a panic, as in C code before Go 1.21, sigpanic throws. The signal is
 * then recorded in the goroutine whose stack it came on. */
static void explain_fault(Go *go, const Stack *stack, const Goroutine *goroutine, Cause *cause)
{
    Dump *dump = go->process->dump;
    const StackFrame *frame = frame_in(go, stack, "runtime.sigpanic");
    if (!frame || !goroutine)
        return;
    const GoLayout *layout = goroutine->module->layout;
    uint64_t g = stack_holds(goroutine->stack, frame->sp) ? goroutine->address
                                                          : dump_word(dump, goroutine->m);
    uint64_t number = 0, code = dump_word(dump, g + layout->signal_code);
    uint64_t address =
        dump_word(dump, g + layout->signal_code + ADDRESS_AFTER_CODE * (uint64_t)layout->word);
    dump_read_uint(dump, g + layout->signal, 4, &number);
    if (number != SIGSEGV && number != SIGBUS && number != SIGFPE)
        return;
    cause->signal = (Signal){(int)number, true, (int)code, .address = address};
    cause->has_address = number != SIGFPE && code != SI_KERNEL;
    cause->kind = number == SIGFPE                              ? KIND_DIVISION_BY_ZERO
                  : number == SIGBUS                            ? KIND_BUS_ERROR
                  : cause->has_address && is_near_null(address) ? KIND_NULL_DEREFERENCE
                                                                : KIND_BAD_ACCESS;
}

void explain_death(Go *go, Analysis *analysis)
{
    Cause *cause = &analysis->cause;
    Arena *arena = &analysis->report.arena;
    const Stack *stack = crashed_thread(analysis)->stack;
    if (cause->signal.number != SIGABRT || !frame_in(go, stack, "runtime.dieFromSignal"))
        return;
    const Goroutine *goroutine = goroutine_of(go, stack, &(size_t){0});
    const char *fatal = fatal_error_of(go, stack, arena);
    if (fatal) {
        cause->message = arena_printf(arena, "fatal error: %s", fatal);
        cause->kind = same_text(fatal, DEADLOCK)           ? KIND_DEADLOCK
                      : same_text(fatal, "stack overflow") ? KIND_STACK_OVERFLOW
                                                           : KIND_ABORT;
        if (same_text(fatal, "fault") || starts_with(fatal, "unexpected signal"))
            explain_fault(go, stack, goroutine, cause);
    } else if (frame_in(go, stack, "runtime.fatalpanic")) {
        cause->kind = KIND_PANIC;
        cause->message = goroutine ? go_panic_message(go->process, goroutine, arena) : NULL;
    }
}
