/* replay FILE...: runs a target on each file, without libFuzzer. */
#include "harness.h"

#include <fcntl.h>

#include "io/files.h"

int main(int argc, char **argv)
{
    CHECK(argc > 1 && setenv("FUZZ_IN_FULL", "1", 1) == 0);
    for (int i = 1; i < argc; i++) {
        struct stat status;
        AUTO_CLOSE int fd = open_regular(AT_FDCWD, argv[i], &status);
        CHECK(fd >= 0);
        AUTO_FREE uint8_t *data = malloc((size_t)status.st_size);
        fprintf(stderr, "%s\n", argv[i]);
        LLVMFuzzerTestOneInput(data, read_at(fd, 0, data, (size_t)status.st_size));
    }
    return 0;
}
