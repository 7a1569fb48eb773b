#include "dwarf/published_sections.h"

PartKind part_kind_for(const char *kind)
{
    return in_word_list("info str line loc loclists", kind) ? PART_SPARSE_SECTION
                                                            : PART_WHOLE_SECTION;
}

const PiecePart *published_part(const ElfFile *file, Elf_Scn *section)
{
    size_t index = elf_ndxscn(section);
    return file->pieces ? pieces_part(file->pieces, PART_SPARSE_SECTION, index)
                              ?: pieces_part(file->pieces, PART_WHOLE_SECTION, index)
                        : NULL;
}

static void add_blocks(size_t first, size_t count, Addresses *blocks)
{
    for (size_t i = 0; i < count; i++)
        VEC_ADD(blocks, first + i);
}

void list_opening_blocks(const ElfFile *file, const PiecePart *part, Addresses *blocks)
{
    if (part->kind == PART_SPARSE_SECTION)
        part = pieces_part(file->pieces, PART_UNIT_ROOTS, part->section);
    if (part)
        add_blocks(part->first_block, part->block_count, blocks);
}

static void announce_blocks(SparseSection *section, size_t first, size_t end)
{
    AUTO_VEC Addresses blocks = {0};
    add_blocks(section->first_in_source + first, end - first, &blocks);
    pieces_prefetch(section->source, &blocks);
}

static void fill_block(SparseSection *section, size_t block)
{
    enum { POPULATED_MAX = 16 << 20 }; /* the size is only a claim so far */
    Pieces *pieces = section->source;
    Range extent = sparse_block_extent(section, block);
    if (pieces->failure.place)
        return;
    populate(section->bytes + extent.start, min_u64(extent.end - extent.start, POPULATED_MAX));
    /* After a failure, whatever is made of these bytes is dropped; see binary_read. */
    (void)!pieces_read(pieces, section->first_in_source + block, section->bytes + extent.start);
}

static SparseSection *section_of(ElfFile *file, const PiecePart *part)
{
    Pieces *pieces = file->pieces;
    SparseSection *section = elf_file_add_sparse(file, pieces_part_size(pieces, part));
    if (!section || !VEC_RESERVE(&section->blocks, part->block_count))
        return NULL;
    for (size_t i = 0; i < part->block_count; i++)
        VEC_ADD(&section->blocks, (SparseBlock){pieces->blocks[part->first_block + i].key});
    section->fill = fill_block;
    section->announce = announce_blocks;
    section->source = pieces;
    section->first_in_source = part->first_block;
    if (part->kind != PART_SPARSE_SECTION)
        sparse_need(section->bytes, section->size);
    return section;
}

static void place_roots(Pieces *pieces, Reader roots, SparseSection *units)
{
    while (reader_left(&roots)) {
        uint64_t offset = read_leb128(&roots, false), size = read_leb128(&roots, false);
        const uint8_t *root = read_bytes(&roots, size);
        if (!root || !size || offset > units->size || size > units->size - offset) {
            pieces_note_damage(pieces);
            return;
        }
        memcpy(units->bytes + offset, root, size);
    }
}

SparseSection *published_section(ElfFile *file, const PiecePart *part)
{
    SparseSection *section = section_of(file, part);
    const PiecePart *roots_part = pieces_part(file->pieces, PART_UNIT_ROOTS, part->section);
    const SparseSection *roots = section && roots_part ? section_of(file, roots_part) : NULL;
    if (roots)
        place_roots(file->pieces, reader_over(roots->bytes, roots->size), section);
    return section;
}
