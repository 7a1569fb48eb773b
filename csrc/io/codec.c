#include "io/codec.h"

#include <bzlib.h>
#include <lz4frame.h>
#include <lzma.h>
#include <string.h>
#define ZLIB_CONST
#include <zlib.h>
#define ZSTD_STATIC_LINKING_ONLY /* for the custom allocator */
#include <zstd.h>
#include <zstd_errors.h>

#include "base/cleanup.h"
#include "base/huge_pages.h"
#include "base/reader.h"
#include "base/vec.h"
#include "io/lz4_legacy.h"
#include "io/zstd_checksum.h"

enum { WINDOW_LOG_MAX = 31, SAVED_STATE_MAX = 16 << 20 };

const char CODEC_LACKS_MEMORY[] = "out of memory";

/* zstd cannot seek within a frame. But all of a decoder's state is in the blocks that it allocates,
 * so copying those back, to the same addresses, restores an earlier position. */
typedef struct {
    ZSTD_DStream *stream;
    ZstdChecksum *checksum;
    struct {
        void *bytes;
        size_t size;
    } blocks[4];
} Zstd;

static void *zstd_allocate(void *decoder, size_t size)
{
    Zstd *zstd = decoder;
    for (size_t i = 0; i < COUNT_OF(zstd->blocks); i++) {
        if (!zstd->blocks[i].bytes) {
            zstd->blocks[i].bytes = allocated(malloc(size));
            zstd->blocks[i].size = zstd->blocks[i].bytes ? size : 0;
            return zstd->blocks[i].bytes;
        }
    }
    return NULL;
}

static void zstd_release(void *decoder, void *bytes)
{
    Zstd *zstd = decoder;
    for (size_t i = 0; i < COUNT_OF(zstd->blocks); i++) {
        if (zstd->blocks[i].bytes == bytes) {
            free(TAKE(zstd->blocks[i].bytes));
            zstd->blocks[i].size = 0;
        }
    }
}

static void zstd_destroy(void *decoder)
{
    ZSTD_freeDStream(((Zstd *)decoder)->stream);
    zstd_checksum_destroy(((Zstd *)decoder)->checksum);
    free(decoder);
}

static void *zstd_create(void)
{
    Zstd *zstd = allocated(calloc(1, sizeof *zstd));
    if (!zstd)
        return NULL;
    zstd->stream = ZSTD_createDStream_advanced((ZSTD_customMem){zstd_allocate, zstd_release, zstd});
    if (!zstd->stream || !(zstd->checksum = zstd_checksum_create())) {
        zstd_destroy(zstd);
        return NULL;
    }
    ZSTD_DCtx_setParameter(zstd->stream, ZSTD_d_forceIgnoreChecksum, ZSTD_d_ignoreChecksum);
    ZSTD_DCtx_setParameter(zstd->stream, ZSTD_d_windowLogMax, WINDOW_LOG_MAX);
    return zstd;
}

static const char *zstd_step(void *decoder, Flow *flow)
{
    ZSTD_inBuffer in = {flow->in, flow->in_size, 0};
    ZSTD_outBuffer out = {flow->out, flow->out_size, 0};
    Zstd *zstd = decoder;
    size_t result = ZSTD_decompressStream(zstd->stream, &out, &in);
    if (zstd_checksum_add(zstd->checksum, flow->in, in.pos, flow->out, out.pos))
        flow->zeros += out.pos;
    flow_advance(flow, in.pos, out.pos);
    flow->at_frame_end = result == 0 && zstd_checksum_finish(zstd->checksum);
    if (result == 0 && !flow->at_frame_end)
        return ZSTD_getErrorString(ZSTD_error_checksum_wrong);
    if (ZSTD_getErrorCode(result) == ZSTD_error_memory_allocation)
        return CODEC_LACKS_MEMORY;
    return ZSTD_isError(result) ? ZSTD_getErrorName(result) : NULL;
}

static void *zstd_save(void *decoder)
{
    const Zstd *zstd = decoder;
    size_t total = sizeof *zstd;
    for (size_t i = 0; i < COUNT_OF(zstd->blocks); i++)
        total += zstd->blocks[i].size;
    char *saved = total <= SAVED_STATE_MAX ? allocate_huge(total) : NULL;
    if (!saved)
        return NULL;
    char *end = mempcpy(saved, zstd, sizeof *zstd);
    for (size_t i = 0; i < COUNT_OF(zstd->blocks); i++) {
        if (zstd->blocks[i].bytes)
            end = mempcpy(end, zstd->blocks[i].bytes, zstd->blocks[i].size);
    }
    return saved;
}

static bool zstd_restore(void *decoder, const void *saved)
{
    Zstd *zstd = decoder;
    if (memcmp(zstd, saved, sizeof *zstd) != 0) /* a later frame has moved the blocks */
        return false;
    const char *next = (const char *)saved + sizeof *zstd;
    for (size_t i = 0; i < COUNT_OF(zstd->blocks); next += zstd->blocks[i++].size) {
        if (zstd->blocks[i].bytes)
            memcpy(zstd->blocks[i].bytes, next, zstd->blocks[i].size);
    }
    zstd_checksum_jump(zstd->checksum, false);
    return true;
}

static void zstd_restart(void *decoder)
{
    ZSTD_DCtx_reset(((Zstd *)decoder)->stream, ZSTD_reset_session_only);
    zstd_checksum_jump(((Zstd *)decoder)->checksum, true);
}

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

static bool xz_start(lzma_stream *stream)
{
    return lzma_stream_decoder(stream, (uint64_t)1 << WINDOW_LOG_MAX, 0) == LZMA_OK;
}

static void xz_destroy(void *decoder)
{
    lzma_end(decoder);
    free(decoder);
}

static void *xz_create(void)
{
    AUTO_FREE lzma_stream *stream = allocated(calloc(1, sizeof *stream));
    return allocated(stream && xz_start(stream) ? TAKE(stream) : NULL);
}

static const char *xz_step(void *decoder, Flow *flow)
{
    lzma_stream *stream = decoder;
    stream->next_in = flow->in;
    stream->avail_in = flow->in_size;
    stream->next_out = flow->out;
    stream->avail_out = flow->out_size;
    lzma_ret result = lzma_code(stream, LZMA_RUN);
    flow_advance(flow, flow->in_size - stream->avail_in, flow->out_size - stream->avail_out);
    flow->at_frame_end = result == LZMA_STREAM_END;
    if (result == LZMA_MEM_ERROR)
        return CODEC_LACKS_MEMORY;
    if (flow->at_frame_end)
        return xz_start(stream) ? NULL : CODEC_LACKS_MEMORY;
    return result == LZMA_OK || result == LZMA_BUF_ERROR ? NULL : "corrupt data";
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
    static const Codec zstd = {"zstd",    zstd_create,  zstd_step,   zstd_destroy,
                               zstd_save, zstd_restore, zstd_restart};
    static const Codec lz4 = {"lz4", lz4_create, lz4_step, lz4_destroy};
    static const Codec lz4_legacy = {"lz4", lz4_legacy_create, lz4_legacy_step, free};
    static const Codec xz = {"xz", xz_create, xz_step, xz_destroy, .may_be_padded = true};
    static const Codec gzip = {"gzip", gzip_create, gzip_step, gzip_destroy};
    static const Codec bzip2 = {"bzip2", bzip2_create, bzip2_step, bzip2_destroy};
    static const struct {
        const char *magic;
        const Codec *codec;
    } known[] = {
        {"\x28\xb5\x2f\xfd", &zstd},
        {"\x04\x22\x4d\x18", &lz4},
        {LZ4_LEGACY_MAGIC, &lz4_legacy},
        {"\xfd\x37\x7a\x58\x5a", &xz},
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
    return skipped && codec != &lz4 ? &zstd : codec;
}
