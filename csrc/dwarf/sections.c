#include "dwarf/sections.h"

#include <libdeflate.h>
#include <stdio.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "base/huge_pages.h"
#include "base/parallel.h"
#include "base/text.h"
#include "dwarf/checks.h"
#include "dwarf/published_sections.h"
#include "dwarf/streamed_units.h"
#include "elf/outline.h"
#include "elf/section_file.h"

enum { COMPRESS_ZSTD = 2, PREFAULTED_FROM = 32 << 20, DEFLATE_RATIO_MAX = 1032 };
/* A smaller .debug_info is faster to inflate whole, and takes little memory. */
enum { STREAMED_FROM = 16 << 20 };
static const uint64_t SECTION_MAX = (uint64_t)16 << 30;

typedef struct {
    uint64_t order; /* largest first */
    ElfFile *file;
    Elf_Scn *section;
    uint32_t method;
    Reader packed;
    size_t size;
    void *buffer;          /* or what its stream needs */
    SparseSection *sparse; /* if it is streamed */
    const Addresses *kept_units;
    bool whole;
    bool only_faults; /* only faults in another job's buffer */
} Job;

typedef struct {
    Elf_Scn *section;
    GElf_Shdr header;
} Hidden;

/* "info" for .debug_info, .zdebug_info and .debug_info.dwo; empty for other sections. */
static const char *debug_kind(const char *name, char kind[DEBUG_KIND_SIZE])
{
    const char *rest =
        starts_with(name, ".debug_") || starts_with(name, ".zdebug_") ? strchr(name, '_') + 1 : "";
    snprintf(kind, DEBUG_KIND_SIZE, "%.*s", (int)strcspn(rest, "."), rest);
    return kind;
}

static bool serves(const char *kind, DwarfPurpose purpose)
{
    if (purpose == DWARF_FOR_COPYING)
        return *kind;
    if (purpose == DWARF_FOR_ADDRESSES)
        return same_text(kind, "aranges");
    if (purpose == DWARF_FOR_LOCATIONS)
        return in_word_list("loc loclists", kind);
    return in_word_list(
        purpose == DWARF_FOR_UNWINDING
            ? "frame"
            : "info abbrev aranges line line_str str str_offsets addr ranges rnglists cu_index",
        kind);
}

bool is_read_for_lookups(const ElfFile *file, Elf_Scn *section, char kind[DEBUG_KIND_SIZE])
{
    GElf_Shdr header;
    const char *name = elf_section_name(file, section, &header);
    debug_kind(name, kind);
    return header.sh_type != SHT_NOBITS && !ends_with(name, ".dwo") &&
           (serves(kind, DWARF_FOR_NAMES) || serves(kind, DWARF_FOR_LOCATIONS));
}

/* False if there is nothing to inflate. */
static bool plan(ElfFile *file, Elf_Scn *section, const char *name, const GElf_Shdr *header,
                 Job *job)
{
    Elf_Data *data = elf_rawdata(section, NULL);
    if (!data && header->sh_size)
        elf_file_note_damage(file, "a debug section lies outside of it");
    if (!data || !data->d_buf)
        return false;
    *job =
        (Job){.file = file, .section = section, .packed = reader_over(data->d_buf, data->d_size)};
    if (header->sh_flags & SHF_COMPRESSED) {
        size_t word = gelf_getclass(file->elf) == ELFCLASS64 ? 8 : 4;
        job->method = (uint32_t)read_uint(&job->packed, 4);
        job->size = read_uint_at(&job->packed, word, word);
        read_bytes(&job->packed, word);
    } else if (name[1] == 'z' && data->d_size > 4 && memcmp(data->d_buf, "ZLIB", 4) == 0) {
        job->method = ELFCOMPRESS_ZLIB;
        job->size = __builtin_bswap64(read_uint_at(&job->packed, 4, 8));
    }
    job->order = ~(uint64_t)job->size;
    bool is_credible =
        !job->packed.failed && job->size <= SECTION_MAX &&
        (job->method != ELFCOMPRESS_ZLIB || job->size / DEFLATE_RATIO_MAX <= job->packed.size);
    if (!is_credible) /* make the job fail, or libdw would try to inflate it */
        *job = (Job){.file = file, .section = section, .size = 1};
    return job->size || (header->sh_flags & SHF_COMPRESSED);
}

static void run_job(void *jobs, size_t index)
{
    Job *job = (Job *)jobs + index;
    if (job->sparse) {
        job->whole =
            (job->buffer = stream_units(job->file, job->packed, job->kept_units, job->sparse));
        return;
    }
    size_t packed_size = reader_left(&job->packed);
    const uint8_t *packed = read_bytes(&job->packed, packed_size);
    if (job->buffer && job->size < PREFAULTED_FROM)
        populate(job->buffer, job->size);
    if (job->only_faults) {
        for (size_t at = 0; at + HUGE_PAGE <= job->size; at += HUGE_PAGE)
            populate((char *)job->buffer + at, HUGE_PAGE);
    } else if (job->buffer && job->method == COMPRESS_ZSTD) {
        size_t result = ZSTD_decompress(job->buffer, job->size, packed, packed_size);
        job->whole = result == job->size;
        if (ZSTD_getErrorCode(result) == ZSTD_error_memory_allocation)
            attempt_fail(ERROR_MEMORY, OUT_OF_MEMORY);
    } else if (job->buffer && job->method == ELFCOMPRESS_ZLIB) {
        struct libdeflate_decompressor *inflater = allocated(libdeflate_alloc_decompressor());
        job->whole =
            inflater && libdeflate_zlib_decompress(inflater, packed, packed_size, job->buffer,
                                                   job->size, NULL) == LIBDEFLATE_SUCCESS;
        libdeflate_free_decompressor(inflater);
    }
    if (!job->only_faults)
        elf_file_release_pages(job->file, packed, packed_size);
}

/* `bytes` is NULL if the section could not be unpacked. */
static void install(ElfFile *file, Elf_Scn *section, void *bytes, size_t size)
{
    GElf_Shdr header;
    Elf_Data *views[] = {elf_section_data(section), elf_rawdata(section, NULL)};
    bool usable = bytes && views[0] && views[1];
    if (!gelf_getshdr(section, &header))
        return;
    header.sh_flags &= ~(uint64_t)SHF_COMPRESSED;
    if (!usable) {
        header.sh_type = SHT_NOBITS;
        elf_file_note_damage(file, "a compressed debug section cannot be unpacked");
    }
    gelf_update_shdr(section, &header);
    for (size_t i = 0; usable && i < COUNT_OF(views); i++) {
        views[i]->d_buf = bytes;
        views[i]->d_size = size;
        views[i]->d_type = ELF_T_BYTE;
    }
}

static bool next_serving(const ElfFile *file, DwarfPurpose purpose, Elf_Scn **section,
                         const char **name, GElf_Shdr *header)
{
    while ((*section = elf_nextscn(file->elf, *section))) {
        char kind[DEBUG_KIND_SIZE];
        *name = elf_section_name(file, *section, header);
        if (header->sh_type != SHT_NOBITS && serves(debug_kind(*name, kind), purpose))
            return true;
    }
    return false;
}

/* Takes from the pieces what an outline lacks, and what a whole file has only compressed. */
static void install_published(ElfFile *file, DwarfPurpose purpose)
{
    AUTO_VEC VEC(const PiecePart *) parts = {0};
    AUTO_VEC Addresses blocks = {0};
    const char *name;
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; next_serving(file, purpose, &section, &name, &header);) {
        const PiecePart *part = published_part(file, section);
        const Elf_Data *data = part ? elf_rawdata(section, NULL) : NULL;
        if (data && !is_sparse(data->d_buf) &&
            (is_outline(file) || plan(file, section, name, &header, &(Job){0})) &&
            VEC_PUSH(&parts, part))
            list_opening_blocks(file, part, &blocks);
    }
    pieces_prefetch(file->pieces, &blocks);
    VEC_EACH (part, &parts) {
        const SparseSection *content = published_section(file, *part);
        install(file, elf_getscn(file->elf, (*part)->section), content ? content->bytes : NULL,
                content ? content->size : 0);
    }
}

/* Unless `kept_units` is NULL, a large .debug_info is streamed. */
static void inflate_planned(ElfFile *file, DwarfPurpose purpose, const Addresses *kept_units)
{
    if (file->pieces)
        install_published(file, purpose);
    AUTO_VEC VEC(Job) jobs = {0};
    const char *name;
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; next_serving(file, purpose, &section, &name, &header);) {
        Job job;
        if (!plan(file, section, name, &header, &job))
            continue;
        job.kept_units = kept_units;
        if (kept_units && job.method == ELFCOMPRESS_ZLIB && job.size >= STREAMED_FROM &&
            ends_with(name, "debug_info"))
            job.sparse = elf_file_add_sparse(file, job.size);
        VEC_ADD(&jobs, job);
    }
    for (size_t i = 0, count = jobs.count; i < count; i++) {
        Job *job = &jobs.items[i];
        job->buffer = job->sparse ? NULL : allocate_huge(job->size);
        /* While one core inflates a huge section, another can take its page faults. */
        if (job->buffer && job->size >= PREFAULTED_FROM)
            VEC_ADD(&jobs, (Job){job->order, .size = job->size, .buffer = job->buffer,
                                 .only_faults = true});
    }
    if (VEC_SORT(&jobs))
        parallel_for(jobs.count, run_job, jobs.items);
    VEC_EACH (job, &jobs) {
        if (job->only_faults)
            continue;
        void *bytes = job->sparse ? job->sparse->bytes : job->buffer;
        install(file, job->section, elf_file_own(file, job->buffer) && job->whole ? bytes : NULL,
                job->size);
    }
}

void inflate_sections(ElfFile *file, DwarfPurpose purpose)
{
    inflate_planned(file, purpose, NULL);
}

void inflate_sparingly(ElfFile *file, const Addresses *expected)
{
    AUTO_VEC Addresses units = {0};
    if (!file->pieces && file->bytes.size >= STREAMED_FROM / 16) {
        inflate_sections(file, DWARF_FOR_ADDRESSES);
        guess_units(debug_section(file->elf, "aranges"), file->link_base, expected, &units);
    }
    inflate_planned(file, DWARF_FOR_NAMES, &units);
}

Reader debug_section(Elf *elf, const char *kind)
{
    size_t names;
    if (elf_getshdrstrndx(elf, &names) != 0)
        return (Reader){0};
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        char found[DEBUG_KIND_SIZE];
        if (!gelf_getshdr(section, &header) || header.sh_type == SHT_NOBITS ||
            !same_text(debug_kind(elf_strptr(elf, names, header.sh_name) ?: "", found), kind))
            continue;
        const Elf_Data *data = elf_section_data(section);
        if (data && data->d_buf)
            return reader_over(data->d_buf, data->d_size);
    }
    return (Reader){0};
}

/* dwz's shared file may hold only .debug_str, and libdw refuses to open such a file. */
static Dwarf *open_strings_alone(const ElfFile *file)
{
    NamedSection sections[] = {{".debug_str", elf_file_content(file, ".debug_str")},
                               {".debug_line", reader_over("", 1)}};
    AUTO_CLOSE int fd =
        sections[0].content.size ? file_of_sections(file->elf, sections, COUNT_OF(sections)) : -1;
    return fd >= 0 ? dwarf_begin(fd, DWARF_C_READ) : NULL;
}

Dwarf *dwarf_open(ElfFile *file, DwarfPurpose purpose)
{
    attempt_check_errno(file->path); /* dwarf_begin_elf always leaves ENOENT */
    inflate_sections(file, purpose);
    if (attempt_failed())
        return NULL;
    if (purpose == DWARF_FOR_NAMES)
        check_debug_sections(file);
    AUTO_VEC VEC(Hidden) hidden = {0};
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
        GElf_Shdr header;
        char kind[DEBUG_KIND_SIZE];
        const char *name = elf_section_name(file, section, &header);
        /* Given the link, libdw would open whatever file is at its path, unchecked. */
        bool unwanted =
            *debug_kind(name, kind) ? !serves(kind, purpose) : same_text(name, ".gnu_debugaltlink");
        if (unwanted && VEC_PUSH(&hidden, (Hidden){section, header})) {
            header.sh_type = SHT_NOBITS;
            gelf_update_shdr(section, &header);
        }
    }
    Dwarf *dwarf = dwarf_begin_elf(file->elf, DWARF_C_READ, NULL);
    VEC_EACH (entry, &hidden)
        gelf_update_shdr(entry->section, &entry->header);
    if (!dwarf && purpose != DWARF_FOR_UNWINDING && file->has_dwarf)
        elf_file_note_damage(file, "its DWARF cannot be opened");
    else if (!dwarf && purpose != DWARF_FOR_UNWINDING)
        dwarf = open_strings_alone(file);
    return with_memory_handler(dwarf);
}

Dwarf *with_memory_handler(Dwarf *dwarf)
{
    if (dwarf)
        dwarf_new_oom_handler(dwarf, attempt_abandon);
    return dwarf;
}

Dwarf_CFI *eh_frame_open(ElfFile *file)
{
    /* libdw overlooks a search table that comes after .eh_frame, where gold puts it, and then
     * reads every entry. Without the section it goes by the program headers, and finds both. */
    Elf_Scn *frames = elf_file_section(file, ".eh_frame");
    Elf_Scn *table = elf_file_section(file, ".eh_frame_hdr");
    GElf_Shdr header;
    Dwarf_CFI *found = NULL;
    if (table && elf_ndxscn(table) > elf_ndxscn(frames) && gelf_getshdr(frames, &header)) {
        gelf_update_shdr(frames, &(GElf_Shdr){0});
        found = dwarf_getcfi_elf(file->elf);
        gelf_update_shdr(frames, &header);
    }
    return found ?: dwarf_getcfi_elf(file->elf);
}
