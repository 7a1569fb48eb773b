#include "dump/core.h"

#include "arch/processors.h"
#include "base/text.h"
#include "dump/core_notes.h"
#include "dump/foreign.h"
#include "dump/goroutine_pages.h"
#include "dump/modules.h"
#include "dump/slim_note.h"
#include "dump/thread_pointers.h"
#include "io/codec.h"

enum {
    NOTES_PIECE = 64 << 10,
    NOTES_MAX = 1 << 30,
    RED_ZONE = 256,
    STACK_KEPT_WHOLE = 64 << 20,
    STACK_KEPT_PART = 256 << 10, /* of a stack that lies within a larger segment */
    SEGMENT_EDGE = 128 << 10,
    MODULE_DATA = 4 << 20,
    CODE_KEPT = 32 << 20,
};
static const uint64_t CORE_SIZE_MAX = (uint64_t)1 << 42;

static bool fail_cut(Dump *dump, const char *where, Error *error)
{
    const Error *fault = pages_fault(dump->pages);
    if (fault && fault->code != ERROR_DAMAGED)
        *error = *fault;
    else if (fault)
        error_set(error, ERROR_DAMAGED, "ends %s: %s", where, fault->message);
    else
        error_set(
            error, ERROR_DAMAGED,
            "is truncated %s; copy it again, or raise the core size limit where it was written",
            where);
    return false;
}

void blame_compression(Dump *dump, Error *error)
{
    if (error->code != ERROR_DAMAGED || !codec_for(dump->input.head, dump->input.head_size))
        return;
    /* The checksum comes last. */
    pages_load(dump->pages, dump->expected_size, &(Ranges){0}, &(Ranges){0});
    if (dump_is_corrupt(dump) && pages_fault(dump->pages))
        *error = *pages_fault(dump->pages);
}

static bool read_header(Dump *dump, Elf64_Ehdr *header, Error *error)
{
    uint8_t bytes[sizeof *header];
    size_t size = pages_read(dump->pages, 0, bytes, sizeof bytes);
    bool is_elf = size >= SELFMAG && memcmp(bytes, ELFMAG, SELFMAG) == 0;
    if (foreign_system_of_header(bytes, size))
        return fail_foreign(foreign_system_of_header(bytes, size), error);
    if (size < sizeof bytes && (is_elf || pages_fault(dump->pages)))
        return fail_cut(dump, "before its first header", error);
    if (!is_elf)
        return FAIL(error, ERROR_NOT_A_DUMP,
                    "is not a core dump; name an ELF core (plain or compressed) or "
                    "another kind of dump that --help lists");
    bool parsed = elf_parse_header(bytes, size, header);
    if (parsed && header->e_type != ET_CORE)
        return FAIL(error, ERROR_NOT_A_DUMP,
                    "is a program or a library, not a core dump; name the core, and gdbext finds "
                    "the program");
    if (parsed)
        dump->arch = arch_of_elf(header);
    if (!dump->arch)
        return FAIL(error, parsed ? ERROR_DAMAGED : ERROR_NOT_A_DUMP,
                    "is not an " ARCH_NAMES " core that is little-endian; try gdb-multiarch");
    dump->code_mask = dump->arch->code_mask;
    return true;
}

static bool read_segments(Dump *dump, const Elf64_Ehdr *header, Ranges *notes, Error *error)
{
    /* With PN_XNUM the count is at the file's end, which a stream reaches last. But the table
     * stops where the first data starts. */
    size_t count = header->e_phnum == PN_XNUM ? DUMP_MAPPINGS_MAX + 1 : header->e_phnum;
    uint64_t first_data = header->e_shoff > header->e_phoff ? header->e_shoff : UINT64_MAX;
    if (header->e_phoff > NOTES_MAX)
        return FAIL(error, ERROR_DAMAGED, "has a damaged ELF header; copy it again");
    for (size_t i = 0; i < count; i++) {
        uint64_t at = header->e_phoff + i * header->e_phentsize;
        if (header->e_phnum == PN_XNUM && at + header->e_phentsize > first_data)
            break;
        if (i == DUMP_MAPPINGS_MAX)
            return fail_too_many(DUMP_MAPPINGS_MAX, "segments", error);
        uint8_t bytes[sizeof(Elf64_Phdr)];
        Reader entry = reader_over(bytes, pages_read(dump->pages, at, bytes, header->e_phentsize));
        Elf64_Phdr found;
        if (!elf_parse_segment(header, &entry, &found))
            return fail_cut(dump, "within its table of segments", error);
        if (found.p_type != PT_NOTE && found.p_type != PT_LOAD)
            continue;
        if (found.p_offset > CORE_SIZE_MAX || found.p_filesz > CORE_SIZE_MAX - found.p_offset)
            return FAIL(
                error, ERROR_DAMAGED,
                "claims to hold over 4 TiB, the limit; it is probably damaged, so copy it again");
        Range stored = {found.p_offset, found.p_offset + found.p_filesz};
        if (found.p_filesz) {
            first_data = min_u64(first_data, stored.start);
            dump->expected_size = max_u64(dump->expected_size, stored.end);
        }
        Segment segment = {found.p_vaddr, found.p_vaddr + found.p_memsz, found.p_offset,
                           min_u64(found.p_filesz, found.p_memsz), found.p_flags};
        if (found.p_type == PT_NOTE
                ? !VEC_PUSH(notes, stored)
                : segment.end > segment.start && !VEC_PUSH(&dump->segments, segment))
            return fail_memory(error);
    }
    return (VEC_SORT(&dump->segments) && ranges_merge(notes)) || fail_memory(error);
}

/* Reads piece by piece, so that a false size in the header cannot cause a huge allocation. */
static bool read_note_range(Dump *dump, Range range, Error *error)
{
    AUTO_FREE Text pending = {0};
    uint8_t piece[NOTES_PIECE];
    for (size_t got; (got = pages_read(dump->pages, range.start, piece,
                                       min_u64(range.end - range.start, sizeof piece)));
         range.start += got) {
        text_append(&pending, piece, got);
        if (pending.failed)
            return fail_memory(error);
        size_t used;
        if (!core_parse_notes(dump, reader_over(pending.bytes, pending.size), &used, error))
            return false;
        text_drop_start(&pending, used);
    }
    return true;
}

static bool read_notes(Dump *dump, const Ranges *notes, Error *error)
{
    uint64_t total = 0;
    VEC_EACH (range, notes) {
        if ((total += range->end - range->start) > NOTES_MAX)
            return FAIL(
                error, ERROR_DAMAGED,
                "claims over 1 GiB of notes, the limit; it is probably damaged, so copy it again");
        if (!read_note_range(dump, *range, error))
            return false;
    }
    return VEC_SORT(&dump->mappings) || fail_memory(error);
}

/* Adds where the dump stores the part of `segment` between two addresses. */
static bool add_stored(Ranges *ranges, const Segment *segment, uint64_t start, uint64_t end)
{
    start = max_u64(start, segment->start) - segment->start;
    end = min_u64(max_u64(end, segment->start) - segment->start, segment->stored);
    return start >= end ||
           VEC_PUSH(ranges, (Range){segment->offset + start, segment->offset + end});
}

/* Reads to the end of a stream, keeping what a report will want. Threads may be unknown yet. */
static bool load_memory(Dump *dump, const Ranges *notes, Error *error)
{
    AUTO_VEC Ranges needed = {0}, likely = {0};
    bool ok = true;
    VEC_EACH (range, notes)
        ok &= VEC_PUSH(&needed, *range);
    VEC_EACH (thread, &dump->threads) {
        uint64_t sp = thread->registers.value[dump->arch->sp];
        const Segment *stack = dump_stack_at(dump, sp);
        if (!stack)
            continue;
        sp = max_u64(sp, stack->start + RED_ZONE);
        uint64_t end = stack->end - sp <= STACK_KEPT_WHOLE ? stack->end : sp + STACK_KEPT_PART;
        ok &= add_stored(&needed, stack, sp - RED_ZONE, end);
    }
    uint64_t code_left = CODE_KEPT;
    VEC_EACH (segment, &dump->segments) {
        const Mapping *mapping = dump_mapping_at(dump, segment->start);
        /* Unwinding reads whatever code is stored: generated code, and in a JVM's core all. */
        uint64_t code = segment->flags & PF_X ? segment->stored : 0;
        code = code <= code_left ? code : 0;
        code_left -= code;
        ok &= add_stored(&needed, segment, segment->start, segment->start + code);
        /* ELF headers start segments, stacks end them, and .bss follows a file's data. */
        if (mapping ? !mapping->file_offset : !dump->mappings.count)
            ok &= add_stored(&needed, segment, segment->start, segment->start + DUMP_PAGE);
        uint64_t head = dump_mapping_at(dump, segment->start - 1) ? MODULE_DATA : SEGMENT_EDGE;
        ok &= add_stored(&likely, segment, segment->start, segment->start + head);
        ok &= add_stored(&likely, segment, segment->end - min_u64(segment->end, SEGMENT_EDGE),
                         segment->end);
    }
    if (!ok || !ranges_merge(&needed) || !ranges_merge(&likely))
        return fail_memory(error);
    bool runs_python = false;
    VEC_EACH (mapping, &dump->mappings)
        runs_python |= strstr(mapping->path, "python3") != NULL;
    if (runs_python)
        pages_expect_scattered_reads(dump->pages);
    GoroutinePages goroutines = {dump};
    pages_keep_if(dump->pages, may_have_go_heap(dump) ? is_goroutine_page : NULL, &goroutines);
    pages_load(dump->pages, dump->expected_size, &needed, &likely);
    pages_keep_if(dump->pages, NULL, NULL);
    return true;
}

bool core_read_size(Dump *dump, Error *error)
{
    Elf64_Ehdr header = {0};
    AUTO_VEC Ranges notes = {0};
    return read_header(dump, &header, error) && read_segments(dump, &header, &notes, error);
}

bool core_read_outline(Dump *dump, Error *error)
{
    Elf64_Ehdr header = {0};
    AUTO_VEC Ranges notes = {0};
    dump->segments.count = 0; /* core_read_size may have listed them */
    return read_header(dump, &header, error) && read_segments(dump, &header, &notes, error) &&
           read_notes(dump, &notes, error) &&
           (dump->threads.count || fail_cut(dump, "before its list of threads", error));
}

bool core_read(Dump *dump, Error *error)
{
    Elf64_Ehdr header = {0};
    AUTO_VEC Ranges notes = {0};
    if (!read_header(dump, &header, error) || !read_segments(dump, &header, &notes, error))
        return false;
    bool notes_last = false;
    VEC_EACH (segment, &dump->segments)
        notes_last |= segment->stored && notes.count && segment->offset < notes.items[0].start;
    if (notes_last ? !load_memory(dump, &notes, error) || !read_notes(dump, &notes, error)
                   : !read_notes(dump, &notes, error) || !load_memory(dump, &notes, error))
        return false;
    const Error *fault = pages_fault(dump->pages);
    if (fault && fault->code == ERROR_CANCELLED)
        return fail_cancelled(error);
    if (!dump->threads.count && dump_is_truncated(dump))
        return fail_cut(dump, "before its list of threads", error);
    if (!dump->threads.count)
        return FAIL(error, ERROR_DAMAGED,
                    "lists no threads; it is probably damaged, so copy it again");
    if (dump->slim_note.size)
        return slim_note_read(dump, error);
    if (!find_thread_pointers(dump))
        return fail_memory(error);
    return find_modules(dump, error) && (dump->modules.count <= DUMP_MODULES_MAX ||
                                         fail_too_many(DUMP_MODULES_MAX, "modules", error));
}
