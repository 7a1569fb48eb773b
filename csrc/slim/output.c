#include "slim/output.h"

#include <errno.h>
#include <zstd.h>

#include "dump/core_registers.h"
#include "dump/slim_note.h"
#include "dump/start_up.h"
#include "io/output.h"
#include "layout/secrets.h"
#include "layout/slim_core.h"

enum { COMPRESSION_LEVEL = 6, BUFFER_SIZE = 128 << 10, SIGINFO_SIZE = 128, START_UP_MAX = 8 << 20 };

typedef struct {
    Dump *dump;
    const SlimMemory *memory;
    Arena arena;
    Text start_up_text;
    Secrets secrets;       /* without a filter if the environment is kept */
    ZSTD_CCtx *compressor; /* NULL for a plain core */
    int fd;
    Error *error;
} Output;

static void free_output(Output *output)
{
    ZSTD_freeCCtx(output->compressor);
    free(output->secrets.filter);
    free(output->start_up_text.bytes);
    arena_free(&output->arena);
}

/* The part of each range of a sorted list that lies within `bounds`, one after another. */
static bool next_overlap(const Ranges *ranges, Range *bounds, Range *overlap)
{
    const Range *range = VEC_FLOOR(ranges, bounds->start) ?: ranges->items;
    range += ranges->count && range->end <= bounds->start;
    if (!ranges->count || range > VEC_LAST(ranges))
        return false;
    *overlap = (Range){max_u64(range->start, bounds->start), min_u64(range->end, bounds->end)};
    bounds->start = overlap->end;
    return overlap->start < overlap->end;
}

static void hide_secrets(const Output *output, uint64_t address, uint8_t *copy, size_t size)
{
    Range rest = {address, address + size};
    for (Range part; next_overlap(&output->memory->stacks.ranges, &rest, &part);) {
        uint64_t before = 0, after = 0;
        dump_peek(output->dump, part.start - sizeof before, &before, sizeof before);
        dump_peek(output->dump, part.end, &after, sizeof after);
        secrets_blank(&output->secrets, before, copy + (part.start - address),
                      part.end - part.start, after);
    }
}

static bool read_memory(void *context, uint64_t address, void *buffer, size_t size)
{
    Output *output = context;
    uint8_t *copy = memset(buffer, 0, size);
    Range rest = {address, address + size};
    for (Range part; next_overlap(&output->memory->copied.ranges, &rest, &part);) {
        size_t wanted = part.end - part.start;
        if (dump_peek(output->dump, part.start, copy + (part.start - address), wanted) != wanted)
            return FAIL(output->error, ERROR_DAMAGED,
                        "changed or became unreadable while it was read; try again");
    }
    for (size_t i = 0; i < MADE_PARTS; i++) {
        const MadeMemory *made = &output->memory->made[i];
        uint64_t from = max_u64(address, made->place.start);
        uint64_t to = min_u64(address + size, made->place.start + made->bytes.size);
        if (from < to)
            memcpy(copy + (from - address), made->bytes.bytes + (from - made->place.start),
                   to - from);
    }
    if (output->secrets.filter)
        hide_secrets(output, address, copy, size);
    return true;
}

static bool write_out(Output *output, const uint8_t *bytes, size_t size)
{
    return write_fully(output->fd, bytes, size, &(Progress){0}) ||
           FAIL(output->error, ERROR_SYSTEM, "its slim core cannot be written: %m; %s",
                errno == EPIPE ? "check the command that reads it"
                               : "free some space or write it elsewhere");
}

static bool compress(Output *output, ZSTD_inBuffer plain, ZSTD_EndDirective directive)
{
    uint8_t block[1 << 15];
    for (size_t left = 1; directive == ZSTD_e_end ? left : plain.pos < plain.size;) {
        ZSTD_outBuffer packed = {block, sizeof block};
        left = ZSTD_compressStream2(output->compressor, &packed, &plain, directive);
        if (ZSTD_isError(left))
            return fail_memory(output->error);
        if (!write_out(output, block, packed.pos))
            return false;
    }
    return true;
}

static bool write_bytes(void *context, const void *bytes, size_t size)
{
    Output *output = context;
    return output->compressor ? compress(output, (ZSTD_inBuffer){bytes, size}, ZSTD_e_continue)
                              : write_out(output, bytes, size);
}

static bool learn_secrets(Output *output)
{
    Dump *dump = output->dump;
    Text *text = &output->start_up_text;
    Range strings = output->memory->start_up;
    text_append(text, "", 1);
    text_append(text, dump->arguments.bytes, dump->arguments.size);
    text_append(text, dump->environment.bytes, dump->environment.size);
    char piece[DUMP_PAGE];
    for (uint64_t at = strings.start + AT_RANDOM_SIZE, got;
         at < strings.end && at - strings.start < START_UP_MAX &&
         (got = dump_peek(dump, at, piece, min_u64(sizeof piece, strings.end - at)));
         at += got)
        text_append(text, piece, got);
    const Text *message = &output->memory->message, *moved = &output->memory->moved_variables;
    output->secrets =
        (Secrets){reader_over(text->bytes, text->size), reader_over(moved->bytes, moved->size),
                  reader_over(message->bytes, message->size),
                  allocated(calloc(1, SECRETS_FILTER_SIZE)), SECRETS_FILTER_SIZE};
    if (text->failed || !output->secrets.filter)
        return false;
    secrets_learn(&output->secrets);
    return true;
}

/* Each range costs a program header, and 100,000 asyncio tasks are read in 1.6 million pieces. So
 * where there are very many, close neighbours are joined. Zeros are written between them. */
static void join_neighbours(Ranges *ranges)
{
    enum { MANY = 1 << 15, FIRST_GAP = 256 };
    for (uint64_t gap = FIRST_GAP; ranges->count > MANY && gap <= DUMP_PAGE; gap *= 4) {
        Range *last = ranges->items;
        for (const Range *next = last + 1; next <= VEC_LAST(ranges); next++) {
            if (next->start - last->end <= gap)
                last->end = next->end;
            else
                *++last = *next;
        }
        ranges->count = (size_t)(last - ranges->items) + 1;
    }
}

/* Rounds ranges out to whole words, so that scans can read them, and clips them to what the dump
 * has. */
static bool list_kept(const Output *output, Ranges *kept)
{
    const Dump *dump = output->dump;
    AUTO_VEC Ranges wanted = {0};
    const Ranges *lists[] = {&output->memory->copied.ranges, &output->memory->zeroed.ranges};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        VEC_EACH (range, lists[i]) {
            uint64_t end = max_u64(range->end, range->end + -range->end % 8);
            if (!VEC_PUSH(&wanted, (Range){range->start / 8 * 8, end}))
                return false;
        }
    }
    if (!ranges_merge(&wanted))
        return false;
    join_neighbours(&wanted);
    uint64_t size = dump->expected_size ? pages_size(dump->pages) : UINT64_MAX;
    VEC_EACH (segment, &dump->segments) {
        uint64_t stored = min_u64(segment->stored, size - min_u64(size, segment->offset));
        Range rest = {segment->start, segment->start + stored};
        for (Range part; next_overlap(&wanted, &rest, &part);) {
            if (!VEC_PUSH(kept, part))
                return false;
        }
    }
    for (size_t i = 0; i < MADE_PARTS; i++) {
        const MadeMemory *made = &output->memory->made[i];
        if (made->bytes.size &&
            !VEC_PUSH(kept, (Range){made->place.start, made->place.start + made->bytes.size}))
            return false;
    }
    return true;
}

static bool list_segments(const Output *output, SlimMapping *segments, size_t *count)
{
    const Dump *dump = output->dump;
    *count = 0;
    VEC_EACH (segment, &dump->segments)
        segments[(*count)++] = (SlimMapping){segment->start, segment->end, .flags = segment->flags};
    for (size_t i = 0; i < MADE_PARTS; i++) {
        Range place = output->memory->made[i].place;
        if (place.end && !dump_segment_at(dump, place.start))
            segments[(*count)++] = (SlimMapping){place.start, place.end, .flags = PF_R};
    }
    if (!sort_by_key(segments, *count, sizeof *segments))
        return false;
    /* Where segments overlap, dump_read goes by the later one. */
    for (size_t i = 1; i < *count; i++)
        segments[i - 1].end = min_u64(segments[i - 1].end, segments[i].start);
    return true;
}

static bool describe_memory(Output *output, SlimCore *core)
{
    const Dump *dump = output->dump;
    Arena *arena = &output->arena;
    AUTO_VEC Ranges kept = {0};
    if (!list_kept(output, &kept))
        return false;
    SlimRange *ranges = arena_alloc(arena, (kept.count + 1) * sizeof *ranges);
    SlimMapping *files = arena_alloc(arena, (dump->mappings.count + 1) * sizeof *files);
    SlimMapping *segments = arena_alloc(arena, (dump->segments.count + MADE_PARTS) * sizeof *files);
    if (!ranges || !files || !segments)
        return false;
    *core->kept = (SlimRanges){ranges, kept.count, kept.count};
    VEC_EACH (range, &kept)
        *ranges++ = (SlimRange){range->start, range->end};
    core->files = files;
    core->file_count = dump->mappings.count;
    VEC_EACH (file, &dump->mappings)
        *files++ = (SlimMapping){file->start, file->end, file->file_offset, file->path};
    core->mappings = segments;
    return list_segments(output, segments, &core->mapping_count);
}

/* Puts a copy in front of `*notes`. */
static bool add_note(Output *output, const SlimNote **notes, const char *owner, uint32_t type,
                     const void *content, size_t size)
{
    SlimNote note = {*notes, owner, type, arena_copy(&output->arena, content, size), size};
    *notes = note.content ? arena_copy(&output->arena, &note, sizeof note) : NULL;
    return *notes != NULL;
}

static bool add_thread_notes(Output *output, const Thread *thread, const SlimNote **notes)
{
    const Arch *arch = output->dump->arch;
    const uint64_t masks[2] = {~output->dump->code_mask, ~output->dump->code_mask};
    uint8_t tls[64] = {0};
    memcpy(tls + arch->core.tls_note.offset, &thread->thread_pointer, arch->word);
    const ThreadNote *own = &thread->note;
    if ((*own->name || *own->descriptor_type) &&
        !add_note(output, notes, SLIM_NOTE_OWNER, THREAD_NOTE_TYPE, own, sizeof *own))
        return false;
    return (!arch->core.signature_note ||
            add_note(output, notes, "LINUX", arch->core.signature_note, masks, sizeof masks)) &&
           (!arch->core.tls_note.type || add_note(output, notes, "LINUX", arch->core.tls_note.type,
                                                  tls, arch->core.tls_note.size));
}

static bool describe_threads(Output *output, SlimCore *core)
{
    const Dump *dump = output->dump;
    core->registers_size = core_registers_size(dump->arch);
    for (size_t i = dump->threads.count; i-- > 0;) {
        const Thread *thread = &dump->threads.items[i];
        uint8_t *registers = arena_alloc(&output->arena, core->registers_size);
        SlimThread slim = {core->threads, (uint32_t)thread->tid, registers,
                           .blocked_signals = thread->blocked_signals};
        if (!registers || !add_thread_notes(output, thread, &slim.notes) ||
            !(core->threads = arena_copy(&output->arena, &slim, sizeof slim)))
            return false;
        core_registers_write(dump->arch, thread, registers);
    }
    return true;
}

static bool add_signal_note(Output *output, const SlimNote **notes)
{
    const Dump *dump = output->dump;
    const Signal *signal = &dump->signal;
    int32_t siginfo[SIGINFO_SIZE / 4] = {signal->number, 0, signal->code};
    uint64_t detail = signal->code > 0 ? signal->address : (uint32_t)signal->sender;
    int32_t *details = &siginfo[dump->arch->word == 8 ? 4 : 3];
    memcpy(details, &detail, dump->arch->word);
    details[dump->arch->word / 4] = signal->system_call;
    details[dump->arch->word / 4 + 1] = (int32_t)signal->abi;
    return !signal->has_details ||
           add_note(output, notes, "CORE", NT_SIGINFO, siginfo, sizeof siginfo);
}

static const char *command_line(Output *output)
{
    AUTO_VEC Strings arguments = {0}, environment = {0};
    AUTO_FREE Text line = {0};
    read_start_up(output->dump, &arguments, &environment);
    VEC_EACH (argument, &arguments)
        text_printf(&line, "%s%s", line.size ? " " : "", *argument);
    return arena_strdup(&output->arena, line.bytes);
}

bool slim_output(Dump *dump, const SlimMemory *memory, const Text *slim_note,
                 const SlimOptions *options, int fd, Error *error)
{
    bool with_environment = options->with_environment;
    CLEANUP(free_output)
    Output output = {dump, memory, .compressor = options->plain ? NULL : ZSTD_createCCtx(),
                     .fd = fd, .error = error};
    Range start_up = memory->start_up;
    SlimCore core = {
        .machine = dump->arch->machine,
        .word_size = dump->arch->word,
        .page_size = DUMP_PAGE,
        .pid = (uint32_t)dump->pid,
        .signal = (uint32_t)dump->signal.number,
        .name = dump->command,
        .xcr0 = dump->xcr0,
        .arguments = (with_environment ? command_line(&output) : NULL) ?: dump->command,
        .kept = &(SlimRanges){0},
        .blanks = &(SlimRange){start_up.start, start_up.end},
        .blank_count = !with_environment,
        .read = read_memory,
        .write = write_bytes,
        .context = &output,
        .buffer = arena_alloc(&output.arena, BUFFER_SIZE),
        .buffer_size = BUFFER_SIZE,
    };
    if ((!output.compressor && !options->plain) || !core.buffer ||
        (!with_environment && !learn_secrets(&output)) || !describe_memory(&output, &core) ||
        !describe_threads(&output, &core) ||
        !add_note(&output, &core.notes, SLIM_NOTE_OWNER, SLIM_NOTE_TYPE, slim_note->bytes,
                  slim_note->size) ||
        (dump->auxv.size &&
         !add_note(&output, &core.notes, "CORE", NT_AUXV, dump->auxv.bytes, dump->auxv.size)) ||
        (dump->lacks_threads &&
         !add_note(&output, &core.notes, SLIM_NOTE_OWNER, MISSING_THREADS_NOTE_TYPE, "", 0)) ||
        !add_signal_note(&output, &core.notes))
        return fail_memory(error);
    if (options->plain)
        return slim_core_write(&core);
    ZSTD_CCtx_setParameter(output.compressor, ZSTD_c_compressionLevel, COMPRESSION_LEVEL);
    ZSTD_CCtx_setParameter(output.compressor, ZSTD_c_checksumFlag, 1);
    return slim_core_write(&core) && compress(&output, (ZSTD_inBuffer){0}, ZSTD_e_end);
}
