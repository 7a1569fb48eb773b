#include "preload/handler/keep_cause.h"

#include "layout/fatal_line.h"
#include "layout/filesystem_error.h"
#include "layout/sanitizer_report.h"
#include "preload/handler/memory.h"

#define WORD sizeof(uintptr_t)

enum {
    EXCEPTION_HEADER_SIZE = WORD == 8 || ARCH_IS_ARM32 ? 128 : 96,
    LARGEST_EXCEPTION = 512,
    KEPT_TYPES = 64,
    THUNK_OFFSETS = 8, /* words before a vtable, which a thunk for what() may read */
    ABORT_DEPTH = 32,
    LARGEST_PANIC_FRAME = 1024,
    LOGGING_STACK = 32 << 10,
    LOG_BUFFERS = 1024,
    SANITIZER_HEADING = 256,
};

/* Type information is constant, but the file's copy lacks its relocations. */
static void keep_type(Keeper *keeper, uintptr_t type, int *budget)
{
    if (--*budget < 0)
        return;
    uintptr_t sort_slot = memory_word(type) - WORD, sort = memory_word(sort_slot);
    keep(keeper, type, 2 * WORD + 8);
    keep_string(keeper, memory_word(type + WORD));
    keep(keeper, sort_slot, WORD);
    keep(keeper, sort, 2 * WORD);
    const char *sort_name = memory_string(memory_word(sort + WORD), LONGEST_MESSAGE);
    if (!sort_name)
        return;
    keep_string(keeper, (uintptr_t)sort_name);
    uint32_t bases = 0;
    if (strstr(sort_name, "__si_class_type_info"))
        keep_type(keeper, memory_word(type + 2 * WORD), budget);
    else if (strstr(sort_name, "__vmi_class_type_info"))
        memory_read(type + 2 * WORD + 4, &bases, sizeof bases);
    for (uintptr_t entry = type + 2 * WORD + 8; bases-- && *budget > 0; entry += 2 * WORD) {
        keep(keeper, entry, 2 * WORD);
        keep_type(keeper, memory_word(entry), budget);
    }
}

/* Uses the size in glibc's malloc header, so that neighbouring blocks stay out of the core. */
static size_t exception_size(uintptr_t object)
{
    size_t block = memory_word(object - EXCEPTION_HEADER_SIZE - WORD) & ~(size_t)7;
    size_t size = block - WORD - EXCEPTION_HEADER_SIZE;
    return size <= LARGEST_EXCEPTION ? size : 2 * WORD;
}

static void keep_filesystem_text(Keeper *keeper, uintptr_t record)
{
    for (uintptr_t slot = record; slot - record < FILESYSTEM_RECORD_WORDS * WORD; slot += WORD) {
        char start[sizeof FILESYSTEM_ERROR - 1];
        if (memory_read(memory_word(slot), start, sizeof start) &&
            memcmp(start, FILESYSTEM_ERROR, sizeof start) == 0) {
            keep(keeper, slot - 2 * WORD, 3 * WORD); /* libc++ has the pointer last in a string */
            keep_string(keeper, memory_word(slot));
            return;
        }
    }
}

/* For a what() of the class's own, which may return any of them. */
static void keep_members(Keeper *keeper, const Cause *cause)
{
    uintptr_t object = cause->exception_object, end = object + exception_size(object);
    uintptr_t start = cause->has_other_base ? cause->standard_base : object;
    uintptr_t record = cause->standard_base + FILESYSTEM_RECORD_MEMBER * WORD;
    if (start < end)
        keep_range(keeper, (SlimRange){start, end});
    if (record < end)
        keep_filesystem_text(keeper, memory_word(record));
    /* A member may be a vtable, which leads to what(), or the text that it returns. */
    for (uintptr_t member = start; member < end; member += WORD) {
        uintptr_t target = memory_word(member);
        if (maps_module(&keeper->crash->maps, target))
            keep(keeper, target, 3 * WORD);
        else
            keep_string(keeper, target);
    }
}

/* Members may be private data, so as few are kept as the text allows. */
static void keep_exception(Keeper *keeper, const Cause *cause)
{
    uintptr_t object = cause->exception_object, base = cause->standard_base;
    keep(keeper, cause->exception_slot, 2 * WORD);
    keep(keeper, cause->exception_header, EXCEPTION_HEADER_SIZE);
    keep(keeper, object - EXCEPTION_HEADER_SIZE, EXCEPTION_HEADER_SIZE);
    keep_type(keeper, cause->type_info, &(int){KEPT_TYPES});
    if (!base) {
        const char *name = (const char *)cause->type_name;
        if (strcmp(name, "PKc") == 0 || strcmp(name, "Pc") == 0 ||
            strstr(name, "NSt7__cxx1112basic_stringIc") == name) {
            keep(keeper, object, WORD);
            keep_string(keeper, memory_word(object));
        }
        return;
    }
    for (size_t i = 0; i < cause->layout_count; i++)
        keep(keeper, cause->layout_words[i], WORD);
    keep(keeper, base, cause->what ? 2 * WORD : WORD);
    keep(keeper, memory_word(base) - THUNK_OFFSETS * WORD, (THUNK_OFFSETS + 3) * WORD);
    if (cause->what)
        keep_string(keeper, cause->what);
    else
        keep_members(keeper, cause);
}

/* Rust's formatted message is a String in the frame that calls the panic hook. */
static void keep_strings_of_frame(Keeper *keeper, uintptr_t start, uintptr_t end)
{
    for (uintptr_t slot = start; slot < end && slot - start < LARGEST_PANIC_FRAME; slot += WORD) {
        uintptr_t before = memory_word(slot - WORD), next = memory_word(slot + WORD);
        uintptr_t after = memory_word(slot + 2 * WORD);
        /* The capacity comes before or after the pointer, as the compiler chooses. */
        bool capacity_first = next <= before && before <= LONGEST_MESSAGE;
        if (capacity_first || (after <= next && next <= LONGEST_MESSAGE))
            keep(keeper, memory_word(slot), capacity_first ? next : after);
    }
}

static void keep_panic(Keeper *keeper)
{
    Crash *crash = keeper->crash;
    unwind_begin(&crash->unwinder, &crash->maps, crash->crashed.context);
    bool calls_hook = false;
    uintptr_t aborting = 0;
    Frame frame;
    for (int depth = 0; depth < ABORT_DEPTH && unwind_next(&crash->unwinder, &frame); depth++) {
        if (calls_hook)
            keep_strings_of_frame(keeper, frame.sp, crash->unwinder.frame.sp);
        Module *module = maps_module(&crash->maps, frame_address(&frame));
        uintptr_t start;
        const char *name =
            module ? module_function_at(module, frame_address(&frame), &start) : NULL;
        calls_hook = name && strstr(name, "panic_with_hook");
        aborting = name && strstr(name, "panic_abort") ? frame.sp : 0;
    }
    /* Some builds of panic_abort have no unwind tables. The message is then just above its
     * frame. */
    if (aborting)
        keep_strings_of_frame(keeper, aborting, aborting + LARGEST_PANIC_FRAME);
}

/* Another handler, perhaps on a stack of its own, may have raised the signal again. */
static uintptr_t first_signals_sp(Crash *crash)
{
    unwind_begin(&crash->unwinder, &crash->maps, crash->crashed.context);
    uintptr_t sp = 0;
    Frame frame;
    for (int depth = 0; depth < ABORT_DEPTH && unwind_next(&crash->unwinder, &frame); depth++)
        sp = frame.exact ? frame.sp : sp;
    return sp;
}

static void keep_sanitizer_report(Keeper *keeper, uintptr_t buffer)
{
    size_t size = memory_extent(buffer, SANITIZER_REPORT_MAX);
    keep(keeper, buffer, sanitizer_history_end((const char *)buffer, size) ?: SANITIZER_HEADING);
}

/* A LogMessage on the stack points to a buffer with the line. In a stripped program no name tells
 * which frame has it, so each pointer near the top is tried. */
static void keep_fatal_line(Keeper *keeper)
{
    Crash *crash = keeper->crash;
    uintptr_t sp = first_signals_sp(crash) & -WORD;
    uintptr_t end = sp + memory_extent(sp, LOGGING_STACK);
    for (uintptr_t slot = sp, tried = 0; slot < end && tried < LOG_BUFFERS; slot += WORD) {
        uintptr_t buffer = memory_word(slot);
        if ((buffer >= sp && buffer < end) || !maps_allow(&crash->maps, buffer, PF_W))
            continue;
        tried++;
        /* AddressSanitizer's copy of its report starts with a line of '=', and then the finding. */
        if (buffer % SMALLEST_PAGE == 0 && memory_word(buffer) == UINTPTR_MAX / 0xff * '=')
            keep_sanitizer_report(keeper, buffer);
        FatalLine line;
        if (fatal_line_find((const char *)buffer, memory_extent(buffer, FATAL_LINE_REACH), &line)) {
            keep(keeper, buffer + line.start, line.end + 1 - line.start);
            crash->redactor.secrets.published =
                reader_over((const char *)buffer + line.start, line.end - line.start);
        }
    }
}

void keep_cause(Keeper *keeper)
{
    const Cause *cause = &keeper->crash->cause;
    keep(keeper, cause->abort_variable, WORD);
    keep(keeper, cause->abort_record, sizeof(unsigned));
    keep_string(keeper, cause->abort_text);
    if (cause->exception_header)
        keep_exception(keeper, cause);
    if (keeper->crash->info->si_signo != SIGABRT)
        return;
    keep_panic(keeper);
    keep_fatal_line(keeper);
}
