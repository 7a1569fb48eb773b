/* read_stream FILE...: for each, prints how many bytes it decodes to, or what is wrong with it. */
#include <inttypes.h>

#include "base/cleanup.h"
#include "check.h"
#include "io/stream.h"

int main(int argc, char **argv)
{
    static uint8_t buffer[200 << 10];
    uint64_t seed = 3;
    for (int i = 1; i < argc; i++) {
        Progress progress = {0};
        Error error = {0};
        CLEANUP(input_close) Input input;
        CHECK(input_open(&input, argv[i], &progress, &error));
        Stream *stream = stream_open(&input, &error);
        CHECK(stream);
        size_t wanted, got;
        do
            wanted = 1 + next_random(&seed) % sizeof buffer;
        while (stream_read(stream, buffer, wanted, &got, &error) && got == wanted);
        if (error.code)
            puts(error.message);
        else
            printf("%" PRIu64 "\n", stream_position(stream));
        stream_close(stream);
    }
    return 0;
}
