#include "layout/slim_core.h"

#include <elf.h>
#include <string.h>

static void sift_down(SlimRange *heap, size_t root, size_t count)
{
    SlimRange sinking = heap[root];
    for (size_t child; (child = 2 * root + 1) < count; root = child) {
        if (child + 1 < count && heap[child + 1].start > heap[child].start)
            child++;
        if (heap[child].start <= sinking.start)
            break;
        heap[root] = heap[child];
    }
    heap[root] = sinking;
}

/* A heapsort, since qsort may allocate. */
static void sort_and_merge(SlimRanges *ranges)
{
    SlimRange *items = ranges->items;
    for (size_t root = ranges->count / 2; root-- > 0;)
        sift_down(items, root, ranges->count);
    for (size_t left = ranges->count; left-- > 1;) {
        SlimRange last = items[left];
        items[left] = items[0];
        items[0] = last;
        sift_down(items, 0, left);
    }
    size_t merged = 0;
    for (size_t i = 0; i < ranges->count; i++) {
        if (!merged || items[i].start > items[merged - 1].end)
            items[merged++] = items[i];
        else if (items[i].end > items[merged - 1].end)
            items[merged - 1].end = items[i].end;
    }
    ranges->count = merged;
}

bool slim_ranges_add(SlimRanges *ranges, uint64_t start, uint64_t end)
{
    if (start >= end)
        return true;
    if (ranges->count == ranges->capacity && !ranges->full) {
        sort_and_merge(ranges);
        /* A set that stays nearly full would be sorted again for each range. */
        ranges->full = ranges->count >= ranges->capacity - ranges->capacity / 8;
    }
    if (ranges->count == ranges->capacity)
        return false;
    ranges->items[ranges->count++] = (SlimRange){start, end};
    return true;
}

typedef struct {
    const SlimCore *core;
    bool measuring; /* count the bytes, and write none */
    bool failed;
    uint64_t position;
    size_t buffered;
    uint64_t segments, next_offset;
} Output;

static uint64_t least(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static uint64_t greatest(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static void flush(Output *out)
{
    const SlimCore *core = out->core;
    if (out->buffered && !out->failed)
        out->failed = !core->write(core->context, core->buffer, out->buffered);
    out->buffered = 0;
}

/* Takes room in the buffer for up to `*size` bytes, and says in `*size` for how many. */
static uint8_t *take_room(Output *out, uint64_t *size)
{
    if (out->buffered == out->core->buffer_size)
        flush(out);
    *size = least(*size, out->core->buffer_size - out->buffered);
    out->buffered += *size;
    out->position += *size;
    return out->core->buffer + out->buffered - *size;
}

/* NULL stands for zeros. */
static void put(Output *out, const void *bytes, uint64_t size)
{
    if (out->measuring) {
        out->position += size;
        return;
    }
    for (uint64_t done = 0, part; done < size; done += part) {
        part = size - done;
        uint8_t *room = take_room(out, &part);
        if (bytes)
            memcpy(room, (const uint8_t *)bytes + done, part);
        else
            memset(room, 0, part);
    }
}

static void put_uint(Output *out, uint64_t value, size_t size)
{
    put(out, &value, size);
}

static void put_word(Output *out, uint64_t value)
{
    put_uint(out, value, out->core->word_size);
}

static void put_padding(Output *out, size_t alignment)
{
    put(out, NULL, -out->position % alignment);
}

static void put_fixed_text(Output *out, const char *text, size_t size)
{
    size_t length = text ? strnlen(text, size - 1) : 0;
    put(out, text, length);
    put(out, NULL, size - length);
}

typedef void PutContent(Output *out, const void *subject);

static uint64_t measure(const SlimCore *core, PutContent *content, const void *subject)
{
    Output counter = {.core = core, .measuring = true};
    content(&counter, subject);
    return counter.position;
}

static void put_note(Output *out, const char *owner, uint32_t type, PutContent *content,
                     const void *subject)
{
    put_uint(out, strlen(owner) + 1, 4);
    put_uint(out, measure(out->core, content, subject), 4);
    put_uint(out, type, 4);
    put(out, owner, strlen(owner) + 1);
    put_padding(out, 4);
    content(out, subject);
    put_padding(out, 4);
}

static void put_given_content(Output *out, const void *subject)
{
    const SlimNote *note = subject;
    put(out, note->content, note->size);
}

static void put_given_notes(Output *out, const SlimNote *notes)
{
    for (const SlimNote *note = notes; note; note = note->next)
        put_note(out, note->owner, note->type, put_given_content, note);
}

/* struct elf_prstatus */
static void put_thread_status(Output *out, const void *subject)
{
    const SlimThread *thread = subject;
    size_t word = out->core->word_size;
    put_uint(out, out->core->signal, 4);
    put(out, NULL, 8); /* si_code, si_errno */
    put_uint(out, out->core->signal, 4);
    put_word(out, 0); /* pending signals */
    put_word(out, thread->blocked_signals);
    put_uint(out, thread->tid, 4);
    put(out, NULL, 12 + 8 * word); /* parent, group, session; four times */
    put(out, thread->registers, out->core->registers_size);
    put(out, NULL, word); /* pr_fpvalid */
}

/* struct elf_prpsinfo */
static void put_process_info(Output *out, const void *subject)
{
    const SlimCore *core = out->core;
    put(out, NULL, 3 * core->word_size); /* state, flags, uid and gid */
    put_uint(out, core->pid, 4);
    put(out, NULL, 12); /* parent, group, session */
    put_fixed_text(out, core->name, 16);
    put_fixed_text(out, core->arguments, 80);
}

static void put_mapped_files(Output *out, const void *subject)
{
    const SlimCore *core = out->core;
    const SlimMapping *files = core->files ? core->files : core->mappings;
    const SlimMapping *end = files + (core->files ? core->file_count : core->mapping_count);
    size_t count = 0;
    for (const SlimMapping *mapping = files; mapping < end; mapping++)
        count += mapping->path != NULL;
    put_word(out, count);
    put_word(out, core->page_size);
    for (const SlimMapping *mapping = files; mapping < end; mapping++) {
        if (!mapping->path)
            continue;
        put_word(out, mapping->start);
        put_word(out, mapping->end);
        put_word(out, mapping->file_offset / core->page_size);
    }
    for (const SlimMapping *mapping = files; mapping < end; mapping++)
        if (mapping->path)
            put(out, mapping->path, strlen(mapping->path) + 1);
}

static void put_notes(Output *out, const void *subject)
{
    const SlimCore *core = out->core;
    for (const SlimThread *thread = core->threads; thread; thread = thread->next) {
        put_note(out, "CORE", NT_PRSTATUS, put_thread_status, thread);
        /* gdb gives NT_SIGINFO to the thread whose status came last. */
        if (thread == core->threads) {
            put_note(out, "CORE", NT_PRPSINFO, put_process_info, NULL);
            put_given_notes(out, core->notes);
            SlimNote xcr0 = {NULL, SLIM_NOTE_OWNER, XCR0_NOTE_TYPE, &core->xcr0, sizeof core->xcr0};
            put_given_notes(out, core->xcr0 ? &xcr0 : NULL);
            put_note(out, "CORE", NT_FILE, put_mapped_files, NULL);
        }
        put_given_notes(out, thread->notes);
    }
}

typedef void PutSegment(Output *out, const Elf64_Phdr *segment);

static void visit_part(Output *out, PutSegment *visit, const SlimMapping *mapping, uint64_t start,
                       uint64_t kept_end, uint64_t end)
{
    if (start < end)
        visit(out, &(Elf64_Phdr){.p_type = PT_LOAD,
                                 .p_flags = mapping->flags,
                                 .p_vaddr = start,
                                 .p_filesz = kept_end - start,
                                 .p_memsz = end - start});
}

/* The segments cover every mapping. Each starts with a kept range, if any, and extends over the
 * omitted bytes after it. */
static void each_segment(Output *out, PutSegment *visit)
{
    const SlimCore *core = out->core;
    const SlimRange *range = core->kept->items, *ranges_end = range + core->kept->count;
    for (size_t i = 0; i < core->mapping_count; i++) {
        const SlimMapping *mapping = &core->mappings[i];
        uint64_t start = mapping->start, kept_end = start;
        while (range < ranges_end && range->end <= mapping->start)
            range++;
        for (const SlimRange *next = range; next < ranges_end && next->start < mapping->end;
             next++) {
            visit_part(out, visit, mapping, start, kept_end, next->start);
            start = greatest(next->start, mapping->start);
            kept_end = least(next->end, mapping->end);
        }
        visit_part(out, visit, mapping, start, kept_end, mapping->end);
    }
}

static void count_segment(Output *out, const Elf64_Phdr *segment)
{
    out->segments++;
    out->next_offset += segment->p_filesz;
}

static void put_segment_header(Output *out, const Elf64_Phdr *segment)
{
    bool wide = out->core->word_size == 8;
    put_uint(out, segment->p_type, 4);
    if (wide)
        put_uint(out, segment->p_flags, 4);
    put_word(out, out->next_offset);
    put_word(out, segment->p_vaddr);
    put_word(out, 0);
    put_word(out, segment->p_filesz);
    put_word(out, segment->p_memsz);
    if (!wide)
        put_uint(out, segment->p_flags, 4);
    /* elfutils rounds each segment's start down to the least alignment above 1 that any of them
     * claims, or else to a page, and then reads the wrong bytes. */
    bool is_even = (segment->p_vaddr | out->next_offset) % 2 == 0;
    put_word(out, greatest(segment->p_align, is_even ? 2 : 1));
    out->next_offset += segment->p_filesz;
}

static void put_segment_memory(Output *out, const Elf64_Phdr *segment)
{
    const SlimCore *core = out->core;
    uint64_t end = segment->p_vaddr + segment->p_filesz;
    for (uint64_t address = segment->p_vaddr, size; address < end && !out->failed;
         address += size) {
        size = end - address;
        uint8_t *room = take_room(out, &size);
        if (!core->read(core->context, address, room, size))
            out->failed = true;
        for (size_t i = 0; i < core->blank_count; i++) {
            uint64_t from = greatest(address, core->blanks[i].start);
            uint64_t to = least(address + size, core->blanks[i].end);
            if (from < to)
                memset(room + (from - address), 0, to - from);
        }
    }
}

typedef struct {
    size_t header, segment, section;
} HeaderSizes;

/* A count that does not fit the header goes in a section header at `section_offset`. */
static void put_file_header(Output *out, HeaderSizes sizes, uint64_t segments,
                            uint64_t section_offset)
{
    bool extended = segments >= PN_XNUM;
    uint8_t class = out->core->word_size == 8 ? ELFCLASS64 : ELFCLASS32;
    uint8_t ident[EI_NIDENT] = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, class, ELFDATA2LSB, EV_CURRENT};
    put(out, ident, sizeof ident);
    put_uint(out, ET_CORE, 2);
    put_uint(out, out->core->machine, 2);
    put_uint(out, EV_CURRENT, 4);
    put_word(out, 0);
    put_word(out, sizes.header);
    put_word(out, extended ? section_offset : 0);
    put_uint(out, 0, 4);
    put_uint(out, sizes.header, 2);
    put_uint(out, sizes.segment, 2);
    put_uint(out, least(segments, PN_XNUM), 2);
    put_uint(out, extended ? sizes.section : 0, 2);
    put_uint(out, extended, 2);
    put_uint(out, SHN_UNDEF, 2);
}

static void put_count_section(Output *out, uint64_t segments)
{
    size_t word = out->core->word_size;
    put(out, NULL, 8 + 3 * word);
    put_word(out, 1); /* sh_size: the number of sections */
    put_uint(out, SHN_UNDEF, 4);
    put_uint(out, segments, 4); /* sh_info */
    put(out, NULL, 2 * word);
}

bool slim_core_write(const SlimCore *core)
{
    HeaderSizes sizes =
        core->word_size == 8
            ? (HeaderSizes){sizeof(Elf64_Ehdr), sizeof(Elf64_Phdr), sizeof(Elf64_Shdr)}
            : (HeaderSizes){sizeof(Elf32_Ehdr), sizeof(Elf32_Phdr), sizeof(Elf32_Shdr)};
    sort_and_merge(core->kept);
    Elf64_Phdr notes = {.p_type = PT_NOTE, .p_align = 4};
    notes.p_filesz = measure(core, put_notes, NULL);
    Output total = {.core = core};
    count_segment(&total, &notes);
    each_segment(&total, count_segment);

    Output out = {.core = core, .next_offset = sizes.header + total.segments * sizes.segment};
    put_file_header(&out, sizes, total.segments, out.next_offset + total.next_offset);
    put_segment_header(&out, &notes);
    each_segment(&out, put_segment_header);
    put_notes(&out, NULL);
    each_segment(&out, put_segment_memory);
    if (total.segments >= PN_XNUM)
        put_count_section(&out, total.segments);
    flush(&out);
    return !out.failed;
}
