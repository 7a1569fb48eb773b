#include "store/pieces_file.h"

#include <fcntl.h>
#include <libdeflate.h>
#include <zstd.h>

#include "io/files.h"
#include "pieces/pieces.h"

/* Units are most of the bytes, and few of them are ever fetched. */
enum { SPARSE_LEVEL = 3, LEVEL = 6 };

static bool enter_part(PiecesFile *file, PartKind kind, uint32_t section)
{
    VEC_EACH (part, &file->parts) {
        if (part->kind == kind && part->section == section)
            return true;
    }
    return VEC_RESERVE(&file->parts, file->parts.count + 1) && file->parts.items &&
           VEC_PUSH(&file->parts, (PiecePart){kind, section, (uint32_t)file->blocks.count});
}

void pieces_file_add(PiecesFile *file, PartKind kind, size_t section, uint64_t key, Reader content)
{
    if (content.size > INT32_MAX) {
        attempt_fail(ERROR_DAMAGED, "it has a unit of over 2 GiB; publish it with --no-pieces");
        return;
    }
    if (!enter_part(file, kind, (uint32_t)section))
        return;
    size_t room = ZSTD_compressBound(content.size);
    AUTO_FREE void *scratch = allocated(malloc(room));
    if (!scratch || (!file->encoder && !(file->encoder = allocated(ZSTD_createCCtx()))))
        return;
    int errno_before = errno; /* see allocated */
    size_t size = ZSTD_compressCCtx(file->encoder, scratch, room, content.bytes, content.size,
                                    kind == PART_SPARSE_SECTION ? SPARSE_LEVEL : LEVEL);
    errno = errno_before;
    /* With that much room, zstd fails only for a lack of memory. */
    AUTO_FREE void *packed = ZSTD_isError(size) ? allocated(NULL) : allocated(malloc(size));
    if (!packed || !VEC_RESERVE(&file->packed, file->packed.count + 1) ||
        !VEC_PUSH(&file->blocks,
                  (PieceBlock){key, (uint32_t)content.size, (uint32_t)size,
                               libdeflate_crc32(0, memcpy(packed, scratch, size), size)}))
        return;
    file->packed.items[file->packed.count++] = TAKE(packed);
    VEC_LAST(&file->parts)->block_count++;
}

static void complete_header(PiecesFile *file)
{
    PiecesHeader *header = &file->header;
    memcpy(header->magic, PIECES_MAGIC, sizeof header->magic);
    header->version = PIECES_VERSION;
    header->part_count = (uint32_t)file->parts.count;
    header->block_count = (uint32_t)file->blocks.count;
    header->size = sizeof *header + VEC_BYTES(&file->parts) + VEC_BYTES(&file->blocks);
    VEC_EACH (part, &file->parts) {
        for (size_t i = 0; i < part->block_count; i++)
            header->size += file->blocks.items[part->first_block + i].packed_size;
        header->names_end = part->kind == PART_NAMES ? header->size : header->names_end;
        header->code_end = part->kind <= PART_CODE ? header->size : header->code_end;
    }
    header->checksum = pieces_head_checksum(header, file->parts.items, file->blocks.items);
}

static bool append(int fd, uint64_t *end, const void *bytes, size_t size)
{
    *end += size;
    return write_at(fd, *end - size, bytes, size);
}

bool pieces_file_write(PiecesFile *file, const char *path, Error *error)
{
    complete_header(file);
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    uint64_t end = 0;
    bool is_written = fd >= 0 && append(fd, &end, &file->header, sizeof file->header) &&
                      append(fd, &end, file->parts.items, VEC_BYTES(&file->parts)) &&
                      append(fd, &end, file->blocks.items, VEC_BYTES(&file->blocks));
    for (size_t i = 0; is_written && i < file->blocks.count; i++)
        is_written = append(fd, &end, file->packed.items[i], file->blocks.items[i].packed_size);
    return is_written || FAIL(error, ERROR_SYSTEM, "cannot write %.300s: %s; check that disk", path,
                              strerror(errno));
}

void pieces_file_free(PiecesFile *file)
{
    VEC_EACH (packed, &file->packed)
        free(*packed);
    VEC_FREE(&file->packed);
    VEC_FREE(&file->blocks);
    VEC_FREE(&file->parts);
    ZSTD_freeCCtx(file->encoder);
}
