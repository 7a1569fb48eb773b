#include "dump/unpack.h"

#include <fcntl.h>

#include "dump/core.h"
#include "dump/minidump.h"
#include "dump/open.h"
#include "io/codec.h"
#include "io/files.h"

static int unpack_until(Dump *dump, uint64_t limit, Error *error)
{
    bool is_copy = dump->input.is_pipe || codec_for(dump->input.head, dump->input.head_size);
    int fd = pages_unpack(dump->pages, limit, error);
    if (fd >= 0 && is_copy) /* files are judged by whether they are older than the dump */
        futimens(fd, (struct timespec[]){dump->input.modified, dump->input.modified});
    return fd;
}

int dump_unpack(const char *path, Progress *progress, Error *damage, Error *error)
{
    CLEANUP(close_dump_at) Dump *dump = dump_open_bytes(path, progress, error);
    if (!dump)
        return -1;
    if (is_minidump(dump->pages)) {
        error_set(error, ERROR_NOT_A_DUMP,
                  "is a minidump, and gdb loads only cores; read it with `gdbext report`");
        return -1;
    }
    if (!core_read_size(dump, error))
        return -1;
    /* gcore's section headers follow the last segment; anything more could go on for ever. */
    int fd =
        unpack_until(dump, dump->expected_size + DUMP_MAPPINGS_MAX * sizeof(Elf64_Shdr), error);
    if (pages_fault(dump->pages))
        *damage = *pages_fault(dump->pages);
    return fd;
}

int dump_unpack_head(const char *path, Progress *progress)
{
    enum { LARGE_CORE = 128 << 20, FIRST_SEGMENTS = 1 << 20 };
    Error ignored; /* dump_unpack will meet it too */
    struct stat status;
    CLEANUP(close_dump_at) Dump *dump = dump_create(&ignored);
    if (!dump || same_text(path, "-") ||
        !input_adopt(&dump->input, open_regular(AT_FDCWD, path, &status), progress, &ignored) ||
        !codec_for(dump->input.head, dump->input.head_size) ||
        !(dump->pages = pages_over_input(&dump->input, &ignored)) ||
        !core_read_size(dump, &ignored) || dump->expected_size < LARGE_CORE)
        return -1;
    uint64_t first = dump->expected_size;
    VEC_EACH (segment, &dump->segments)
        first = segment->stored ? min_u64(first, segment->offset) : first;
    return first < LARGE_CORE ? unpack_until(dump, first + FIRST_SEGMENTS, &ignored) : -1;
}
