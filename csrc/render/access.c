#include "render/access.h"

#include <inttypes.h>

#include "render/block.h"
#include "render/folded_name.h"

enum { FUNCTION_WIDTH = 48 };

static void append_value(Text *line, const BadPointer *pointer)
{
    if (!pointer->value)
        text_add(line, "null");
    else if (-pointer->value < NULL_REACH) /* as from container_of */
        text_printf(line, "null - %" PRIu64, -pointer->value);
    else
        text_printf(line, "0x%" PRIx64, pointer->value);
    if (pointer->text)
        text_printf(line, ", the text \"%s\"", pointer->text);
}

static void append_action(Text *line, const Report *report)
{
    const MemoryAccess *access = &report->crash.access;
    text_add(line,
             access->virtual ? "virtual call" : string_of(report, &AccessType_type, &access->type));
    const char *link = access->virtual                ? "on"
                       : access->type == ACCESS_CALL  ? "through"
                       : access->type == ACCESS_WRITE ? "to"
                                                      : "of";
    const BadPointer *pointer = report->crash.pointer;
    const char *what = access->expression
                           ?: access->type == ACCESS_CALL && pointer ? pointer->expression
                                                                     : NULL;
    if (what)
        text_printf(line, " %s %s", link, what);
    else if (access->size && !access->within)
        text_printf(line, " of %" PRIu32 " byte%s", access->size, access->size == 1 ? "" : "s");
    if (access->within) {
        text_add(line, " in ");
        append_folded_name(line, access->within, FUNCTION_WIDTH);
    }
}

/* The first frame that is the program's own is where a reader looks for the names. */
static bool is_first_function(const Report *report, const char *function)
{
    if (!report->threads.count)
        return false;
    VEC_EACH (frame, &report->threads.items[0].frames) {
        if (frame->function && frame->role != ROLE_MACHINERY && frame->role != ROLE_HANDLER)
            return same_text(frame->function, function);
    }
    return false;
}

static void append_fault(Text *line, const MemoryAccess *access, const BadPointer *pointer)
{
    const char *name = pointer->expression;
    if (pointer->bad_index) {
        const char *index = pointer->bad_index->expression;
        text_printf(line, ": the index %s%sis %" PRId64, index ?: "", index ? " " : "",
                    pointer->bad_index->value);
        if (name && !access->expression)
            text_printf(line, ", from %s", name);
        return;
    }
    bool is_call = access->type == ACCESS_CALL;
    if (is_call && name && (!access->expression || same_text(name, access->expression)))
        text_add(line, ", which is ");
    else if (access->virtual && name && ends_with(name, "_vptr"))
        text_add(line, ", whose vtable pointer is ");
    else if (is_call && !name && access->expression) /* at once, or by a jump in the callee */
        text_add(line, ", which led to ");
    else
        text_printf(line, ": %s is ", name ?: "the pointer");
    append_value(line, pointer);
}

void append_access(Text *line, const Report *report)
{
    const MemoryAccess *access = &report->crash.access;
    const BadPointer *pointer = report->crash.pointer;
    bool is_call = access->type == ACCESS_CALL && !access->virtual;
    /* The message has the address, and a wild pointer's value adds nothing to that. */
    bool is_telling = pointer && (pointer->expression || pointer->text || pointer->bad_index ||
                                  access->expression || (!is_call && is_near_null(pointer->value)));
    bool has_detail = access->size || access->expression || access->within;
    if (access->type && (is_telling || (!is_call && has_detail)))
        append_action(line, report);
    if (block_explains_call(&report->crash)) {
        text_add(line, ", which ");
        append_pointing(line, &report->crash.block);
        return;
    }
    if (!access->type || !is_telling)
        return;
    append_fault(line, access, pointer);
    if (pointer->function && !is_first_function(report, pointer->function)) {
        text_add(line, " (in ");
        append_folded_name(line, pointer->function, FUNCTION_WIDTH);
        text_add(line, ")");
    }
}

bool access_says_all(const CrashReport *crash)
{
    return crash->access.type && crash->pointer && crash->pointer->expression &&
           !crash->pointer->value;
}
