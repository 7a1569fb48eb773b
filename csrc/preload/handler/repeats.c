#include "preload/handler/repeats.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>

#include "preload/handler/memory.h"
#include "preload/handler/system.h"

enum { HASHED_FRAMES = 64, SEARCHED_WORDS = 1024, LOCK_LIMIT_MS = 2000 };
enum { RECURSION_START = 128, RECURSION_END = RECURSION_START + 2 * LONGEST_CYCLE };

static uint64_t mix(uint64_t hash, uint64_t value)
{
    hash = (hash ^ value) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 29;
}

static uint64_t mix_bytes(uint64_t hash, const void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        hash = mix(hash, ((const uint8_t *)bytes)[i]);
    return hash;
}

/* Without the words that hold a digit: "no order 4711" and "no order 4712" are one crash. */
static uint64_t mix_words(uint64_t hash, const char *text, size_t size)
{
    for (size_t start = 0, end = 0; start < size; start = ++end) {
        bool has_digit = false;
        for (; end < size && text[end] != ' '; end++)
            has_digit |= text[end] >= '0' && text[end] <= '9';
        hash = has_digit ? hash : mix_bytes(hash, text + start, end - start);
    }
    return hash;
}

static uint64_t mix_frame(uint64_t hash, Maps *maps, const Frame *frame)
{
    const Module *module = maps_module(maps, frame_address(frame));
    Reader id = module ? module_note(module, "GNU", NT_GNU_BUILD_ID) : (Reader){0};
    return mix(mix_bytes(hash, id.bytes, id.size), module ? frame->pc - module->start : 0);
}

/* Each run overflows at another point of the recursion, or in something that it calls. So this
 * hashes the set of frames further out. 0 if the stack is not that deep. */
static uint64_t hash_of_recursion(Crash *crash)
{
    uint64_t hash = 0;
    size_t count = 0;
    unwind_begin(&crash->unwinder, &crash->maps, crash->crashed.context);
    Frame frame;
    for (int depth = 0; depth < RECURSION_END; depth++) {
        if (!unwind_next(&crash->unwinder, &frame))
            return 0;
        size_t place = 0;
        while (place < count && crash->recent_pcs[place] != frame.pc)
            place++;
        if (depth >= RECURSION_START && place == count && count < LONGEST_CYCLE) {
            crash->recent_pcs[count++] = frame.pc;
            hash += mix_frame(0, &crash->maps, &frame);
        }
    }
    return hash;
}

static uint64_t hash_of_stack(Crash *crash, const ucontext_t *context)
{
    uint64_t hash = 0;
    Frame frame = {0};
    unwind_begin(&crash->unwinder, &crash->maps, context);
    for (int depth = 0; depth < HASHED_FRAMES && unwind_next(&crash->unwinder, &frame); depth++)
        hash = mix_frame(hash, &crash->maps, &frame);
    /* Where a stack cannot be followed, as in musl's abort, the callers are somewhere above. */
    bool is_cut = crash->unwinder.stop == STOP_NO_RULE || crash->unwinder.stop == STOP_BAD_MEMORY;
    for (size_t i = 0; is_cut && i < SEARCHED_WORDS; i++) {
        uintptr_t word = arch_strip(memory_word(frame.sp + i * sizeof word));
        const Module *module = maps_module(&crash->maps, word);
        if (module && maps_allow(&crash->maps, word, PF_X))
            hash = mix(hash, word - module->start);
    }
    return hash;
}

/* Whether it waits for a mutex of glibc whose owner waits too, as in a deadlock. */
static bool is_stuck(const Crash *crash, const StoppedThread *thread)
{
    enum { CONTENDED = 2 };
    struct {
        int32_t state, count, owner;
    } mutex;
    if (!memory_read(arch_awaited_futex(thread->context), &mutex, sizeof mutex) ||
        mutex.state != CONTENDED)
        return false;
    const SlimThread *owner = &crash->crashed.thread;
    while (owner && owner->tid != (uint32_t)mutex.owner)
        owner = owner->next;
    return owner && arch_awaited_futex(((const StoppedThread *)owner)->context);
}

/* A watchdog's signal reaches any thread, or it aborts itself, and the hang may be in another. */
static uint64_t hash_of_hang(Crash *crash)
{
    const siginfo_t *info = crash->info;
    if (info->si_code > 0)
        return 0;
    bool is_from_elsewhere =
        info->si_pid != crash->pid || arch_syscall_state(crash->crashed.context) != SYSCALL_NONE;
    uint64_t hash = 0;
    for (const SlimThread *each = crash->crashed.thread.next; each; each = each->next) {
        const StoppedThread *other = (const StoppedThread *)each;
        if (is_from_elsewhere || is_stuck(crash, other))
            hash += hash_of_stack(crash, other->context);
    }
    return hash;
}

static uint64_t hash_of_crash(Crash *crash)
{
    const siginfo_t *info = crash->info;
    const Cause *cause = &crash->cause;
    uintptr_t address = is_fault(info) ? (uintptr_t)info->si_addr : 0;
    uint64_t hash = mix(mix(info->si_signo, info->si_code), address < NULL_PAGE ? address : 1);
    /* One call of abort may serve several assertions, which differ only in their line. */
    const uintptr_t exact_texts[] = {cause->abort_text, cause->type_name};
    for (size_t i = 0; i < sizeof exact_texts / sizeof *exact_texts; i++)
        hash = mix_bytes(hash, (const void *)exact_texts[i],
                         memory_string_length(exact_texts[i], LONGEST_MESSAGE));
    hash = mix_words(hash, (const char *)cause->what,
                     memory_string_length(cause->what, LONGEST_MESSAGE));
    Reader fatal_line = crash->redactor.secrets.published;
    hash = mix_words(hash, (const char *)fatal_line.bytes, fatal_line.size);
    uint64_t recursion = is_overflow(crash) ? hash_of_recursion(crash) : 0;
    hash = mix(hash, recursion ?: hash_of_stack(crash, crash->crashed.context));
    return hash + hash_of_hang(crash);
}

uint64_t repeats_read_mark(int fd)
{
    uint8_t ident[EI_NIDENT] = {0};
    uint64_t mark = 0;
    syscall(SYS_lseek, fd, 0L, SEEK_SET);
    syscall(SYS_read, fd, ident, sizeof ident);
    memcpy(&mark, ident + EI_PAD, SLIM_MARK_SIZE);
    return mark;
}

void repeats_mark(Crash *crash, int fd)
{
    /* gdbext, if it wrote the core, has left a hash of the Python frames there. */
    crash->mark = mix(hash_of_crash(crash), repeats_read_mark(fd)) >> 8 * (8 - SLIM_MARK_SIZE) | 1;
    syscall(SYS_lseek, fd, (long)EI_PAD, SEEK_SET);
    system_write_all(fd, &crash->mark, SLIM_MARK_SIZE);
    syscall(SYS_lseek, fd, 0L, SEEK_SET);
}

/* Lists the dumps with this crash's mark, the oldest first. Their names differ only in two numbers.
 */
static size_t list_repeats(Crash *crash, int folder)
{
    size_t count = 0, stem = crash->dump_stem.length;
    Listing *listing = &crash->threads.listing;
    system_list_begin(listing, folder);
    for (const char *name; count < MOST_REPEATS + 1 && (name = system_list_next(listing));) {
        if (strncmp(name, crash->dump_stem.text, stem) != 0)
            continue;
        const char *rest = name + stem;
        DumpName found = {.pid = parse_decimal(&rest)};
        rest += *rest == '.';
        found.time_ms = parse_decimal(&rest);
        int fd = *rest ? -1 : system_open_at(folder, name, O_RDONLY | O_NOFOLLOW);
        if (fd < 0)
            continue;
        if (repeats_read_mark(fd) == crash->mark) {
            size_t place = count++;
            for (; place && crash->same_dumps[place - 1].time_ms > found.time_ms; place--)
                crash->same_dumps[place] = crash->same_dumps[place - 1];
            crash->same_dumps[place] = found;
        }
        system_close(fd);
    }
    return count;
}

static const char *name_of(Crash *crash, const char *prefix, DumpName name)
{
    Line *line = &crash->partial_path;
    line_clear(line);
    line_add(line, prefix);
    line_add_number(line, crash->dump_stem.text, name.pid);
    line_add_number(line, ".", name.time_ms);
    return line->text;
}

/* The number only grows, so it is written over the old one. Returns it, or 0 if that fails. */
static int64_t count_one_more(Crash *crash, int folder)
{
    int fd = system_open_at(folder, name_of(crash, "repeats.", crash->same_dumps[0]),
                            O_RDWR | O_CREAT | O_NOFOLLOW);
    if (fd < 0)
        return 0;
    char old[20] = {0};
    bool was_read = syscall(SYS_read, fd, old, sizeof old - 2) >= 0;
    int64_t count = parse_decimal(&(const char *){old}) + 1;
    Line *text = &crash->partial_path;
    line_clear(text);
    line_add_number(text, "", count);
    line_add(text, "\n");
    bool written = was_read && syscall(SYS_lseek, fd, 0L, SEEK_SET) == 0 &&
                   system_write_all(fd, text->text, text->length);
    system_close(fd);
    return written ? count : 0;
}

static bool lock(int folder)
{
    for (int64_t end = system_now_ms() + LOCK_LIMIT_MS; system_now_ms() < end; system_sleep_ms(2)) {
        /* Where the file system has no locks, a count may come out too low. */
        if (syscall(SYS_flock, folder, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK)
            return true;
    }
    return false;
}

void repeats_prune(Crash *crash)
{
    size_t limit = crash->settings->dump_repeats;
    int folder = limit ? system_open(crash->dump_folder.text, O_RDONLY | O_DIRECTORY) : -1;
    if (folder < 0)
        return;
    size_t count = lock(folder) ? list_repeats(crash, folder) : 0;
    int64_t dropped = 0;
    /* A dump goes only once it is counted. */
    for (size_t i = 0; i + limit < count && (dropped = count_one_more(crash, folder)); i++)
        syscall(SYS_unlinkat, folder, name_of(crash, "", crash->same_dumps[limit / 2 + i]), 0);
    system_close(folder);
    if (dropped) {
        line_add_number(printer_begin(&crash->printer, "repeats"), " dropped=", dropped);
        printer_end(&crash->printer);
    }
}
