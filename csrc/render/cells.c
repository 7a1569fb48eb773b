#include "render/cells.h"

#include <inttypes.h>

#include "render/folded_name.h"

void append_frame_name(Text *text, const Report *report, const Frame *frame)
{
    if (frame->signal_frame)
        text_add(text, "<signal handler called>");
    else if (frame->function)
        text_add(text, frame->function);
    else if (frame->module)
        text_printf(text, "%s+0x%" PRIx64, module_of(&report->modules, frame)->name, frame->offset);
    else
        text_printf(text, "0x%" PRIx64, frame->pc);
}

static void start_remark(Text *remarks, const char *words)
{
    text_printf(remarks, "%s%s", remarks->size ? "   " : "", words);
}

void append_remarks(Text *remarks, const Report *report, const Frame *frame, bool with_module)
{
    static const char *const by_trust[] = {[TRUST_TAIL_CALL] = "tail call",
                                           [TRUST_FRAME_POINTER] = "found by frame pointer",
                                           [TRUST_SCAN] = "found by scan",
                                           [TRUST_SHADOW_STACK] = "from the shadow stack"};
    if (frame->interpreter)
        text_printf(remarks, "interpreter %" PRId64, frame->interpreter);
    if (with_module && frame->function && frame->module && frame->file) {
        text_add(remarks, module_of(&report->modules, frame)->name);
        if (!frame->line)
            text_printf(remarks, "+0x%" PRIx64, frame->offset);
    }
    const char *how = frame->trust < COUNT_OF(by_trust) ? by_trust[frame->trust] : NULL;
    if (frame->inlined || how)
        start_remark(remarks, frame->inlined ? "inlined" : how);
}

void append_aside(Text *aside, const Frame *frame, size_t name_width)
{
    if (frame->within && !frame->function) {
        text_add(aside, "within ");
        append_folded_name(aside, frame->within, name_width);
    }
    if (frame->other_names.count) {
        start_remark(aside, "or the identical ");
        append_folded_name(aside, frame->other_names.items[0], name_width);
        text_add(aside, frame->other_names.count > 1 ? " and others" : "");
    }
}
