/* The address cache's file, as a report meets it. */
#include "harness.h"

#include <fcntl.h>
#include <glob.h>
#include <libdeflate.h>

#include "dump/open.h"
#include "io/files.h"

static void report_with_cache(void)
{
    AUTO_FREE char *core = fixture_path("cached-core");
    AUTO_FREE char *cache = fixture_path("cache");
    CLEANUP(session_end) Session session = fuzz_session();
    session.options.address_cache = cache;
    Progress progress = {0};
    CLEANUP(close_dump_at) Dump *dump = dump_open(core, &progress, &(Error){0});
    CHECK(dump && report_on(dump, &session));
}

static const char *cache_file(void)
{
    static glob_t found;
    if (!found.gl_pathc) {
        report_with_cache();
        AUTO_FREE char *pattern = fixture_path("cache/*");
        CHECK(glob(pattern, 0, NULL, &found) == 0 && found.gl_pathc == 1);
    }
    return found.gl_pathv[0];
}

/* Or no changed record would get as far as its decoder. */
static void mend_checksums(uint8_t *bytes, size_t size)
{
    for (Reader records = reader_over(bytes, size);;) {
        size_t start = records.position;
        if (!read_bytes(&records, 8 + read_uint_at(&records, start + 4, 4)))
            return;
        uint32_t checksum = libdeflate_crc32(0, bytes + start + 4, records.position - start - 4);
        memcpy(bytes + start, &checksum, sizeof checksum);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE uint8_t *bytes = malloc(size + 1);
    CHECK(bytes);
    memcpy(bytes, data, size);
    if (hash_bytes(0, data, size) % 8)
        mend_checksums(bytes, size);
    AUTO_CLOSE int fd = open(cache_file(), O_WRONLY | O_CREAT, 0600);
    CHECK(fd >= 0 && write_at(fd, 0, bytes, size) && ftruncate(fd, (off_t)size) == 0);
    report_with_cache();
    return 0;
}
