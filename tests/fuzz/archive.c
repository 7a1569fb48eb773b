/* Archives, packages and images: as a dump, and as a place for symbols. */
#include "harness.h"

#include <stdio.h>

#include "archive/unpacked.h"

enum { TAR_BLOCK = 512, CHECKSUM_AT = 148, CHECKSUM_SIZE = 8 };

/* Otherwise nearly every change to a name or a link would end at its header's checksum. */
static void repair_tar_headers(uint8_t *bytes, size_t size)
{
    for (uint8_t *header = bytes; size >= TAR_BLOCK; header += TAR_BLOCK, size -= TAR_BLOCK) {
        if (memcmp(header + 257, "ustar", 5) != 0)
            continue;
        unsigned sum = 0;
        memset(header + CHECKSUM_AT, ' ', CHECKSUM_SIZE);
        for (size_t i = 0; i < TAR_BLOCK; i++)
            sum += header[i];
        snprintf((char *)header + CHECKSUM_AT, CHECKSUM_SIZE, "%06o", sum & 0777777);
    }
}

static void use_as_symbols(int fd)
{
    Progress progress = {0};
    Error error = {0};
    AUTO_FREE char *cache = fixture_path("archive-cache");
    CLEANUP(close_unpacked_at) Unpacked *unpacked = NULL;
    if (!explained(unpacked_open("/image", fd, cache, &progress, &unpacked, &error), &error))
        CHECK(error.code != ERROR_SYSTEM); /* as when the index cannot be read back */
    if (!unpacked)
        return;
    VEC_EACH (file, &unpacked->files) {
        CHECK(starts_with(file->blob->path, cache) &&
              !strstr(file->blob->path + strlen(cache), ".."));
        unpacked_find(unpacked, file->name);
    }
    unpacked_find(unpacked, "/image/lib/../bin/./app");
    cache_discard(&unpacked->entry);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE uint8_t *copy = malloc(size + 1);
    CHECK(copy);
    repair_tar_headers(memcpy(copy, data, size), size);
    CLEANUP(memory_file_close) MemoryFile file = memory_file(copy, size);
    use_as_symbols(file.fd);
    CLEANUP(memory_file_close)
    MemoryFile source = (size % 2 ? memory_pipe : memory_file)(copy, size);
    examine(source.path);
    return 0;
}
