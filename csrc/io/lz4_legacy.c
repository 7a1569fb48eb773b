#include "io/lz4_legacy.h"

#include <lz4.h>
#include <string.h>

#include "base/reader.h"
#include "base/vec.h"

enum { WORD = 4, BLOCK = 8 << 20, PACKED_MAX = LZ4_COMPRESSBOUND(BLOCK) };

typedef struct {
    size_t block_size; /* 0 while the word before a block is being read */
    size_t gathered, decoded, delivered;
    char packed[PACKED_MAX], plain[BLOCK];
} Decoder;

void *lz4_legacy_create(void)
{
    return allocated(calloc(1, sizeof(Decoder)));
}

static bool take_gathered(Decoder *decoder)
{
    decoder->gathered = 0;
    if (decoder->block_size) {
        int size =
            LZ4_decompress_safe(decoder->packed, decoder->plain, (int)decoder->block_size, BLOCK);
        decoder->block_size = decoder->delivered = 0;
        decoder->decoded = size < 0 ? 0 : (size_t)size;
        return size >= 0;
    }
    if (memcmp(decoder->packed, LZ4_LEGACY_MAGIC, WORD) == 0)
        return true;
    Reader word = reader_over(decoder->packed, WORD);
    uint64_t size = read_uint(&word, WORD);
    decoder->block_size = size <= PACKED_MAX ? size : 0;
    return decoder->block_size > 0;
}

const char *lz4_legacy_step(void *context, Flow *flow)
{
    Decoder *decoder = context;
    if (decoder->delivered == decoder->decoded) {
        if (flow_gather(flow, decoder->packed, &decoder->gathered, decoder->block_size ?: WORD) &&
            !take_gathered(decoder))
            return "corrupt data";
    }
    decoder->delivered += flow_give(flow, (uint8_t *)decoder->plain + decoder->delivered,
                                    decoder->decoded - decoder->delivered, false);
    flow->at_frame_end =
        decoder->delivered == decoder->decoded && !decoder->block_size && !decoder->gathered;
    return NULL;
}
