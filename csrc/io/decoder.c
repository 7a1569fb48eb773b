#include "io/decoder.h"

#include "base/vec.h"

#define CORRUPT " data is damaged ("

bool means_corruption(const char *fault)
{
    return fault && strstr(fault, CORRUPT);
}

void decoder_init(Decoder *decoder, Input *input, const Codec *codec, uint64_t end)
{
    memset(decoder, 0, offsetof(Decoder, buffer));
    decoder->input = input;
    decoder->codec = codec;
    decoder->end = end;
    decoder->may_be_padded = codec && codec->may_be_padded;
}

void decoder_free(Decoder *decoder)
{
    if (decoder->state)
        decoder->codec->destroy(TAKE(decoder->state));
}

static void move_to(Decoder *decoder, uint64_t offset, bool at_frame_end)
{
    decoder->offset = offset;
    decoder->has_ended = false;
    decoder->flow.in_size = 0;
    decoder->flow.at_frame_end = at_frame_end;
}

bool decoder_start_frame(Decoder *decoder, uint64_t offset, Error *error)
{
    const Codec *codec = decoder->codec;
    if (decoder->state && codec->restart) {
        codec->restart(decoder->state);
    } else if (!decoder->state || !decoder->flow.at_frame_end) {
        decoder_free(decoder);
        if (!(decoder->state = codec->create()))
            return fail_memory(error);
        if (codec->prime)
            codec->prime(decoder->state, decoder->input->head);
    }
    move_to(decoder, offset, true);
    return true;
}

bool decoder_restore(Decoder *decoder, uint64_t offset, const void *saved)
{
    bool restored = decoder->codec->restore(decoder->state, saved);
    if (restored)
        move_to(decoder, offset, false);
    return restored;
}

bool decoder_step(Decoder *decoder, Error *error)
{
    Flow *flow = &decoder->flow;
    if (!decoder->state)
        return fail_memory(error);
    if (!flow->in_size) {
        flow->in = decoder->buffer;
        if (!input_read(decoder->input, decoder->offset, decoder->buffer,
                        min_u64(DECODER_BUFFER, decoder->end - decoder->offset), &flow->in_size,
                        error))
            return false;
        decoder->offset += flow->in_size;
        if ((decoder->has_ended = !flow->in_size && flow->at_frame_end))
            return true;
    }
    if (flow->at_frame_end && decoder->may_be_padded && !*flow->in) {
        while (flow->in_size && !*flow->in)
            flow_advance(flow, 1, 0);
        return progress_tick(decoder->input->progress, "Reading", 0, 0) || fail_cancelled(error);
    }
    Flow before = *flow;
    const char *fault = decoder->codec->step(decoder->state, flow);
    flow->at_frame_end &= !fault;
    if (fault == CODEC_LACKS_MEMORY)
        return fail_memory(error);
    if (fault)
        return FAIL(error, ERROR_DAMAGED, "its %s" CORRUPT "%s); copy the file again",
                    decoder->codec->name, fault);
    return flow->in_size != before.in_size || flow->out_size != before.out_size ||
           flow->at_frame_end > before.at_frame_end ||
           FAIL(error, ERROR_DAMAGED, "its %s data is cut short; copy the file again",
                decoder->codec->name);
}
