/* A deflate stream as a streamed .debug_info. What libdeflate takes must come out the same. */
#include "harness.h"

#include <libdeflate.h>
#include <zlib.h>

#include "dwarf/streamed_units.h"

enum { OUTPUT_MAX = 4 << 20, ZLIB_HEADER = 2 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static uint8_t truth[OUTPUT_MAX];
    struct libdeflate_decompressor *peer = libdeflate_alloc_decompressor();
    size_t used = size, length = 0;
    bool is_valid = libdeflate_deflate_decompress_ex(peer, data, size, truth, sizeof truth, &used,
                                                     &length) == LIBDEFLATE_SUCCESS &&
                    length && used <= size;
    libdeflate_free_decompressor(peer);
    uint32_t checksum = __builtin_bswap32(libdeflate_adler32(1, truth, is_valid ? length : 0));
    AUTO_FREE Text stream = {0};
    text_append(&stream, "\x78\x9c", ZLIB_HEADER);
    text_append(&stream, data, is_valid ? used : size);
    text_append(&stream, &checksum, sizeof checksum);

    ElfFile file = {0};
    SparseSection *section = sparse_section_create(is_valid ? length : OUTPUT_MAX);
    uint64_t chance = hash_bytes(0, data, size), kept = chance % section->size;
    AUTO_FREE void *source = stream_units(&file, reader_over(stream.bytes, stream.size),
                                          &(Addresses){&kept, 1}, section);
    if (source && is_valid) {
        for (int i = 0; i < 4; i++)
            sparse_need(section->bytes + (chance = hash_word(chance, 0)) % length, 1);
        sparse_need(section->bytes, length);
        CHECK(!file.damage && memcmp(section->bytes, truth, length) == 0);
    }
    /* libdeflate also takes a few streams that the format forbids, which zlib does not. */
    CHECK(source || !is_valid ||
          uncompress(truth, &(uLongf){sizeof truth}, (Bytef *)stream.bytes, stream.size) != Z_OK);
    sparse_section_destroy(section);
    return 0;
}
