/* read_stream FILE...: for each, prints the size and CRC of what it decodes to, and any fault. */
#include <inttypes.h>
#include <zlib.h>

#include "base/cleanup.h"
#include "check.h"
#include "io/files.h"
#include "io/stream.h"

int main(int argc, char **argv)
{
    static uint8_t buffer[200 << 10];
    for (int i = 1; i < argc; i++) {
        Progress progress = {0};
        Error error = {0};
        CLEANUP(input_close) Input input;
        CHECK(input_open(&input, argv[i], &progress, &error));
        Stream *stream = stream_open(&input, &error);
        CHECK(stream);
        uint64_t seed = 3;
        unsigned long crc = 0;
        for (bool goes_on = true; goes_on;) {
            size_t wanted = 1 + next_random(&seed) % sizeof buffer;
            Borrowed got;
            goes_on = stream_borrow(stream, buffer, wanted, &got, &error) && got.size == wanted;
            CHECK(!got.are_zeros || all_zero(got.bytes, got.size));
            crc = crc32_z(crc, got.bytes, got.size);
        }
        printf("%" PRIu64 " %lu%s%s\n", stream_position(stream), crc, error.code ? " " : "",
               error.message);
        stream_close(stream);
    }
    return 0;
}
