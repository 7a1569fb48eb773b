#include "log/glog_frames.h"

#include "base/text.h"
#include "log/listed_frames.h"

enum { OWN_FRAMES_MAX = 6 };

/* The index of the signal's trampoline among the first frames of the list, or `count`. */
static size_t trampoline_index(const LogFrame *list, size_t count, const LogFrame *pc)
{
    size_t reach = min_u64(count, OWN_FRAMES_MAX);
    for (size_t i = 0; i < reach; i++) {
        const char *name = list[i].name;
        if (is_trampoline_name(name) ||
            (i && list[i - 1].name && strstr(list[i - 1].name, "FailureSignalHandler")))
            return i;
    }
    for (size_t i = 0; pc && i + 1 < reach; i++) {
        if (list[i + 1].address == pc->address && list[i].address != pc->address)
            return i;
    }
    for (size_t i = 0; i < reach && i < 3 && !list[i].name; i++) {
        if (list[i].address % TRAMPOLINE_ALIGNMENT == 0)
            return i;
    }
    return count;
}

void settle_glog_frames(LogTrace *trace)
{
    if (!trace->from_signal_handler || !trace->frames.count)
        return;
    trace->is_cut |= trace->frames.count == 1;
    LogFrame *pc = trace->frames.items[0].kind == ADDRESS_EXACT ? trace->frames.items : NULL;
    LogFrame *list = trace->frames.items + (pc != NULL);
    size_t count = trace->frames.count - (pc != NULL),
           trampoline = trampoline_index(list, count, pc);
    if (trampoline == count) {
        for (size_t i = 0; i < count && i < 3 && !pc; i++)
            list[i].kind = ADDRESS_UNSURE;
        if (pc && count && list[0].address == pc->address) {
            list[0].kind = ADDRESS_EXACT;
            list[0].aside = true;
        }
        return;
    }
    for (size_t i = 0; i <= trampoline; i++) {
        list[i].aside = true;
        list[i].kind = i == trampoline ? ADDRESS_TRAMPOLINE : ADDRESS_RETURN;
    }
    /* A walk by frame pointers, as Abseil's is, passes over the interrupted function. */
    LogFrame *next = trampoline + 1 < count ? &list[trampoline + 1] : NULL;
    if (next && (!pc || next->address == pc->address)) {
        next->kind = ADDRESS_EXACT;
        next->aside = pc != NULL;
    }
}
