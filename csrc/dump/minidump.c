/* The header, the directory of streams, and what they say of the process as a whole. */
#include "dump/minidump.h"

#include "arch/processors.h"
#include "dump/minidump_memory.h"
#include "dump/minidump_modules.h"
#include "dump/minidump_threads.h"

enum { STREAMS_MAX = 1 << 16, STREAM_SIZE_MAX = 64 << 20, AUXV_SEARCHED = 8 << 20 };

static const uint32_t STREAM_TYPES[STREAM_COUNT] = {
    [STREAM_SYSTEM] = 7,
    [STREAM_THREADS] = 3,
    [STREAM_EXCEPTION] = 6,
    [STREAM_MODULES] = 4,
    [STREAM_MEMORY] = 5,
    [STREAM_MEMORY_64] = 9,
    [STREAM_MISCELLANY] = 15,
    [STREAM_STATUS] = 0x47670004,
    [STREAM_ARGUMENTS] = 0x47670006,
    [STREAM_ENVIRONMENT] = 0x47670007,
    [STREAM_AUXV] = 0x47670008,
    [STREAM_MAPS] = 0x47670009,
    [STREAM_PROC_STAT] = 0x4767000b,
    [STREAM_CRASHPAD] = 0x43500001,
};

bool is_minidump(Pages *pages)
{
    char magic[4];
    return pages_read(pages, 0, magic, sizeof magic) == sizeof magic &&
           memcmp(magic, "MDMP", sizeof magic) == 0;
}

static bool read_stream(Minidump *file, Reader entry, Error *error)
{
    uint64_t type = read_uint(&entry, 4);
    Range location = minidump_location(file->dump, &entry);
    size_t size = location.end - location.start;
    for (size_t kind = 0; size && kind < STREAM_COUNT; kind++) {
        if (STREAM_TYPES[kind] != type || file->streams[kind].bytes)
            continue;
        if (size > STREAM_SIZE_MAX)
            return FAIL(error, ERROR_DAMAGED,
                        "claims a stream of over 64 MiB, the limit; it is probably damaged, so "
                        "copy it again");
        uint8_t *bytes = arena_alloc(&file->dump->arena, size + 1);
        if (!bytes)
            return fail_memory(error);
        file->streams[kind] = minidump_bytes(file->dump, location, bytes, size);
    }
    return true;
}

static bool read_directory(Minidump *file, Error *error)
{
    enum { HEADER_SIZE = 32, ENTRY_SIZE = 12 };
    Dump *dump = file->dump;
    uint8_t bytes[HEADER_SIZE];
    Reader header = minidump_bytes(dump, (Range){0, HEADER_SIZE}, bytes, sizeof bytes);
    uint64_t count = read_uint_at(&header, 8, 4), at = read_uint(&header, 4);
    if (count > STREAMS_MAX)
        return FAIL(error, ERROR_DAMAGED,
                    "claims over %d streams, the limit; it is probably damaged, so copy it again",
                    STREAMS_MAX);
    bool whole = !header.failed;
    for (; whole && count; count--, at += ENTRY_SIZE) {
        Reader entry = minidump_bytes(dump, (Range){at, at + ENTRY_SIZE}, bytes, sizeof bytes);
        whole = entry.size == ENTRY_SIZE;
        if (whole && !read_stream(file, entry, error))
            return false;
    }
    return whole || FAIL(error, ERROR_DAMAGED,
                         "is a minidump that is truncated before the end of its directory; copy "
                         "it again");
}

static bool read_system(const Minidump *file, Error *error)
{
    enum { LINUX = 0x8201, ANDROID = 0x8203 };
    Dump *dump = file->dump;
    Reader system = file->streams[STREAM_SYSTEM];
    uint64_t processor = read_uint(&system, 2), platform = read_uint_at(&system, 20, 4);
    if (system.failed)
        return FAIL(error, ERROR_DAMAGED,
                    "is a minidump that does not name its system; it is truncated or its writer "
                    "did not finish, so copy it again");
    if (platform != LINUX && platform != ANDROID)
        return FAIL(error, ERROR_DAMAGED,
                    "is a minidump from a system other than Linux; try minidump-stackwalk");
    if (!(dump->arch = arch_of_minidump(processor)))
        return FAIL(error, ERROR_DAMAGED,
                    "is not an " MINIDUMP_ARCH_NAMES " minidump; try minidump-stackwalk");
    dump->code_mask = dump->arch->code_mask;
    return true;
}

static int read_pid(const Minidump *file)
{
    enum { HAS_PID = 1 };
    static const char field[] = "\nTgid:";
    Reader miscellany = file->streams[STREAM_MISCELLANY];
    if (read_uint_at(&miscellany, 4, 4) & HAS_PID)
        return (int)read_uint(&miscellany, 4);
    const char *status = (const char *)file->streams[STREAM_STATUS].bytes;
    const char *line = status ? strstr(status, field) : NULL;
    return line ? (int)strtol(line + strlen(field), NULL, 10) : 0;
}

/* The vector that has AT_PAGESZ at `middle`, if its AT_RANDOM points above it on this stack. */
static Reader auxv_around(Dump *dump, uint64_t middle, const Segment *stack)
{
    enum { TYPE_MAX = 63 };
    uint64_t entry = 2 * (uint64_t)dump->arch->word, start = middle, end = middle, random = 0;
    while (middle - start < TYPE_MAX * entry && dump_word(dump, start - entry) - 1 < TYPE_MAX)
        start -= entry;
    for (uint64_t type; end - middle < TYPE_MAX * entry && (type = dump_word(dump, end));
         end += entry) {
        if (type == AT_RANDOM)
            random = dump_word(dump, end + dump->arch->word);
    }
    size_t size = end + entry - start;
    uint8_t *bytes = random > end && random < stack->end ? arena_alloc(&dump->arena, size) : NULL;
    return reader_over(bytes, bytes ? dump_read(dump, start, bytes, size) : 0);
}

/* Crashpad writes no stream for it, but the kernel's copy is near the top of the main stack. */
static Reader find_auxv(Dump *dump, const Thread *thread)
{
    uint64_t word = dump->arch->word;
    const Segment *stack = dump_stack_at(dump, thread->registers.value[dump->arch->sp]);
    uint64_t top = stack ? (stack->start + stack->stored) / word * word : 0;
    for (uint64_t depth = word; stack && depth < min_u64(stack->stored, AUXV_SEARCHED);
         depth += word) {
        uint64_t at = top - depth;
        if (dump_word(dump, at) != AT_PAGESZ || dump_word(dump, at + 2 * word) != AT_CLKTCK)
            continue;
        Reader auxv = auxv_around(dump, at, stack);
        if (auxv.size)
            return auxv;
    }
    return reader_over(NULL, 0);
}

static void read_start(const Minidump *file)
{
    Dump *dump = file->dump;
    dump->arguments = file->streams[STREAM_ARGUMENTS];
    dump->environment = file->streams[STREAM_ENVIRONMENT];
    dump->auxv = file->streams[STREAM_AUXV];
    dump->auxv.size = min_u64(dump->auxv.size, DUMP_PAGE);
    const Thread *main_thread = dump->threads.items;
    VEC_EACH (thread, &dump->threads) {
        /* Without a pid: threads are numbered after their process. */
        if (dump->pid ? thread->tid == dump->pid : thread->tid < main_thread->tid)
            main_thread = thread;
    }
    if (!dump->auxv.size)
        dump->auxv = find_auxv(dump, main_thread);
}

static bool read_parts(Minidump *file, Error *error)
{
    Dump *dump = file->dump;
    if (!read_directory(file, error) || !read_system(file, error))
        return false;
    dump->pid = read_pid(file);
    dump->by_debugger = file->streams[STREAM_PROC_STAT].bytes != NULL; /* lldb alone writes it */
    if (!minidump_read_memory(file, error))
        return false;
    /* Registers and names lie anywhere that a 32-bit offset reaches. Until a stream is loaded,
     * each step back to one would decode it from its start. */
    Range all = {0, max_u64(dump->expected_size, UINT32_MAX)};
    pages_load(dump->pages, all.end, &(Ranges){0}, &(Ranges){&all, 1, 1});
    if (!minidump_read_threads(file, error))
        return false;
    read_start(file);
    return minidump_read_modules(file, error);
}

bool minidump_read(Dump *dump, Error *error)
{
    dump_mark_as_minidump(dump);
    bool ok = read_parts(&(Minidump){dump}, error);
    const Error *fault = pages_fault(dump->pages);
    if (!fault || (ok && fault->code != ERROR_CANCELLED))
        return ok;
    if (fault->code == ERROR_DAMAGED)
        return FAIL(error, ERROR_DAMAGED, "is a minidump that ends early: %s", fault->message);
    *error = *fault;
    return false;
}
