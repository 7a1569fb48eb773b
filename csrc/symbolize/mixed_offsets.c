#include "symbolize/mixed_offsets.h"

enum { PROOFS_NEEDED = 2 };

static uint64_t offset_of(const Probe *probe, const LogFrame *frame)
{
    return frame->address - probe->file->link_base;
}

static bool may_be_own(const Probe *probe, const LogFrame *frame)
{
    uint64_t offset = log_frame_address(frame) - probe->file->link_base;
    return !frame->module && offset >= probe->code.start && offset < probe->code.end;
}

static bool is_plausible(Probe *probe, const LogFrame *frame)
{
    return frame->kind != ADDRESS_RETURN || probe_follows_call(probe, offset_of(probe, frame));
}

/* An offset in libc also lies in a large program, and follows a call there once in about 16. So a
 * frame needs more: its name, or a direct call that joins it to its neighbour. */
bool find_own_frames(Probe *probe, const LogTrace *trace, bool *is_own)
{
    const LogFrame *frames = trace->frames.items;
    unsigned proofs = 0;
    for (size_t i = 0; i < trace->frames.count; i++) {
        const LogFrame *frame = &frames[i], *callee = i ? frame - 1 : NULL;
        uint64_t offset = offset_of(probe, frame);
        is_own[i] = false;
        if (!may_be_own(probe, frame))
            continue;
        bool is_named =
            probe_has_name(probe, offset - (frame->kind == ADDRESS_RETURN), frame->name);
        if (is_named && !is_plausible(probe, frame))
            return false;
        bool is_joined =
            callee && may_be_own(probe, callee) && is_plausible(probe, callee) &&
            (!callee->name || callee->file || is_own[i - 1]) &&
            (!frame->name || frame->file || is_named) &&
            probe_calls(probe, offset, log_frame_address(callee) - probe->file->link_base);
        is_own[i] = is_named || is_joined || probe_is_trampoline(probe, offset);
        proofs += is_own[i];
        if (is_joined)
            is_own[i - 1] = true;
    }
    /* Calls that are inlined at one address are listed as frames of their own. */
    for (size_t i = 1; i < trace->frames.count; i++)
        is_own[i] |= is_own[i - 1] && frames[i].address == frames[i - 1].address;
    for (size_t i = trace->frames.count; i-- > 1;)
        is_own[i - 1] |= is_own[i] && frames[i].address == frames[i - 1].address;
    return proofs >= PROOFS_NEEDED;
}
