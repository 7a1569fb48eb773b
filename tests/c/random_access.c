/* random_access PLAIN PACKED: any read through the page store gives the plain file's bytes. */
#include <fcntl.h>
#include <string.h>

#include "check.h"
#include "io/files.h"
#include "io/pages.h"

int main(int argc, char **argv)
{
    CHECK(argc == 3);
    struct stat status;
    AUTO_CLOSE int plain = open_regular(AT_FDCWD, argv[1], &status);
    CHECK(plain >= 0);
    uint64_t size = (uint64_t)status.st_size, seed = 7;
    Progress progress = {0};
    Error error = {0};
    CLEANUP(input_close) Input input;
    CHECK(input_open(&input, argv[2], &progress, &error));
    Pages *pages = pages_over_input(&input, &error);
    CHECK(pages);
    pages_load(pages, size, &(Ranges){&(Range){size / 2, size / 2 + 100}, 1, 1}, &(Ranges){0});
    CHECK(pages_size(pages) == size);
    for (int i = 0; i < 300; i++) {
        uint8_t expected[9000], got[sizeof expected];
        uint64_t offset = i % 10 ? next_random(&seed) % size : size - next_random(&seed) % 5000;
        size_t wanted = next_random(&seed) % sizeof got;
        size_t count = read_at(plain, offset, expected, wanted);
        CHECK(pages_read(pages, offset, got, wanted) == count);
        CHECK(memcmp(expected, got, count) == 0);
    }
    CHECK(!pages_fault(pages));
    pages_close(pages);
    return 0;
}
