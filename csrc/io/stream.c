#include "io/stream.h"

#include "base/parallel.h"
#include "io/codec.h"
#include "io/decoder.h"
#include "io/frame_pool.h"
#include "io/xz.h"

enum {
    FRAME_SPACING = 1 << 20,  /* between the starts of frames that are remembered */
    MARK_DISTANCE = 16 << 20, /* from such a start, for a mark to be worth its memory */
    SHORT_READ = 32 << 20,    /* after a jump, the reader probably wants less than this */
};

/* A place where decoding can start again. */
typedef struct {
    uint64_t position, input_offset;
    void *state; /* NULL at the start of a frame */
} Mark;

struct Stream {
    uint64_t position;
    VEC(Mark) frames, marks;
    FramePool *pool; /* takes the decoder's place while it has frames */
    uint64_t pool_from;
    Decoder decoder;
};

Stream *stream_open(Input *input, Error *error)
{
    CLEANUP(close_stream_at) Stream *stream = allocated(malloc(sizeof *stream));
    if (!stream) {
        fail_memory(error);
        return NULL;
    }
    memset(stream, 0, offsetof(Stream, decoder));
    const Codec *codec = codec_for(input->head, input->head_size);
    Range range = {0, UINT64_MAX}, blocks;
    if (codec == &XZ_CODEC && xz_find_blocks(input, &blocks)) {
        codec = &XZ_BLOCKS_CODEC;
        range = blocks;
    }
    decoder_init(&stream->decoder, input, codec, range.end);
    if (!codec)
        return TAKE(stream);
    stream->decoder.flow.has_spare_core = !cores_are_busy && usable_cores() > 1;
    bool ready = (VEC_PUSH(&stream->frames, (Mark){0, range.start}) || fail_memory(error)) &&
                 decoder_start_frame(&stream->decoder, range.start, error);
    return ready ? TAKE(stream) : NULL;
}

void stream_close(Stream *stream)
{
    if (!stream)
        return;
    frame_pool_stop(stream->pool);
    decoder_free(&stream->decoder);
    VEC_EACH (mark, &stream->marks)
        free(mark->state);
    VEC_FREE(&stream->marks);
    VEC_FREE(&stream->frames);
    free(stream);
}

bool stream_is_compressed(const Stream *stream)
{
    return stream->decoder.codec != NULL;
}

void stream_allow_padding(Stream *stream)
{
    stream->decoder.may_be_padded = true;
}

uint64_t stream_position(const Stream *stream)
{
    return stream->position;
}

static void remember_frame(Stream *stream, uint64_t input_offset)
{
    if (stream->position >= VEC_LAST(&stream->frames)->position + FRAME_SPACING)
        VEC_ADD(&stream->frames, (Mark){stream->position, input_offset});
}

static bool step_pool(Stream *stream, Error *error)
{
    uint64_t offset;
    PoolState state = frame_pool_step(stream->pool, &stream->decoder.flow, &offset, error);
    if (state == POOL_AT_FRAME)
        remember_frame(stream, offset);
    if (state != POOL_ENDED)
        return state != POOL_FAILED;
    frame_pool_stop(TAKE(stream->pool));
    stream->pool_from = stream->position + 1;
    return decoder_start_frame(&stream->decoder, offset, error);
}

static bool step(Stream *stream, Error *error)
{
    Decoder *decoder = &stream->decoder;
    if (!stream->pool && decoder->flow.at_frame_end) {
        uint64_t offset = decoder_offset(decoder);
        remember_frame(stream, offset);
        /* Most zstd files are one frame, so others are looked for only once a frame has ended. */
        if (offset && stream->position >= stream->pool_from) {
            stream->pool = frame_pool_start(decoder->input, decoder->codec, offset, decoder->end);
            stream->pool_from = stream->position + FRAME_SPACING;
        }
    }
    return stream->pool ? step_pool(stream, error) : decoder_step(decoder, error);
}

static bool fill(Stream *stream, size_t *got, Error *error)
{
    Decoder *decoder = &stream->decoder;
    Flow *flow = &decoder->flow;
    uint64_t start = stream->position;
    size_t size = flow->out_size;
    *got = 0;
    bool sound = decoder->codec || input_read(decoder->input, start, flow->out, size, got, error);
    stream->position += *got;
    while (decoder->codec && sound && flow->out_size && !decoder->has_ended) {
        sound = step(stream, error);
        *got = size - flow->out_size;
        stream->position = start + *got;
    }
    return sound;
}

bool stream_read(Stream *stream, uint8_t *buffer, size_t size, size_t *got, Error *error)
{
    flow_set_output(&stream->decoder.flow, buffer, size, false);
    return fill(stream, got, error);
}

bool stream_borrow(Stream *stream, uint8_t *buffer, size_t size, Borrowed *borrowed, Error *error)
{
    Flow *flow = &stream->decoder.flow;
    flow_set_output(flow, buffer, size, true);
    bool sound = fill(stream, &borrowed->size, error);
    borrowed->bytes = flow->lent ?: buffer;
    borrowed->are_zeros = flow->zeros == size;
    return sound;
}

void stream_mark(Stream *stream)
{
    Decoder *decoder = &stream->decoder;
    if (!decoder->state || !decoder->codec->save || stream->pool || decoder->flow.at_frame_end ||
        stream->position < VEC_LAST(&stream->frames)->position + MARK_DISTANCE)
        return;
    Attempt optional; /* without the mark, seeking back is only slower */
    attempt_begin(&optional);
    Mark mark = {stream->position, decoder_offset(decoder), decoder->codec->save(decoder->state)};
    if (mark.state)
        VEC_ADD(&stream->marks, mark);
    if (!attempt_end(&optional, &(Error){0}))
        free(mark.state);
}

bool stream_approach(Stream *stream, uint64_t position, Error *error)
{
    Decoder *decoder = &stream->decoder;
    if (!decoder->codec) {
        stream->position = min_u64(position, decoder->input->size);
        return true;
    }
    const Mark *frame = VEC_FLOOR(&stream->frames, position);
    const Mark *mark = VEC_FLOOR(&stream->marks, position);
    mark = mark && mark->position > frame->position ? mark : frame;
    if (stream->position <= position && mark->position <= stream->position)
        return true;
    frame_pool_stop(TAKE(stream->pool));
    if (!mark->state || !decoder_restore(decoder, mark->input_offset, mark->state))
        mark = frame;
    stream->position = mark->position;
    stream->pool_from = position ? position + SHORT_READ : 0;
    return mark->state || decoder_start_frame(decoder, mark->input_offset, error);
}
