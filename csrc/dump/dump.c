#include "dump/dump.h"

#include "io/decoder.h"

/* A frame larger than this is not taken for a stack overflow. */
static const uint64_t OVERFLOW_REACH = (uint64_t)1 << 30;
/* Without the map, what lies further up may be the stack of another thread. */
static const uint64_t UNMAPPED_REACH = 64 << 10;

Dump *dump_create(Error *error)
{
    Dump *dump = allocated(calloc(1, sizeof *dump));
    if (dump)
        dump->input.fd = dump->input.spool = dump->archive_fd = -1;
    else
        fail_memory(error);
    return dump;
}

void dump_close(Dump *dump)
{
    if (!dump)
        return;
    VEC_EACH (crash, &dump->crashes)
        log_trace_destroy(*crash);
    VEC_FREE(&dump->crashes);
    pages_close(dump->pages);
    input_close(&dump->input);
    close_descriptor_at(&dump->archive_fd);
    VEC_FREE(&dump->threads);
    VEC_FREE(&dump->segments);
    VEC_FREE(&dump->mappings);
    VEC_FREE(&dump->modules);
    arena_free(&dump->arena);
    free(dump);
}

void dump_mark_as_minidump(Dump *dump)
{
    dump->is_minidump = dump->lacks_heap = dump->lacks_headers = dump->lacks_senders = true;
}

bool dump_add_thread(Dump *dump, const Thread *thread, Error *error)
{
    if (dump->threads.count == DUMP_THREADS_MAX)
        return fail_too_many(DUMP_THREADS_MAX, "threads", error);
    return VEC_PUSH(&dump->threads, *thread) || fail_memory(error);
}

const Segment *dump_segment_at(const Dump *dump, uint64_t address)
{
    const Segment *segment = VEC_FLOOR(&dump->segments, address);
    return segment && address < segment->end ? segment : NULL;
}

const Mapping *dump_mapping_at(const Dump *dump, uint64_t address)
{
    const Mapping *mapping = VEC_FLOOR(&dump->mappings, address);
    return mapping && address < mapping->end ? mapping : NULL;
}

const Module *dump_module_at(const Dump *dump, uint64_t address)
{
    const Module *module = VEC_FLOOR(&dump->modules, address);
    return module && address < module->end ? module : NULL;
}

const Segment *dump_stack_at(const Dump *dump, uint64_t sp)
{
    const Segment *floor = VEC_FLOOR(&dump->segments, sp);
    size_t first = floor ? (size_t)(floor - dump->segments.items) + (sp >= floor->end) : 0;
    uint64_t reach = dump->lacks_map ? UNMAPPED_REACH : OVERFLOW_REACH;
    for (size_t i = first; i < dump->segments.count && i < first + 2; i++) {
        const Segment *segment = &dump->segments.items[i];
        if (segment->flags & PF_W)
            return segment->start <= sp || segment->start - sp < reach ? segment : NULL;
    }
    return NULL;
}

bool dump_is_writable(const Dump *dump, uint64_t address)
{
    const Segment *segment = dump_segment_at(dump, address);
    return segment && (segment->flags & PF_W);
}

bool dump_is_code(const Dump *dump, uint64_t address)
{
    const Module *module = dump_module_at(dump, address);
    const Segment *segment = dump_segment_at(dump, address);
    /* gcore has no segments for what it leaves out. llvm-bolt puts data between old and new code.
     */
    if (module && address >= module->code.start && address < module->code.end &&
        (!segment || !(segment->flags & PF_W) || dump->lacks_map))
        return true;
    return segment && (segment->flags & PF_X);
}

bool dump_is_generated_code(const Dump *dump, uint64_t address)
{
    bool is_kernels = address >> 63; /* the vsyscall page */
    return !dump_module_at(dump, address) && !is_kernels && dump_is_code(dump, address);
}

/* Most reads follow one in the same segment, as all those of one stack do. */
static const Segment *segment_to_read(Dump *dump, uint64_t address)
{
    const Segment *all = dump->segments.items;
    size_t i = dump->recent_segment;
    if (i + 1 < dump->segments.count && address >= all[i].start &&
        address < min_u64(all[i].end, all[i + 1].start))
        return &all[i];
    const Segment *found = dump_segment_at(dump, address);
    dump->recent_segment = found ? (size_t)(found - all) : i;
    return found;
}

static inline size_t read_with(__typeof__(pages_read) *read, Dump *dump, uint64_t address,
                               void *buffer, size_t size)
{
    size_t done = 0;
    while (done < size) {
        const Segment *segment = segment_to_read(dump, address + done);
        uint64_t skip = segment ? address + done - segment->start : 0;
        if (!segment || skip >= segment->stored)
            break;
        size_t wanted = min_u64(size - done, segment->stored - skip);
        size_t got = read(dump->pages, segment->offset + skip, (char *)buffer + done, wanted);
        done += got;
        if (got < wanted)
            break;
    }
    return done;
}

size_t dump_peek(Dump *dump, uint64_t address, void *buffer, size_t size)
{
    return read_with(pages_read, dump, address, buffer, size);
}

size_t dump_sweep(Dump *dump, uint64_t address, void *buffer, size_t size)
{
    return read_with(pages_sweep, dump, address, buffer, size);
}

void dump_prefetch(Dump *dump, uint64_t address)
{
    const Segment *segment = segment_to_read(dump, address);
    if (segment)
        pages_prefetch(dump->pages, segment->offset + (address - segment->start));
}

uint64_t dump_peek_word(Dump *dump, uint64_t address)
{
    uint64_t value = 0;
    return dump_peek(dump, address, &value, dump->arch->word) == dump->arch->word ? value : 0;
}

size_t dump_read(Dump *dump, uint64_t address, void *buffer, size_t size)
{
    size_t done = dump_peek(dump, address, buffer, size);
    read_log_add(dump->copied, address, done);
    return done;
}

bool dump_read_all(void *dump, uint64_t address, void *buffer, size_t size)
{
    return dump_read(dump, address, buffer, size) == size;
}

bool dump_read_uint(Dump *dump, uint64_t address, size_t size, uint64_t *value)
{
    *value = 0;
    return dump_read(dump, address, value, size) == size;
}

uint64_t dump_uint(Dump *dump, uint64_t address, size_t size)
{
    uint64_t value;
    return dump_read_uint(dump, address, size, &value) ? value : 0;
}

uint64_t dump_word(Dump *dump, uint64_t address)
{
    return dump_uint(dump, address, dump->arch->word);
}

const char *dump_string(Dump *dump, uint64_t address, size_t limit)
{
    char piece[256];
    for (size_t length = 0; length < limit; length += sizeof piece) {
        size_t got = dump_peek(dump, address + length, piece, sizeof piece);
        const char *end = memchr(piece, 0, got);
        if (end) {
            length += (size_t)(end - piece);
            char *text = arena_alloc(&dump->arena, length + 1);
            if (text)
                dump_read(dump, address, text, length + 1);
            return text;
        }
        if (got < sizeof piece)
            break;
    }
    return NULL;
}

uint64_t dump_auxv(const Dump *dump, uint64_t type)
{
    for (Reader entries = dump->auxv; !entries.failed;) {
        uint64_t key = read_uint(&entries, dump->arch->word);
        uint64_t value = read_uint(&entries, dump->arch->word);
        if (key == type)
            return value;
    }
    return 0;
}

bool dump_is_truncated(const Dump *dump)
{
    return dump->inherited.expected_size ||
           (dump->expected_size && pages_size(dump->pages) < dump->expected_size);
}

bool dump_is_corrupt(const Dump *dump)
{
    const Error *fault = pages_fault(dump->pages);
    return means_corruption(fault ? fault->message : dump->inherited.fault);
}

/* AArch64 signs return addresses in all the bits that its kernel does not use for addresses: 39 and
 * up on Android and many boards. The main stack lies at the top, so it shows how many those are. */
void dump_narrow_code_mask(Dump *dump)
{
    enum { BITS_LEAST = 36, BITS_MOST = 52 };
    if (!dump->arch->core.signature_note || dump->code_mask != dump->arch->code_mask)
        return;
    const Segment *top = VEC_FLOOR(&dump->segments, ((uint64_t)1 << BITS_MOST) - 1);
    uint64_t highest = top ? top->end - 1 : 0;
    if (dump->modules.count)
        highest |= VEC_LAST(&dump->modules)->end - 1;
    unsigned bits = BITS_LEAST;
    while (bits < BITS_MOST && highest >> bits)
        bits++;
    dump->code_mask = ((uint64_t)1 << bits) - 1;
}

bool read_registers(const Arch *arch, const RegisterLayout *layout, Reader words,
                    Registers *registers)
{
    uint64_t word = arch->word;
    *registers = (Registers){.pc = read_uint_at(&words, layout->pc * word, word)};
    for (unsigned i = 0; i < arch->register_count; i++)
        register_set(registers, i, read_uint_at(&words, register_slot(layout, i) * word, word));
    return !words.failed;
}

bool parse_siginfo(const Arch *arch, Reader bytes, Signal *signal)
{
    size_t details = arch->word == 8 ? 16 : 12;
    Signal parsed = {.number = (int)read_uint(&bytes, 4), .has_details = true};
    bool no_errno = read_uint(&bytes, 4) == 0;
    parsed.code = (int)read_int(&bytes, 4);
    if (parsed.code > 0)
        parsed.address = read_uint_at(&bytes, details, arch->word);
    else
        parsed.sender = (int)read_uint_at(&bytes, details, 4);
    if (is_from_seccomp(&parsed)) {
        parsed.system_call = (int)read_int(&bytes, 4);
        parsed.abi = (uint32_t)read_uint(&bytes, 4);
    }
    /* A seccomp filter can put a number of its own in si_errno. */
    if (bytes.failed || !(no_errno || is_from_seccomp(&parsed)))
        return false;
    *signal = parsed;
    return true;
}
