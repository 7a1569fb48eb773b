#include "symbolize/load_address.h"

#include "log/listed_frames.h"
#include "symbolize/candidates.h"

/* A wrong place passes by chance less often than once in 2^7, or in 2^11 if nobody named the file.
 */
enum { MARGIN_NAMED = 7, MARGIN_OTHER = 11, PLACEMENTS_MAX = 4096 };

static bool beyond_chance(Fit fit, uint64_t trials, Standing standing)
{
    unsigned needed = (unsigned)(63 - __builtin_clzll(trials | 1));
    if (fit.names)
        return standing == FILE_NAMED ||
               fit.bits >= (standing == FILE_LOGGED ? 1 : 2) * BITS_OF_CALL;
    return fit.bits >= needed + (standing == FILE_NAMED ? MARGIN_NAMED : MARGIN_OTHER);
}

static bool is_listed(const Placements *found, const Binary *binary, uint64_t start)
{
    VEC_EACH (placement, found) {
        if (placement->binary == binary && placement->extent.start == start)
            return true;
    }
    return false;
}

static void add(Placements *found, const Probe *probe, uint64_t start, Fit fit, Doubts *doubts)
{
    uint64_t score = fit.bits + (uint64_t)fit.names * BITS_OF_NAME;
    if (!is_listed(found, probe->binary, start) && found->count < PLACEMENTS_MAX)
        doubts->failed |=
            !VEC_PUSH(found, (Placement){~score, probe->binary, {start, start + probe->size}});
}

static void try_fixed_address(Probe *probe, const LogTrace *trace, const LogFrame *const *anchors,
                              size_t count, Standing standing, Placements *found, Doubts *doubts)
{
    uint64_t start = probe->file->link_base;
    bool holds_any = false;
    for (size_t i = 0; i < count; i++)
        holds_any |= anchors[i]->address - start < probe->code.end;
    Fit fit = probe_fit(probe, trace, start, anchors[0]->module);
    if (holds_any && !fit.refuted && (standing == FILE_NAMED || beyond_chance(fit, 1, standing)))
        add(found, probe, start, fit, doubts);
    else
        doubts->too_little |= holds_any && !fit.refuted;
}

typedef enum { BY_NOTHING, BY_NAME, BY_TRAMPOLINE, BY_CALL } Clue;

static Clue clue_of(const Probe *probe, const LogTrace *trace, const LogFrame *frame,
                    Standing standing)
{
    bool may_have_trampoline = standing != FILE_LINKED || may_hold_trampoline(probe->binary->name);
    if (frame->kind == ADDRESS_TRAMPOLINE)
        return may_have_trampoline ? BY_TRAMPOLINE : BY_NOTHING;
    if (standing == FILE_LINKED && may_have_trampoline && trace->format == LOG_BACKTRACE &&
        may_be_trampoline(trace, frame))
        return BY_TRAMPOLINE;
    if (frame->name && !frame->file && probe->binary->debug)
        return BY_NAME;
    if (frame->name && standing == FILE_LINKED)
        return BY_NAME;
    /* Searching a large system library by calls is slow and needless: logs name its exported
     * functions. */
    bool is_worth_it = standing != FILE_LINKED || !is_system_library(probe->file->path);
    return frame->kind == ADDRESS_RETURN && is_worth_it ? BY_CALL : BY_NOTHING;
}

static bool clue_holds(Probe *probe, Clue clue, const LogFrame *frame, uint64_t offset)
{
    if (clue == BY_NAME)
        return probe_has_name(probe, offset - (frame->kind == ADDRESS_RETURN), frame->name);
    return clue == BY_CALL ? probe_follows_call(probe, offset) : probe_is_trampoline(probe, offset);
}

void find_load_addresses(Probe *probe, const LogTrace *trace, const LogFrame *const *anchors,
                         size_t count, Standing standing, Placements *found, Doubts *doubts)
{
    if (probe->is_fixed) {
        try_fixed_address(probe, trace, anchors, count, standing, found, doubts);
        return;
    }
    Range code = probe->code;
    uint64_t trials = ((code.end - code.start) / DUMP_PAGE + 1) * count;
    for (size_t i = 0; i < count && progress_tick(probe->process.progress, "Matching", 0, 0); i++) {
        const LogFrame *frame = anchors[i];
        Clue clue = clue_of(probe, trace, frame, standing);
        doubts->too_little |= !clue && count == 1;
        uint64_t first = code.start + (frame->address - code.start) % DUMP_PAGE;
        for (uint64_t offset = first; clue && offset <= min_u64(code.end, frame->address);
             offset += DUMP_PAGE) {
            if (!clue_holds(probe, clue, frame, offset))
                continue;
            Fit fit = probe_fit(probe, trace, frame->address - offset, frame->module);
            /* Seastar prints offsets, so a start of 0 is not one guess among many. */
            if (!fit.refuted && beyond_chance(fit, offset == frame->address ? 1 : trials, standing))
                add(found, probe, frame->address - offset, fit, doubts);
            else
                doubts->too_little |= !fit.refuted;
        }
    }
}

bool keep_certain(Placements *placements)
{
    AUTO_VEC Placements certain = {0};
    bool settled = VEC_SORT(placements);
    VEC_EACH (one, placements) {
        bool beaten = false, matched = false;
        VEC_EACH (other, placements) {
            bool overlap =
                one->extent.start < other->extent.end && other->extent.start < one->extent.end;
            if (other == one || (!overlap && one->binary != other->binary))
                continue;
            beaten |= ~other->order >= ~one->order + BITS_OF_CALL;
            matched |= ~other->order + BITS_OF_CALL > ~one->order;
        }
        settled &= beaten || (!matched && VEC_PUSH(&certain, *one));
    }
    Placements all = *placements;
    *placements = certain;
    certain = all;
    return settled;
}
