#include "io/zstd.h"

#define ZSTD_STATIC_LINKING_ONLY /* for decoding without libzstd's buffers */
#include <zstd.h>
#include <zstd_errors.h>

#include "base/huge_pages.h"
#include "base/reader.h"
#include "base/vec.h"
#include "io/files.h"
#include "io/zstd_checksum.h"

enum {
    BLOCK_HEADER = 3,
    CHECKSUM = 4,
    BLOCK_ROOM = ZSTD_BLOCKSIZE_MAX + 64, /* libzstd is faster if it may write past a block */
    QUIET_BLOCK = 64,                     /* a block of zeros takes a few bytes */
    SAVED_STATE_MAX = 16 << 20,
    MEASURED_BLOCKS_MAX = 2048,
};

/* zstd cannot seek within a frame. But all of the state is in this block and in the window, so
 * copying those back, to the same addresses, restores an earlier position. */
typedef struct {
    ZSTD_DCtx *context; /* lies in `workspace` */
    ZstdChecksum *checksum;
    uint8_t *window;
    size_t capacity;
    struct ZstdFrame {
        ZSTD_frameHeader header;
        bool has_header, is_verified;
        uint64_t skipping; /* what is left of a skippable frame */
        size_t window_size, filled;
        uint64_t laps;      /* around the window */
        size_t undelivered; /* the bytes before `filled` */
        bool are_zeros;
        size_t gathered_size;
        const char *fault;
    } frame;
    uint8_t gathered[ZSTD_BLOCKSIZE_MAX]; /* a header or a block that comes in parts */
    uint64_t workspace[];
} Zstd;

static size_t decoder_size(void)
{
    return sizeof(Zstd) + ZSTD_estimateDCtxSize();
}

static void zstd_destroy(void *decoder)
{
    Zstd *zstd = decoder;
    zstd_checksum_destroy(zstd->checksum);
    free(zstd->window);
    free(zstd);
}

static void *zstd_create(void)
{
    AUTO_FREE Zstd *zstd = allocated(malloc(decoder_size()));
    if (!zstd)
        return NULL;
    memset(zstd, 0, offsetof(Zstd, gathered));
    zstd->context = ZSTD_initStaticDCtx(zstd->workspace, ZSTD_estimateDCtxSize());
    ZSTD_DCtx_setParameter(zstd->context, ZSTD_d_forceIgnoreChecksum, ZSTD_d_ignoreChecksum);
    return (zstd->checksum = zstd_checksum_create()) ? TAKE(zstd) : NULL;
}

static void zstd_restart(void *decoder)
{
    Zstd *zstd = decoder;
    zstd_checksum_take(zstd->checksum);
    zstd->frame = (struct ZstdFrame){0};
}

static const char *fault_of(size_t result)
{
    return ZSTD_isError(result) ? ZSTD_getErrorName(result) : NULL;
}

static const char *begin_frame(Zstd *zstd)
{
    struct ZstdFrame *frame = &zstd->frame;
    uint64_t window = max_u64(frame->header.windowSize, 1 << ZSTD_WINDOWLOG_MIN);
    if (window > (uint64_t)1 << CODEC_WINDOW_LOG_MAX)
        return ZSTD_getErrorString(ZSTD_error_frameParameter_windowTooLarge);
    size_t result = ZSTD_decodingBufferSize_min(window, frame->header.frameContentSize);
    if (ZSTD_isError(result))
        return fault_of(result);
    frame->window_size = result ?: 1;
    if (frame->window_size > zstd->capacity) {
        free(zstd->window);
        zstd->window = allocated(malloc(frame->window_size));
        zstd->capacity = zstd->window ? frame->window_size : 0;
    }
    if (!zstd->window)
        return CODEC_LACKS_MEMORY;
    frame->is_verified = frame->header.checksumFlag;
    result = ZSTD_decompressBegin(zstd->context);
    for (size_t at = 0, size; at < frame->header.headerSize && !ZSTD_isError(result); at += size) {
        size = ZSTD_nextSrcSizeToDecompress(zstd->context);
        result = ZSTD_decompressContinue(zstd->context, NULL, 0, zstd->gathered + at, size);
    }
    return fault_of(result);
}

static const char *read_header(Zstd *zstd, Flow *flow)
{
    struct ZstdFrame *frame = &zstd->frame;
    size_t wanted;
    while ((wanted = ZSTD_getFrameHeader(&frame->header, zstd->gathered, frame->gathered_size))) {
        if (ZSTD_isError(wanted) || !flow->in_size)
            return fault_of(wanted);
        flow_gather(flow, zstd->gathered, &frame->gathered_size, wanted);
    }
    frame->has_header = true;
    frame->gathered_size = 0;
    if (frame->header.frameType != ZSTD_skippableFrame)
        return begin_frame(zstd);
    frame->skipping = frame->header.frameContentSize;
    return NULL;
}

static const char *decode_block(Zstd *zstd, const uint8_t *block, size_t size, bool may_use_thread)
{
    struct ZstdFrame *frame = &zstd->frame;
    if (frame->window_size < frame->header.frameContentSize &&
        frame->window_size - frame->filled < frame->header.blockSizeMax) {
        frame->filled = 0;
        frame->laps++;
    }
    uint8_t *out = zstd->window + frame->filled;
    size_t room = min_u64(frame->window_size - frame->filled, BLOCK_ROOM);
    uint64_t place = frame->laps * frame->window_size + frame->filled;
    if (frame->laps)
        zstd_checksum_release(zstd->checksum, place + room - frame->window_size);
    size_t made = ZSTD_decompressContinue(zstd->context, out, room, block, size);
    if (ZSTD_isError(made))
        return fault_of(made);
    frame->filled += frame->undelivered = made;
    /* A block of one byte repeats that byte. */
    frame->are_zeros = size == 1 ? !*block : size <= QUIET_BLOCK && all_zero(out, made);
    if (frame->is_verified && frame->are_zeros)
        zstd_checksum_add_zeros(zstd->checksum, made, may_use_thread);
    else if (frame->is_verified)
        zstd_checksum_add(zstd->checksum, out, made, place, may_use_thread);
    return NULL;
}

/* A block, its header, or the checksum. */
static const char *read_part(Zstd *zstd, Flow *flow)
{
    struct ZstdFrame *frame = &zstd->frame;
    size_t size = ZSTD_nextSrcSizeToDecompress(zstd->context);
    const uint8_t *part = flow->in;
    if (size > sizeof zstd->gathered)
        return ZSTD_getErrorString(ZSTD_error_corruption_detected);
    if (!frame->gathered_size && flow->in_size >= size)
        flow_advance(flow, size, 0);
    else if (flow_gather(flow, zstd->gathered, &frame->gathered_size, size))
        part = zstd->gathered;
    else
        return NULL;
    frame->gathered_size = 0;
    ZSTD_nextInputType_e type = ZSTD_nextInputType(zstd->context);
    if (type == ZSTDnit_block || type == ZSTDnit_lastBlock)
        return decode_block(zstd, part, size, flow->has_spare_core);
    Reader stored = reader_over(part, size);
    if (type == ZSTDnit_checksum && frame->is_verified &&
        read_uint(&stored, CHECKSUM) != zstd_checksum_take(zstd->checksum))
        return ZSTD_getErrorString(ZSTD_error_checksum_wrong);
    return fault_of(ZSTD_decompressContinue(zstd->context, NULL, 0, part, size));
}

static bool has_ended(Zstd *zstd)
{
    return zstd->frame.has_header && (zstd->frame.header.frameType == ZSTD_skippableFrame
                                          ? !zstd->frame.skipping
                                          : !ZSTD_nextSrcSizeToDecompress(zstd->context));
}

static const char *zstd_step(void *decoder, Flow *flow)
{
    Zstd *zstd = decoder;
    struct ZstdFrame *frame = &zstd->frame;
    flow->at_frame_end = false;
    while (!frame->fault) {
        if (frame->undelivered)
            frame->undelivered -= flow_give(flow, zstd->window + frame->filled - frame->undelivered,
                                            frame->undelivered, frame->are_zeros);
        if (!frame->undelivered && has_ended(zstd)) {
            zstd_restart(zstd);
            flow->at_frame_end = true;
        }
        if (flow->at_frame_end || !flow->out_size || !flow->in_size)
            break;
        size_t skipped = min_u64(frame->skipping, flow->in_size);
        frame->skipping -= skipped;
        flow_advance(flow, skipped, 0);
        if (!skipped)
            frame->fault = frame->has_header ? read_part(zstd, flow) : read_header(zstd, flow);
    }
    return frame->fault;
}

static void *zstd_save(void *decoder)
{
    const Zstd *zstd = decoder;
    size_t total = decoder_size() + zstd->frame.window_size;
    char *saved = zstd->window && total <= SAVED_STATE_MAX ? allocate_huge(total) : NULL;
    if (saved)
        memcpy(mempcpy(saved, zstd, decoder_size()), zstd->window, zstd->frame.window_size);
    return saved;
}

static bool zstd_restore(void *decoder, const void *saved)
{
    Zstd *zstd = decoder;
    const Zstd *then = saved;
    if (zstd->window != then->window || zstd->capacity != then->capacity) /* for a later frame */
        return false;
    zstd_restart(zstd);
    memcpy(zstd, saved, decoder_size());
    memcpy(zstd->window, (const char *)saved + decoder_size(), zstd->frame.window_size);
    zstd->frame.is_verified = false; /* the first pass has done that */
    return true;
}

/* Gives up on a long frame, since finding its end would take a read for each block. */
static uint64_t zstd_measure_frame(const Input *input, uint64_t offset, uint64_t *content)
{
    enum { IS_LAST = 1, TYPE = 3 << 1, REPEATS_BYTE = 1 << 1, SIZE_SHIFT = 3 };
    uint8_t bytes[ZSTD_FRAMEHEADERSIZE_MAX];
    ZSTD_frameHeader header;
    if (ZSTD_getFrameHeader(&header, bytes, read_at(input->fd, offset, bytes, sizeof bytes)))
        return 0;
    if (header.frameType == ZSTD_skippableFrame)
        return ZSTD_SKIPPABLEHEADERSIZE + header.frameContentSize;
    uint64_t size = header.headerSize;
    for (uint64_t blocks = 1; blocks <= MEASURED_BLOCKS_MAX; blocks++) {
        if (read_at(input->fd, offset + size, bytes, BLOCK_HEADER) < BLOCK_HEADER)
            break;
        Reader reader = reader_over(bytes, BLOCK_HEADER);
        uint64_t block = read_uint(&reader, BLOCK_HEADER);
        size += BLOCK_HEADER + ((block & TYPE) == REPEATS_BYTE ? 1 : block >> SIZE_SHIFT);
        if (block & IS_LAST) {
            *content += min_u64(header.frameContentSize, blocks * header.blockSizeMax);
            return size + (header.checksumFlag ? CHECKSUM : 0);
        }
    }
    return 0;
}

const Codec ZSTD_CODEC = {
    "zstd",    zstd_create,  zstd_step,    zstd_destroy,
    zstd_save, zstd_restore, zstd_restart, .measure_frame = zstd_measure_frame};
