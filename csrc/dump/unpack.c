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

int dump_unpack(const char *path, Progress *progress, int *original, Error *error)
{
    CLEANUP(close_dump_at) Dump *dump = dump_open_bytes(path, progress, error);
    if (!dump)
        return -1;
    if (is_minidump(dump->pages)) {
        error_set(error, ERROR_NOT_A_DUMP,
                  "is a minidump, and gdb loads only cores; read it with `gdbext report`");
        return -1;
    }
    if (!core_read_size(dump, error)) {
        blame_compression(dump, error);
        return -1;
    }
    /* gcore's section headers follow the last segment; anything more could go on for ever. */
    AUTO_CLOSE int fd =
        unpack_until(dump, dump->expected_size + DUMP_MAPPINGS_MAX * sizeof(Elf64_Shdr), error);
    if (fd < 0)
        return -1;
    /* An error about the copy would have neither the file's name nor the real cause. */
    bool has_fault = pages_fault(dump->pages) != NULL;
    if ((has_fault || dump_is_truncated(dump)) && !core_read_outline(dump, error)) {
        blame_compression(dump, error);
        return -1;
    }
    return !has_fault || input_take_file(&dump->input, original, error) ? take_descriptor(&fd) : -1;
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
    AUTO_CLOSE int fd =
        first < LARGE_CORE ? unpack_until(dump, first + FIRST_SEGMENTS, &ignored) : -1;
    bool is_useful = fd >= 0 && !pages_fault(dump->pages) && core_read_outline(dump, &ignored);
    return is_useful ? take_descriptor(&fd) : -1;
}
