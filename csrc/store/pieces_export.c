#include "store/pieces_export.h"

#include "dwarf/published_sections.h"
#include "dwarf/sections.h"
#include "elf/outline.h"
#include "store/answer_export.h"

/* A lookup takes a few bytes from each of many places in a sparse section. */
enum { WHOLE_BLOCK = 1 << 20, SPARSE_BLOCK = 64 << 10 };
/* libdw looks at the first child's code to see whether a root has children. */
enum { CODE_ROOM = 8 };

typedef struct {
    const char *debug, *code;
    Binary *binary;
    PiecesFile file;
    ElfFile *outline;
    Dwarf *dwarf;
    Ranges ranges;
    Text roots;
} Export;

static void add_blocks(Export *export, PartKind kind, size_t section, const void *bytes,
                       Range range, size_t block_size)
{
    for (uint64_t at = range.start; at < range.end && !attempt_failed(); at += block_size)
        pieces_file_add(&export->file, kind, section, at,
                        reader_over((const char *)bytes + at, min_u64(block_size, range.end - at)));
}

static void add_outline(Export *export, PartKind kind, const char *path)
{
    export->ranges.count = 0;
    if (!(export->outline = elf_file_open(path))) {
        attempt_fail_errno("read", path);
        return;
    }
    outline_cut(export->outline, kind, &export->ranges);
    VEC_EACH (range, &export->ranges)
        add_blocks(export, kind, 0, export->outline->mapping, *range, OUTLINE_BLOCK);
    elf_file_close(TAKE(export->outline));
}

/* Appends a unit's header and root entry, which libdw reads at any time. */
static void add_root(Export *export, Reader units, Dwarf_Off header_size, Range unit)
{
    Dwarf_Die root, child;
    if (dwarf_offdie(export->dwarf, unit.start + header_size, &root) &&
        dwarf_child(&root, &child) == 0)
        unit.end = min_u64(unit.end, dwarf_dieoffset(&child) + CODE_ROOM);
    text_append_leb128(&export->roots, unit.start);
    text_append_leb128(&export->roots, unit.end - unit.start);
    text_append(&export->roots, units.bytes + unit.start, unit.end - unit.start);
}

/* Each block holds whole units, so any entry brings in all of its own. */
static void add_units(Export *export, size_t section, Reader units)
{
    Dwarf_Off block = 0, at = 0, next;
    size_t header_size;
    for (; dwarf_next_unit(export->dwarf, at, &next, &header_size, NULL, NULL, NULL, NULL, NULL,
                           NULL) == 0 &&
           at < next && next <= units.size;
         at = next) {
        add_root(export, units, header_size, (Range){at, next});
        if (next - block >= SPARSE_BLOCK) {
            add_blocks(export, PART_SPARSE_SECTION, section, units.bytes, (Range){block, next},
                       next - block);
            block = next;
        }
    }
    if (!all_zero(units.bytes + at, units.size - at))
        elf_file_note_damage(export->binary->debug, "its DWARF is damaged");
    add_blocks(export, PART_SPARSE_SECTION, section, units.bytes, (Range){block, units.size},
               units.size - block);
    add_blocks(export, PART_UNIT_ROOTS, section, export->roots.bytes,
               (Range){0, export->roots.size}, WHOLE_BLOCK);
    text_truncate(&export->roots, 0);
}

static void add_sections(Export *export, PartKind wanted)
{
    ElfFile *file = export->binary->debug;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
        char kind[DEBUG_KIND_SIZE];
        const Elf_Data *data =
            is_read_for_lookups(file, section, kind) && part_kind_for(kind) == wanted
                ? elf_section_data(section)
                : NULL;
        if (!data || !data->d_buf)
            continue;
        if (same_text(kind, "info"))
            add_units(export, elf_ndxscn(section), reader_over(data->d_buf, data->d_size));
        else
            add_blocks(export, wanted, elf_ndxscn(section), data->d_buf, (Range){0, data->d_size},
                       wanted == PART_WHOLE_SECTION ? WHOLE_BLOCK : SPARSE_BLOCK);
    }
}

static void describe_build(const Binary *binary, PiecesHeader *header)
{
    const ElfFile *debug = binary->debug;
    *header = (PiecesHeader){.debug_size = debug->bytes.size,
                             .code_size = binary->code ? binary->code->bytes.size : 0,
                             .layout = layout_of(debug),
                             .link_base = debug->link_base,
                             .answers_version = ANSWERS_VERSION,
                             .debug_has_code = debug->has_code,
                             .id_size = debug->build_id.size};
    memcpy(header->id, debug->build_id.bytes, debug->build_id.size);
}

static void add_files(void *context)
{
    Export *export = context;
    Binary *binary = export->binary;
    describe_build(binary, &export->file.header);
    add_outline(export, PART_NAMES, export->debug);
    if (binary->code)
        add_outline(export, PART_CODE, export->code);
    inflate_sections(binary->debug, DWARF_FOR_LOCATIONS);
    if (!(export->dwarf = dwarf_open(binary->debug, DWARF_FOR_NAMES)))
        return;
    add_sections(export, PART_WHOLE_SECTION);
    add_sections(export, PART_SPARSE_SECTION);
}

static bool open_files(Binary *binary, const char *debug, const char *code, const char *dwz)
{
    binary->debug = elf_file_open(debug);
    binary->code = *code ? elf_file_open(code) : NULL;
    binary->shared = *dwz ? elf_file_open(dwz) : NULL;
    return binary_has_dwarf(binary) && (!*code || (binary->code && binary->code->has_code)) &&
           (!*dwz || binary->shared);
}

bool pieces_export(const char *debug, const char *code, const char *dwz, const char *output,
                   Error *error)
{
    Binary *binary = allocated(calloc(1, sizeof *binary));
    if (!binary)
        return fail_memory(error);
    Export export = {debug, code, binary};
    bool is_open = open_files(binary, debug, code, dwz);
    if (is_open)
        binary_guard(binary, add_files, &export);
    dwarf_end(export.dwarf);
    elf_file_close(export.outline);
    VEC_FREE(&export.ranges);
    free(export.roots.bytes);
    if (is_open && !binary_is_damaged(binary))
        export_answers(binary, &export.file);
    bool is_whole = is_open && !binary_is_damaged(binary) && !attempt_failed();
    binary_destroy(binary);
    bool is_written = is_whole
                          ? pieces_file_write(&export.file, output, error)
                          : FAIL(error, ERROR_DAMAGED, "its DWARF cannot be read; build it again");
    pieces_file_free(&export.file);
    return is_written;
}

bool pieces_are_sound(const char *path, const char *build_id)
{
    CLEANUP(close_pieces_at) Pieces *pieces = pieces_open(path, false);
    BuildId id;
    if (!pieces || !build_id_parse(build_id, &id) || !build_id_equal(&id, &pieces->id))
        return false;
    for (size_t i = 0; i < pieces->header.block_count; i++) {
        if (!pieces_has_block(pieces, i))
            return false;
    }
    return true;
}
