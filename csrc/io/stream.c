#include "io/stream.h"

#include <string.h>

#include "base/vec.h"
#include "io/codec.h"

enum { INPUT_BUFFER = 128 << 10 };

typedef struct {
    uint64_t position, input_offset;
    void *state;
} Mark;

struct Stream {
    Input *input;
    const Codec *codec;
    void *decoder;
    VEC(Mark) marks;
    uint64_t position, input_offset;
    bool at_frame_end, read_zeros, may_be_padded;
    const uint8_t *unread;
    size_t unread_size;
    uint8_t buffer[INPUT_BUFFER];
};

Stream *stream_open(Input *input, Error *error)
{
    AUTO_FREE Stream *stream = allocated(malloc(sizeof *stream));
    if (stream)
        memset(stream, 0, offsetof(Stream, buffer));
    const Codec *codec = codec_for(input->head, input->head_size);
    if (!stream || (codec && !(stream->decoder = codec->create()))) {
        fail_memory(error);
        return NULL;
    }
    stream->input = input;
    stream->codec = codec;
    stream->may_be_padded = codec && codec->may_be_padded;
    return TAKE(stream);
}

static void forget_decoder(Stream *stream)
{
    VEC_EACH (mark, &stream->marks)
        free(mark->state);
    VEC_FREE(&stream->marks);
    if (stream->decoder)
        stream->codec->destroy(TAKE(stream->decoder));
}

void stream_close(Stream *stream)
{
    if (stream)
        forget_decoder(stream);
    free(stream);
}

bool stream_is_compressed(const Stream *stream)
{
    return stream->codec != NULL;
}

void stream_allow_padding(Stream *stream)
{
    stream->may_be_padded = true;
}

uint64_t stream_position(const Stream *stream)
{
    return stream->position;
}

static bool decode(Stream *stream, Flow *flow, Error *error)
{
    while (flow->out_size) {
        if (!flow->in_size) {
            flow->in = stream->buffer;
            if (!input_read(stream->input, stream->input_offset, stream->buffer, INPUT_BUFFER,
                            &flow->in_size, error))
                return false;
            stream->input_offset += flow->in_size;
            if (!flow->in_size && flow->at_frame_end)
                return true;
        }
        if (flow->at_frame_end && stream->may_be_padded && !*flow->in) {
            while (flow->in_size && !*flow->in)
                flow_advance(flow, 1, 0);
            if (!progress_tick(stream->input->progress, "Reading", 0, 0))
                return fail_cancelled(error);
            continue;
        }
        Flow before = *flow;
        const char *fault = stream->codec->step(stream->decoder, flow);
        if (fault == CODEC_LACKS_MEMORY)
            return fail_memory(error);
        if (fault)
            return FAIL(error, ERROR_DAMAGED, "its %s data is damaged (%s); copy the file again",
                        stream->codec->name, fault);
        if (flow->in_size == before.in_size && flow->out_size == before.out_size)
            return FAIL(error, ERROR_DAMAGED, "its %s data is cut short; copy the file again",
                        stream->codec->name);
    }
    return true;
}

bool stream_read(Stream *stream, uint8_t *buffer, size_t size, size_t *got, Error *error)
{
    bool read;
    *got = 0;
    stream->read_zeros = false;
    if (!stream->codec) {
        read = input_read(stream->input, stream->position, buffer, size, got, error);
    } else if (!stream->decoder) {
        read = fail_memory(error);
    } else {
        Flow flow = {stream->unread, stream->unread_size, buffer, size, stream->at_frame_end};
        read = decode(stream, &flow, error);
        stream->unread = flow.in;
        stream->unread_size = flow.in_size;
        stream->at_frame_end = flow.at_frame_end;
        *got = size - flow.out_size;
        stream->read_zeros = flow.zeros == size;
    }
    stream->position += *got;
    return read;
}

bool stream_read_zeros(const Stream *stream)
{
    return stream->read_zeros;
}

void stream_mark(Stream *stream)
{
    if (!stream->decoder || !stream->codec->save)
        return;
    Attempt optional; /* without the mark, seeking back is only slower */
    attempt_begin(&optional);
    Mark mark = {stream->position, stream->input_offset - stream->unread_size,
                 stream->codec->save(stream->decoder)};
    if (mark.state)
        VEC_ADD(&stream->marks, mark);
    if (!attempt_end(&optional, &(Error){0}))
        free(mark.state);
}

bool stream_approach(Stream *stream, uint64_t position, Error *error)
{
    if (!stream->codec) {
        stream->position = min_u64(position, stream->input->size);
        return true;
    }
    const Mark *mark = VEC_FLOOR(&stream->marks, position);
    if (stream->position <= position && (!mark || mark->position <= stream->position))
        return true;
    stream->unread_size = 0;
    stream->at_frame_end = false;
    if (mark && stream->codec->restore(stream->decoder, mark->state)) {
        stream->position = mark->position;
        stream->input_offset = mark->input_offset;
        return true;
    }
    stream->position = stream->input_offset = 0;
    if (!mark && stream->codec->restart && stream->decoder) {
        stream->codec->restart(stream->decoder);
        return true;
    }
    forget_decoder(stream);
    stream->decoder = stream->codec->create();
    return stream->decoder || fail_memory(error);
}
