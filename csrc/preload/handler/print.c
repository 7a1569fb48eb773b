#include "preload/handler/print.h"

#include "preload/handler/memory.h"

enum { MAX_PRINTED_FRAMES = 512, CYCLE_TURNS = 3, FRAMES_BEFORE_SKIP = 24, LONGEST_BUILD_ID = 64 };

static const char *const SIGNAL_NAMES[] = {
    [SIGSEGV] = "SIGSEGV", [SIGBUS] = "SIGBUS",   [SIGILL] = "SIGILL",   [SIGFPE] = "SIGFPE",
    [SIGABRT] = "SIGABRT", [SIGTRAP] = "SIGTRAP", [SIGTERM] = "SIGTERM", [SIGSYS] = "SIGSYS",
};

static const char *const STOP_NAMES[] = {
    [STOP_OUTERMOST] = "outermost",
    [STOP_NO_RULE] = "no-rule",
    [STOP_BAD_MEMORY] = "bad-memory",
    [STOP_LIMIT] = "limit",
};

static void add_part(Line *line, const char *separator, uint64_t value, unsigned width)
{
    line_add(line, separator);
    line_add_digits(line, value, 10, width);
}

static unsigned days_in_month(unsigned year, unsigned month)
{
    static const uint8_t DAYS[] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    bool leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    return DAYS[month] + (month == 1 && leap);
}

/* gmtime takes a lock. */
static void add_time(Line *line, uint64_t time_ms)
{
    uint64_t seconds = time_ms / 1000, days = seconds / 86400;
    unsigned months = 1970 * 12;
    for (; days >= days_in_month(months / 12, months % 12); months++)
        days -= days_in_month(months / 12, months % 12);
    add_part(line, " time=", months / 12, 4);
    add_part(line, "-", months % 12 + 1, 2);
    add_part(line, "-", days + 1, 2);
    add_part(line, "T", seconds / 3600 % 24, 2);
    add_part(line, ":", seconds / 60 % 60, 2);
    add_part(line, ":", seconds % 60, 2);
    add_part(line, ".", time_ms % 1000, 3);
    line_add(line, "Z");
}

/* SI_KERNEL has no address, as for a non-canonical pointer on x86-64. */
static bool has_address(const siginfo_t *info)
{
    return is_fault(info) && info->si_code != SI_KERNEL;
}

static void print_signal(Crash *crash)
{
    const siginfo_t *info = crash->info;
    Line *line = printer_begin(&crash->printer, "crash ");
    line_add(line, SIGNAL_NAMES[info->si_signo]);
    line_add_number(line, " signal=", info->si_signo);
    line_add_number(line, " code=", info->si_code);
    if (has_address(info))
        line_add_address(line, " address=", (uintptr_t)info->si_addr);
    line_add_number(line, " pid=", crash->pid);
    line_add_number(line, " tid=", crash->crashed.thread.tid);
    if (info->si_code == SI_USER || info->si_code == SI_TKILL || info->si_code == SI_QUEUE) {
        line_add_number(line, " sender=", info->si_pid);
        line_add_number(line, " uid=", info->si_uid);
    }
    add_time(line, crash->time_ms);
    printer_end(&crash->printer);
}

static void add_access(Line *line, const SlimMapping *mapping)
{
    line_add(line, " access=");
    if (!mapping) {
        line_add(line, "unmapped");
        return;
    }
    line_add(line, mapping->flags & PF_R ? "r" : "-");
    line_add(line, mapping->flags & PF_W ? "w" : "-");
    line_add(line, mapping->flags & PF_X ? "x" : "-");
}

/* A fault between the stack pointer and this is within the frames in use, and so an overflow. */
static uintptr_t callers_sp(Crash *crash)
{
    enum { CALLERS = 4 };
    Frame frame = {0};
    uintptr_t sp = 0;
    unwind_begin(&crash->unwinder, &crash->maps, crash->crashed.context);
    for (int i = 0; i <= CALLERS && !frame.signal_frame && unwind_next(&crash->unwinder, &frame);
         i++)
        sp = i ? frame.sp : 0;
    return sp;
}

static void print_process(Crash *crash)
{
    Line *line = printer_begin(&crash->printer, "process");
    const Module *program = maps_program(&crash->maps);
    if (program)
        line_add_word(line, " program=", program->path, module_path_length(program));
    line_add_word(line, " thread=", crash->crashed.facts.name, strlen(crash->crashed.facts.name));
    line_add(line, " arch=" ARCH_NAME);
    Registers registers;
    arch_registers(crash->crashed.context, &registers);
    line_add_address(line, " sp=", registers.values[ARCH_SP]);
    uintptr_t callers = callers_sp(crash);
    if (callers)
        line_add_address(line, " callers-sp=", callers);
    const SlimMapping *stack = maps_stack(&crash->maps, registers.values[ARCH_SP]);
    if (stack) {
        line_add_address(line, " stack=", stack->start);
        line_add_address(line, "-", stack->end);
    }
    if (has_address(crash->info) && crash->maps.from_kernel)
        add_access(line, maps_mapping(&crash->maps, (uintptr_t)crash->info->si_addr));
    printer_end(&crash->printer);
}

static void print_text(Crash *crash, const char *kind, uintptr_t address)
{
    const char *text = (const char *)address;
    size_t length = memory_string_length(address, LINE_SIZE);
    while (length && text[length - 1] == '\n')
        length--;
    if (!length)
        return;
    line_add_text(printer_begin(&crash->printer, kind), text, length);
    printer_end(&crash->printer);
}

static void print_cause(Crash *crash)
{
    const Cause *cause = &crash->cause;
    print_text(crash, "abort-message ", cause->abort_text);
    if (!cause->type_name || crash->info->si_signo != SIGABRT)
        return;
    /* gcc marks the names of local types with a star. */
    print_text(crash, "exception ", cause->type_name + (*(const char *)cause->type_name == '*'));
    print_text(crash, "what ", cause->what);
}

static void add_place(Line *line, Module *module, const Frame *frame)
{
    line_add_word(line, " ", module->path, module_path_length(module));
    line_add_address(line, "+", frame->pc - module->start);
    Reader id = module_note(module, "GNU", NT_GNU_BUILD_ID);
    if (id.size && id.size <= LONGEST_BUILD_ID) {
        line_add(line, " build-id=");
        for (size_t i = 0; i < id.size; i++)
            line_add_digits(line, id.bytes[i], 16, 2);
    }
    uintptr_t start;
    const char *name = module_function_at(module, frame_address(frame), &start);
    if (name) {
        line_add_word(line, " name=", name, strcspn(name, "@"));
        line_add_address(line, "+", frame->pc - start);
    }
}

static void print_frame(Crash *crash, size_t number, const Frame *frame)
{
    Line *line = printer_begin(&crash->printer, "");
    line_add_number(line, "#", (int64_t)number);
    line_add_address(line, frame->exact ? " pc " : " ra ", frame->pc);
    Module *module = maps_module(&crash->maps, frame_address(frame));
    if (module)
        add_place(line, module, frame);
    else
        line_add(line, " ?");
    if (frame->by_frame_pointer)
        line_add(line, " trust=frame-pointer");
    if (frame->signal_frame)
        line_add(line, " signal-frame");
    printer_end(&crash->printer);
}

static void print_skip(Crash *crash, size_t count, size_t cycle)
{
    if (!count)
        return;
    Line *line = printer_begin(&crash->printer, "skip");
    line_add_number(line, " frames=", (int64_t)count);
    if (cycle)
        line_add_number(line, " cycle=", (int64_t)cycle);
    printer_end(&crash->printer);
}

static bool repeats(const Crash *crash, size_t number, uintptr_t pc, size_t cycle)
{
    return number >= cycle && crash->recent_pcs[(number - cycle) % LONGEST_CYCLE] == pc;
}

/* The length of a cycle that has been printed often enough, counting this frame; or 0. */
static size_t find_cycle(Crash *crash, size_t number, uintptr_t pc)
{
    for (size_t cycle = 1; cycle <= LONGEST_CYCLE; cycle++) {
        uint32_t *run = &crash->repeats[cycle];
        *run = repeats(crash, number, pc, cycle) ? *run + 1 : 0;
        if (*run >= (CYCLE_TURNS - 1) * cycle && *run + cycle >= FRAMES_BEFORE_SKIP) {
            memset(crash->repeats, 0, sizeof crash->repeats);
            return cycle;
        }
    }
    return 0;
}

static void print_stack(Crash *crash)
{
    size_t number = 0, printed = 0, skipped = 0, cycle = 0;
    /* After int3 the pc may lie in the next function. */
    ucontext_t context = {0};
    context.uc_mcontext = crash->crashed.context->uc_mcontext;
    if (crash->info->si_signo == SIGTRAP && crash->info->si_code == SI_KERNEL)
        arch_repeat_trap(&context);
    unwind_begin(&crash->unwinder, &crash->maps, &context);
    for (Frame frame; unwind_next(&crash->unwinder, &frame); number++) {
        if (cycle && !repeats(crash, number, frame.pc, cycle)) {
            print_skip(crash, skipped, cycle);
            skipped = cycle = 0;
        }
        if (cycle || printed == MAX_PRINTED_FRAMES) {
            skipped++;
        } else {
            print_frame(crash, number, &frame);
            printed++;
            cycle = find_cycle(crash, number, frame.pc);
        }
        crash->recent_pcs[number % LONGEST_CYCLE] = frame.pc;
    }
    print_skip(crash, skipped, cycle);
    Line *line = printer_begin(&crash->printer, "end");
    line_add_number(line, " frames=", (int64_t)number);
    line_add(line, " stop=");
    line_add(line, STOP_NAMES[crash->unwinder.stop]);
    printer_end(&crash->printer);
}

void print_crash(Crash *crash)
{
    print_signal(crash);
    print_process(crash);
    print_cause(crash);
    print_stack(crash);
}
