#include "slim/memory.h"

#include <signal.h>

#include "cause/exception.h"
#include "cause/fatal_log.h"
#include "cause/panic.h"
#include "dump/dynamic.h"
#include "dump/link_map.h"
#include "dump/runtimes.h"
#include "dump/start_up.h"
#include "layout/ring.h"

enum {
    RED_ZONE = 128,
    /* Kept above the last frame: of a whole stack, of one that a signal handler ran on, and of one
     * that has to be searched. */
    WHOLE_STACK_MARGIN = 32,
    SIGNAL_STACK_MARGIN = 1024,
    BROKEN_STACK_MARGIN = 256 << 10,
    /* A step that is longer than these leads to another stack. */
    SIGNAL_FRAME_MAX = 16 << 10,
    FRAME_MAX = 16 << 20,
    THREAD_TOP_MAX = 64 << 10,
    START_UP_MAX = 8 << 20,
    VARIABLES_MAX = 1 << 16,
    VARIABLE_MAX = 1 << 20,
    AUXV_SIZE_MAX = 1024,
    DYNAMIC_MAX = 4096,
    OFFSET_TABLE_MAX = 1 << 20,
    LOADER_DATA_MAX = 64 << 10,
    NAMELESS_FRAMES_SEARCHED = 16,
};

static void keep(void *dump, uint64_t address, uint64_t size)
{
    read_log_add(((Dump *)dump)->copied, address, size);
}

static Range find_start_up(Dump *dump)
{
    uint64_t start = dump_auxv(dump, AT_RANDOM);
    const Segment *segment = start ? dump_segment_at(dump, start) : NULL;
    return segment ? (Range){start, segment->end} : (Range){0};
}

/* Whether the segment is only a stack: the main one, or one that ends with the thread's descriptor.
 * A coroutine's is part of the heap. */
static bool is_only_stack(const SlimMemory *memory, const Segment *segment, const Thread *thread)
{
    return segment->end == memory->start_up.end ||
           segment->end - thread->thread_pointer <= THREAD_TOP_MAX;
}

/* Zeroes all but the pointers, which are all that a scan for return addresses needs. */
static void keep_only_pointers(SlimMemory *memory, Dump *dump, Range range)
{
    uint64_t word = dump->arch->word;
    read_log_add(&memory->zeroed, range.start, range.end - range.start);
    for (uint64_t at = range.start / word * word; at < range.end && at + word > at; at += word) {
        uint64_t value = dump_peek_word(dump, at);
        if (dump_segment_at(dump, value) || dump_is_code(dump, value & dump->code_mask))
            keep(dump, at, word);
    }
}

/* `frames` spans the stack pointers of frames that share a stack. */
static void keep_stack_part(SlimMemory *memory, Dump *dump, const Thread *thread, Range frames,
                            uint64_t margin)
{
    const Segment *stack = dump_stack_at(dump, frames.start);
    if (!stack)
        return;
    uint64_t low = max_u64(frames.start, stack->start), below = low - stack->start;
    uint64_t high = min_u64(max_u64(frames.end, low), stack->end);
    Range kept = {low - min_u64(below, RED_ZONE), high + min_u64(stack->end - high, margin)};
    /* Add a page of zeros below, or the start of the kept part would look like the stack's
     * limit. */
    if (thread == dump->threads.items)
        read_log_add(&memory->zeroed, low - min_u64(below, DUMP_PAGE), min_u64(below, DUMP_PAGE));
    if (margin == BROKEN_STACK_MARGIN && !is_only_stack(memory, stack, thread)) {
        keep_only_pointers(memory, dump, (Range){high, kept.end});
        kept.end = min_u64(kept.end, high + SIGNAL_STACK_MARGIN);
    }
    keep(dump, kept.start, kept.end - kept.start);
    read_log_add(&memory->stacks, kept.start, kept.end - kept.start);
}

static void keep_stack(SlimMemory *memory, Dump *dump, const ThreadReport *thread)
{
    const Stack *stack = thread->stack;
    uint64_t sp = thread->thread->registers.value[dump->arch->sp], longest_step = FRAME_MAX;
    Range part = {sp, sp};
    const Segment *segment = dump_stack_at(dump, sp);
    VEC_EACH (frame, &stack->frames) {
        /* The frame that overflows a stack may reach far below it. */
        bool leaves_guard = segment && part.end < segment->start && frame->sp >= part.end;
        if (!segment || frame->sp > segment->end || frame->is_on_other_stack ||
            (frame->sp - part.end > longest_step && !leaves_guard)) {
            keep_stack_part(memory, dump, thread->thread, part, SIGNAL_STACK_MARGIN);
            part.start = frame->sp;
            segment = dump_stack_at(dump, frame->sp);
        }
        part.end = frame->sp;
        longest_step = frame->is_trampoline ? SIGNAL_FRAME_MAX : FRAME_MAX;
    }
    bool whole = stack->stop == STOP_OUTERMOST && stack->smashed < 0 && !stack->crossings.count;
    keep_stack_part(memory, dump, thread->thread, part,
                    whole ? WHOLE_STACK_MARGIN : BROKEN_STACK_MARGIN);
}

/* The GOT shows where a PLT call went, which a later report with debug information needs for tail
 * calls. Part of it follows the dynamic section, in the RELRO segment. */
static void keep_offset_table(Dump *dump, const Module *module)
{
    enum { RESERVED_SLOTS = 3 };
    const Segment *relro = dump_segment_at(dump, module->dynamic);
    if (relro && !(relro->flags & PF_W))
        keep(dump, module->dynamic, min_u64(relro->end - module->dynamic, OFFSET_TABLE_MAX));
    uint64_t table = dynamic_address(dump, module, DT_PLTGOT);
    uint64_t size = RESERVED_SLOTS * (uint64_t)dump->arch->word +
                    dynamic_value(dump, module, DT_PLTRELSZ) /
                        (dynamic_value(dump, module, DT_PLTREL) == DT_RELA ? 3 : 2);
    if (table && size <= OFFSET_TABLE_MAX)
        keep(dump, table, size);
}

static bool keep_offset_tables(Analysis *analysis)
{
    Dump *dump = analysis->process.dump;
    CLEANUP(map_free) Map seen = {0};
    VEC_EACH (thread, &analysis->report.threads) {
        VEC_EACH (frame, &thread->frames) {
            const Module *module = dump_module_at(dump, frame->pc);
            if (!module || !module->dynamic || map_get(&seen, module->start))
                continue;
            if (!map_put(&seen, module->start, module))
                return false;
            keep_offset_table(dump, module);
        }
    }
    return true;
}

static bool keep_modules(Dump *dump)
{
    VEC_EACH (module, &dump->modules) {
        keep(dump, module->start, module->image_size);
        /* A file without a build ID is matched by this section. */
        if (!module->build_id.size || module == dump->executable)
            dynamic_value(dump, module, DT_NULL);
        ring_each_range(&(RingMemory){dump_read_all, dump}, module->start, keep, dump);
    }
    AUTO_VEC LinkMap loaded = {0};
    if (!dump->executable)
        return true;
    keep(dump, dynamic_value(dump, dump->executable, DT_DEBUG), 6 * (uint64_t)dump->arch->word);
    return read_link_map(dump, dump->executable, &loaded);
}

static void keep_variables(Dump *dump, const Module *module)
{
    const Segment *last = dump_segment_at(dump, module->end - 1);
    for (const Segment *segment = last;
         segment && segment >= dump->segments.items && segment->start >= module->code.end;
         segment--) {
        if (module->end - segment->start <= LOADER_DATA_MAX)
            keep(dump, segment->start, module->end - segment->start);
    }
}

/* With glibc's libthread_db, gdb walks a list of thread descriptors that starts in the loader. */
static void keep_thread_list(Process *process)
{
    enum { DESCRIPTOR_MAX = 4096 };
    Dump *dump = process->dump;
    uint32_t size = 0;
    VEC_EACH (module, &dump->modules) {
        bool is_libpthread = starts_with(module->name, "libpthread");
        if (is_libpthread || module->start == dump_auxv(dump, AT_BASE))
            keep_variables(dump, module);
        if (size || (!is_libpthread && !starts_with(module->name, "libc.so") &&
                     (module != dump->executable || dump_auxv(dump, AT_BASE))))
            continue;
        process_read(process, process_symbol(process, module, "_thread_db_sizeof_pthread"), &size,
                     sizeof size);
        dump_word(dump, process_symbol(process, module, "__nptl_rtld_global"));
    }
    VEC_EACH (thread, &dump->threads) {
        if (thread->thread_pointer && size <= DESCRIPTOR_MAX)
            keep(dump, thread->thread_pointer - (dump->arch->tls_above_pointer ? size : 0), size);
    }
}

static bool file_mentions(Process *process, const Module *module, const char *text)
{
    const ElfFile *file = module ? process_binary(process, module)->code : NULL;
    return file && memmem(file->bytes.bytes, file->bytes.size, text, strlen(text));
}

/* The frames that lead to a message have no names in a stripped program. So try each, if the file
 * shows that the program has such frames. */
static void read_unnamed_last_words(Analysis *analysis)
{
    Process *process = &analysis->process;
    const ThreadReport *crashed = crashed_thread(analysis);
    const StackFrame *physical = crashed->stack->frames.items;
    const Module *known = NULL;
    bool has_panics = false, has_checks = false, searched_all;
    size_t tried = 0;
    describe_exception(process, crashed, &analysis->report.arena, &searched_all);
    VEC_EACH (frame, &crashed->frames) {
        if (frame->function || frame->physical + 1 >= crashed->stack->frames.count ||
            tried++ >= NAMELESS_FRAMES_SEARCHED)
            continue;
        const Module *module = dump_module_at(process->dump, frame->pc);
        if (module != known) {
            known = module;
            has_panics = file_mentions(process, module, "RUST_BACKTRACE");
            has_checks = file_mentions(process, module, "Check failure stack trace");
        }
        Range extent = {physical[frame->physical].sp, physical[frame->physical + 1].sp};
        if (has_panics)
            panic_payload_in(process, extent, &analysis->report.arena);
        if (has_checks)
            fatal_line_above(process, extent.start, &analysis->report.arena);
    }
}

static void keep_start_up(SlimMemory *memory, Dump *dump)
{
    AUTO_VEC Strings arguments = {0}, environment = {0};
    read_start_up(dump, &arguments, &environment);
    Range start_up = memory->start_up;
    if (start_up.start)
        keep(dump, start_up.start - AUXV_SIZE_MAX,
             min_u64(start_up.end - start_up.start, START_UP_MAX) + AUXV_SIZE_MAX);
}

static void add_moved_variables(SlimMemory *memory, Dump *dump, uint64_t list)
{
    Text *text = &memory->moved_variables;
    Range start_up = memory->start_up;
    for (uint64_t i = 0, entry; list && i < VARIABLES_MAX && text->size < START_UP_MAX &&
                                (entry = dump_peek_word(dump, list + i * dump->arch->word));
         i++) {
        bool is_moved = entry < start_up.start || entry >= start_up.end;
        const char *variable = is_moved ? dump_string(dump, entry, VARIABLE_MAX) : NULL;
        if (variable)
            text_append(text, variable, strlen(variable) + 1);
    }
}

/* setenv puts variables in the heap, and so does a server that writes its title over them. Some
 * then replace `environ`, and others the entries of the first list. */
static void find_moved_variables(SlimMemory *memory, Process *process)
{
    Dump *dump = process->dump;
    ReadLog *copied = TAKE(dump->copied);
    uint64_t first = find_first_environment(dump);
    add_moved_variables(memory, dump, first);
    VEC_EACH (module, &dump->modules) {
        /* A program that uses libc's variable has the real one. */
        if (module != dump->executable && !is_c_library(module))
            continue;
        uint64_t variable = process_symbol(process, module, "__environ")
                                ?: process_symbol(process, module, "environ");
        uint64_t list = variable ? dump_peek_word(dump, variable) : 0;
        if (list != first)
            add_moved_variables(memory, dump, list);
    }
    if (dump->overwritten_text.size)
        text_append(&memory->moved_variables, dump->overwritten_text.bytes,
                    dump->overwritten_text.size);
    dump->copied = copied;
}

bool slim_memory_choose(SlimMemory *memory, Analysis *analysis, bool with_environment)
{
    Dump *dump = analysis->process.dump;
    memory->start_up = find_start_up(dump);
    text_printf(&memory->message, "%s", analysis->cause.message ?: "");
    VEC_EACH (thread, &analysis->report.threads)
        keep_stack(memory, dump, thread);
    keep_thread_list(&analysis->process);
    if (analysis->cause.signal.number == SIGABRT && !analysis->cause.message)
        read_unnamed_last_words(analysis);
    if (with_environment)
        keep_start_up(memory, dump);
    else
        find_moved_variables(memory, &analysis->process);
    if (dump->lacks_headers && !make_link_map(&analysis->process, memory->made))
        return false;
    return !memory->message.failed && !memory->moved_variables.failed && keep_modules(dump) &&
           keep_offset_tables(analysis) && read_log_finish(&memory->copied) &&
           read_log_finish(&memory->zeroed) && read_log_finish(&memory->stacks);
}

void slim_memory_free(SlimMemory *memory)
{
    for (size_t i = 0; i < MADE_PARTS; i++)
        free(memory->made[i].bytes.bytes);
    free(memory->message.bytes);
    free(memory->moved_variables.bytes);
    VEC_FREE(&memory->copied.ranges);
    VEC_FREE(&memory->zeroed.ranges);
    VEC_FREE(&memory->stacks.ranges);
}
