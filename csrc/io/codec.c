#include "io/codec.h"

#include <bzlib.h>
#include <lz4frame.h>
#include <string.h>
#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

#include "base/cleanup.h"
#include "base/reader.h"
#include "base/vec.h"
#include "io/lz4_legacy.h"
#include "io/xz.h"
#include "io/zstd.h"

static void *lz4_create(void)
{
    LZ4F_dctx *context;
    return allocated(
        LZ4F_isError(LZ4F_createDecompressionContext(&context, LZ4F_VERSION)) ? NULL : context);
}

static const char *lz4_step(void *decoder, Flow *flow)
{
    size_t read = flow->in_size, written = flow->out_size;
    size_t result = LZ4F_decompress(decoder, flow->out, &written, flow->in, &read, NULL);
    if (LZ4F_isError(result))
        return strstr(LZ4F_getErrorName(result), "allocation") ? CODEC_LACKS_MEMORY
                                                               : LZ4F_getErrorName(result);
    flow_advance(flow, read, written);
    flow->at_frame_end = result == 0;
    return NULL;
}

static void lz4_destroy(void *decoder)
{
    LZ4F_freeDecompressionContext(decoder);
}

static void *gzip_create(void)
{
    enum { GZIP_OR_ZLIB_HEADER = 32 };
    AUTO_FREE z_stream *stream = allocated(calloc(1, sizeof *stream));
    bool ready = stream && inflateInit2(stream, MAX_WBITS + GZIP_OR_ZLIB_HEADER) == Z_OK;
    return allocated(ready ? TAKE(stream) : NULL);
}

static const char *gzip_step(void *decoder, Flow *flow)
{
    z_stream *stream = decoder;
    stream->next_in = flow->in;
    stream->avail_in = (uInt)flow->in_size;
    stream->next_out = flow->out;
    stream->avail_out = (uInt)flow->out_size;
    int result = inflate(stream, Z_NO_FLUSH);
    flow_advance(flow, flow->in_size - stream->avail_in, flow->out_size - stream->avail_out);
    flow->at_frame_end = result == Z_STREAM_END;
    if (flow->at_frame_end)
        result = inflateReset(stream);
    if (result == Z_OK || result == Z_BUF_ERROR)
        return NULL;
    if (result == Z_MEM_ERROR)
        return CODEC_LACKS_MEMORY;
    return stream->msg ? stream->msg : "corrupt data";
}

static void gzip_destroy(void *decoder)
{
    inflateEnd(decoder);
    free(decoder);
}

static void bzip2_destroy(void *decoder)
{
    BZ2_bzDecompressEnd(decoder);
    free(decoder);
}

static void *bzip2_create(void)
{
    AUTO_FREE bz_stream *stream = allocated(calloc(1, sizeof *stream));
    return allocated(stream && BZ2_bzDecompressInit(stream, 0, 0) == BZ_OK ? TAKE(stream) : NULL);
}

static const char *bzip2_step(void *decoder, Flow *flow)
{
    bz_stream *stream = decoder;
    stream->next_in = (char *)flow->in;
    stream->avail_in = (unsigned)flow->in_size;
    stream->next_out = (char *)flow->out;
    stream->avail_out = (unsigned)flow->out_size;
    int result = BZ2_bzDecompress(stream);
    flow_advance(flow, flow->in_size - stream->avail_in, flow->out_size - stream->avail_out);
    flow->at_frame_end = result == BZ_STREAM_END;
    if (flow->at_frame_end) { /* pbzip2 writes many streams in a row */
        BZ2_bzDecompressEnd(stream);
        result = BZ2_bzDecompressInit(stream, 0, 0);
    }
    return result == BZ_OK ? NULL : result == BZ_MEM_ERROR ? CODEC_LACKS_MEMORY : "corrupt data";
}

/* How many of these bytes are leading skippable frames, which zstd and lz4 both have. */
static size_t skippable_frames(const uint8_t *head, size_t size)
{
    Reader frames = reader_over(head, size);
    size_t end = 0;
    while ((read_uint(&frames, 4) & ZSTD_MAGIC_SKIPPABLE_MASK) == ZSTD_MAGIC_SKIPPABLE_START)
        end = read_bytes(&frames, read_uint(&frames, 4)) ? frames.position : size;
    return end;
}

const Codec *codec_for(const uint8_t *head, size_t size)
{
    static const Codec lz4 = {"lz4", lz4_create, lz4_step, lz4_destroy};
    static const Codec lz4_legacy = {"lz4", lz4_legacy_create, lz4_legacy_step, free};
    static const Codec gzip = {"gzip", gzip_create, gzip_step, gzip_destroy};
    static const Codec bzip2 = {"bzip2", bzip2_create, bzip2_step, bzip2_destroy};
    static const struct {
        const char *magic;
        const Codec *codec;
    } known[] = {
        {"\x28\xb5\x2f\xfd", &ZSTD_CODEC},
        {"\x04\x22\x4d\x18", &lz4},
        {LZ4_LEGACY_MAGIC, &lz4_legacy},
        {"\xfd\x37\x7a\x58\x5a", &XZ_CODEC},
        {"BZh", &bzip2},
        {"\x1f\x8b", &gzip},
        {"\x78\x9c", &gzip}, /* zlib, in old apport files */
    };
    size_t skipped = skippable_frames(head, size);
    const Codec *codec = NULL;
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        size_t length = strlen(known[i].magic);
        if (size - skipped >= length && memcmp(head + skipped, known[i].magic, length) == 0)
            codec = known[i].codec;
    }
    return skipped && codec != &lz4 ? &ZSTD_CODEC : codec;
}
