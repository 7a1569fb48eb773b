#include "elf/outline.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/map.h"

/* See PIECES_IN_CACHE for how they start. */
static const char *const NAMES[] = {
    [PART_NAMES] = "source-outline-debuginfo", [PART_CODE] = "source-outline-executable"};

bool outline_path(const char *cache, const BuildId *id, PartKind kind, char path[PATH_MAX])
{
    char hex[BUILD_ID_HEX_SIZE];
    return snprintf(path, PATH_MAX, "%s/%s/%s", cache, build_id_hex(id, hex), NAMES[kind]) <
           PATH_MAX;
}

static bool has_name(const ElfFile *file, const char *name)
{
    return file && file->path && same_text(base_name(file->path), name);
}

bool is_outline(const ElfFile *file)
{
    return has_name(file, NAMES[PART_NAMES]) || has_name(file, NAMES[PART_CODE]);
}

static bool path_beside(const char *other, const char *name, char path[PATH_MAX])
{
    return snprintf(path, PATH_MAX, "%.*s%s", folder_length(other), other, name) < PATH_MAX;
}

static bool is_left_out(const char *name, const GElf_Shdr *header, PartKind kind)
{
    if (header->sh_flags & SHF_ALLOC)
        return kind == PART_NAMES && header->sh_type != SHT_NOTE && header->sh_type != SHT_DYNSYM &&
               header->sh_type != SHT_STRTAB;
    return (starts_with(name, ".debug_") || starts_with(name, ".zdebug_") ||
            same_text(name, ".gdb_index")) &&
           !in_word_list(".debug_frame .zdebug_frame .debug_sup", name);
}

void outline_cut(ElfFile *file, PartKind kind, Ranges *kept)
{
    AUTO_VEC Ranges holes = {0};
    GElf_Ehdr elf;
    GElf_Shdr header;
    size_t size = file->bytes.size;
    for (Elf_Scn *section = NULL;
         gelf_getehdr(file->elf, &elf) && (section = elf_nextscn(file->elf, section));) {
        const char *name = elf_section_name(file, section, &header);
        uint64_t type_at =
            elf.e_shoff + elf_ndxscn(section) * elf.e_shentsize + offsetof(Elf64_Shdr, sh_type);
        if (header.sh_type == SHT_NOBITS || !is_left_out(name, &header, kind) ||
            header.sh_offset > size || header.sh_size > size - header.sh_offset ||
            type_at > size - sizeof header.sh_type)
            continue;
        VEC_ADD(&holes, (Range){header.sh_offset, header.sh_offset + header.sh_size});
        memcpy((char *)file->mapping + type_at, &(uint32_t){SHT_NOBITS}, sizeof header.sh_type);
    }
    uint64_t start = 0;
    if (!VEC_PUSH(&holes, (Range){size, size}) || !VEC_SORT(&holes))
        return;
    VEC_EACH (hole, &holes) {
        if (start < hole->start)
            VEC_ADD(kept, (Range){start, hole->start});
        start = max_u64(start, hole->end);
    }
}

uint64_t layout_of(const ElfFile *file)
{
    uint64_t hash = file->bytes.size;
    GElf_Shdr header;
    for (Elf_Scn *section = NULL;
         (section = elf_nextscn(file->elf, section)) && gelf_getshdr(section, &header);)
        hash = hash_word(hash_word(hash, header.sh_offset), header.sh_size);
    return hash;
}

static bool belongs_to(const ElfFile *file, const Pieces *pieces, PartKind kind)
{
    return file && build_id_equal(&file->build_id, &pieces->id) &&
           (kind == PART_CODE ? file->has_code : layout_of(file) == pieces->header.layout);
}

static bool is_written(const char *path, const Pieces *pieces, PartKind kind)
{
    CLEANUP(close_elf_file_at) ElfFile *file = elf_file_open(path);
    return belongs_to(file, pieces, kind);
}

static bool write_blocks(int fd, Pieces *pieces, const PiecePart *part)
{
    AUTO_VEC VEC(uint8_t) buffer = {0};
    for (size_t i = part->first_block; i < part->first_block + part->block_count; i++) {
        const PieceBlock *block = &pieces->blocks[i];
        if (block->size > OUTLINE_BLOCK || !VEC_RESERVE(&buffer, block->size) ||
            !pieces_read(pieces, i, buffer.items) ||
            !write_at(fd, block->key, buffer.items, block->size))
            return false;
    }
    const PiecesHeader *header = &pieces->header;
    return ftruncate(
               fd, (off_t)(part->kind == PART_CODE ? header->code_size : header->debug_size)) == 0;
}

bool outline_write(Pieces *pieces, PartKind kind)
{
    char path[PATH_MAX], draft[PATH_MAX];
    const PiecePart *part = pieces_part(pieces, kind, 0);
    if (!part || !path_beside(pieces->path, NAMES[kind], path) ||
        !path_beside(pieces->path, "source-outline.XXXXXX", draft))
        return false;
    if (is_written(path, pieces, kind))
        return true;
    AUTO_CLOSE int fd = mkostemp(draft, O_CLOEXEC);
    if (fd < 0)
        return false;
    bool is_done = write_blocks(fd, pieces, part) && is_written(draft, pieces, kind) &&
                   !attempt_failed() && rename(draft, path) == 0;
    if (!is_done)
        unlink(draft);
    return is_done;
}

/* Brings back the sections that the pieces supply. */
static void restore_sections(ElfFile *file)
{
    const Pieces *pieces = file->pieces;
    for (size_t i = 0; i < pieces->header.part_count; i++) {
        Elf_Scn *section = elf_getscn(file->elf, pieces->parts[i].section);
        GElf_Shdr header;
        if (pieces->parts[i].kind >= PART_WHOLE_SECTION && gelf_getshdr(section, &header) &&
            header.sh_type == SHT_NOBITS) {
            header.sh_type = SHT_PROGBITS;
            gelf_update_shdr(section, &header);
        }
    }
    file->has_dwarf = true;
}

bool attach_pieces(ElfFile *file)
{
    char path[PATH_MAX];
    bool is_copy = has_name(file, NAMES[PART_NAMES]);
    if (!is_copy && !(has_name(file, "debuginfo") && file->has_dwarf))
        return true;
    CLEANUP(close_pieces_at)
    Pieces *pieces =
        file->bytes.size >= PIECES_FROM &&
                path_beside(file->path, is_copy ? PIECES_IN_CACHE : PIECES_IN_STORE, path)
            ? pieces_open(path, is_copy)
            : NULL;
    if (pieces && belongs_to(file, pieces, PART_NAMES))
        file->pieces = TAKE(pieces);
    if (is_copy && file->pieces)
        restore_sections(file);
    else if (is_copy && !attempt_failed())
        unlink(file->path);
    return file->pieces || !is_copy;
}

bool renew_pieces(ElfFile *file)
{
    const Pieces *old = file ? file->pieces : NULL;
    if (!old || !old->is_copy || old->fetch || old->failure.place || file->sparse.count)
        return false;
    CLEANUP(close_pieces_at) Pieces *pieces = pieces_open(old->path, true);
    if (!pieces || pieces->header.checksum == old->header.checksum ||
        !belongs_to(file, pieces, PART_NAMES))
        return false;
    pieces_close(file->pieces);
    file->pieces = TAKE(pieces);
    return true;
}
