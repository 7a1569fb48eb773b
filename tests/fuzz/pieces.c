/* A store's file of pieces, as a report meets it. */
#include "harness.h"

#include <fcntl.h>
#include <glob.h>
#include <libdeflate.h>

#include "dump/open.h"
#include "io/files.h"

static const char *stored_file(void)
{
    static glob_t found;
    AUTO_FREE char *pattern = fixture_path("pieces-store/buildid/*/" PIECES_IN_STORE);
    CHECK(found.gl_pathc || (glob(pattern, 0, NULL, &found) == 0 && found.gl_pathc == 1));
    return found.gl_pathv[0];
}

/* Or nothing that is changed would get as far as its decoder. */
static void mend_checksums(uint8_t *bytes, size_t size)
{
    Reader file = reader_over(bytes, size);
    PiecesHeader *header = (PiecesHeader *)read_bytes(&file, sizeof *header);
    if (!header)
        return;
    const void *parts = read_bytes(&file, header->part_count * sizeof(PiecePart));
    PieceBlock *blocks = (PieceBlock *)read_bytes(&file, header->block_count * sizeof *blocks);
    for (size_t i = 0; blocks && i < header->block_count; i++) {
        const uint8_t *packed = read_bytes(&file, blocks[i].packed_size);
        blocks[i].checksum = packed ? libdeflate_crc32(0, packed, blocks[i].packed_size) : 0;
    }
    if (blocks)
        header->checksum = pieces_head_checksum(header, parts, blocks);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE uint8_t *bytes = malloc(size + 1);
    CHECK(bytes);
    memcpy(bytes, data, size);
    if (hash_bytes(0, data, size) % 16)
        mend_checksums(bytes, size);
    AUTO_CLOSE int fd = open(stored_file(), O_WRONLY);
    CHECK(fd >= 0 && write_at(fd, 0, bytes, size) && ftruncate(fd, (off_t)size) == 0);
    AUTO_FREE char *core = fixture_path("pieces-core");
    AUTO_FREE char *store = fixture_path("pieces-store");
    CLEANUP(session_end) Session session = fuzz_session();
    CHECK(VEC_PUSH(&session.options.folders, store));
    Progress progress = {0};
    CLEANUP(close_dump_at) Dump *dump = dump_open(core, &progress, &(Error){0});
    CHECK(dump);
    report_on(dump, &session);
    return 0;
}
