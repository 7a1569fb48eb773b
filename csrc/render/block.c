#include "render/block.h"

#include <inttypes.h>
#include <stdio.h>

#include "render/folded_name.h"

enum { CLASS_WIDTH = 60 };

Grouped in_units(uint64_t bytes)
{
    Grouped result;
    unsigned unit = 0;
    double amount = (double)bytes;
    for (; amount >= 1000; unit++)
        amount /= 1024;
    /* Not %f, whose decimal point follows the locale that gdb has set. */
    unsigned tenths = (unsigned)(amount * 10 + 0.5);
    if (unit)
        snprintf(result.text, sizeof result.text, "%u.%u %ciB", tenths / 10, tenths % 10,
                 " KMGTPE"[unit]);
    else
        snprintf(result.text, sizeof result.text, "%u B", (unsigned)bytes);
    return result;
}

void append_class(Text *text, const char *class, size_t width)
{
    static const char shared[] = "shared ";
    if (!starts_with(class, "std::_Sp_counted_ptr_inplace<") &&
        !starts_with(class, "std::__1::__shared_ptr_emplace<")) {
        append_folded_name(text, class, width);
        return;
    }
    const char *start = strchr(class, '<') + 1, *end = start;
    for (int depth = 0; *end && (depth || *end != ','); end++)
        depth += (*end == '<' || *end == '(') - (*end == '>' || *end == ')');
    AUTO_FREE Text object = {0};
    text_append(&object, start, (size_t)(end - start));
    text_add(text, shared);
    append_folded_name(text, text_string(&object), width - strlen(shared));
}

static void append_noun(Text *text, Long size, const char *class)
{
    Grouped number = grouped((uint64_t)size);
    bool starts_with_vowel = number.text[0] == '8' ||
                             ((starts_with(number.text, "11") || starts_with(number.text, "18")) &&
                              (!number.text[2] || number.text[2] == ','));
    text_add(text, starts_with_vowel ? "an " : "a ");
    if (size)
        text_printf(text, "%s-byte ", number.text);
    if (class)
        append_class(text, class, CLASS_WIDTH);
    else
        text_add(text, "block");
}

static void append_previous(Text *text, const BlockReport *block)
{
    if (!block->previous.address)
        return;
    text_add(text, ", and the block before it is ");
    if (block->previous.class)
        append_noun(text, block->previous.size, block->previous.class);
    else
        text_printf(text, "%s bytes long", grouped((uint64_t)block->previous.size).text);
}

void append_pointing(Text *text, const BlockReport *block)
{
    if (block->state == BLOCK_FREED && *block->offset && !block->size) {
        text_add(text, "points into memory that has been freed");
        return;
    }
    if (*block->offset)
        text_printf(text, "points %s bytes into ", grouped((uint64_t)*block->offset).text);
    else
        text_add(text, "points to ");
    append_noun(text, block->size, block->class);
    if (block->state == BLOCK_FREED) {
        text_add(text, " that has been freed");
    } else if (block->state == BLOCK_IN_USE) {
        text_add(text, " that is in use");
    } else if (block->damage == DAMAGE_HEADER) {
        text_add(text, block->unsure ? " whose header may have been overwritten"
                                     : " whose header was overwritten");
        append_previous(text, block);
    }
}

void append_damage(Text *text, const BlockReport *block)
{
    const char *verb = block->unsure ? "may have been" : "was";
    if (block->damage == DAMAGE_HEADER && block->unsure) {
        text_printf(
            text,
            "the headers become invalid at the block at 0x%" PRIx64
            ": this header or the previous one was overwritten, or a thread was changing them",
            block->address);
    } else if (block->damage == DAMAGE_HEADER) {
        text_printf(text, "the header of the block at 0x%" PRIx64 " was overwritten",
                    block->address);
        append_previous(text, block);
    } else if (block->damage == DAMAGE_LINK) {
        text_printf(text, "the block at 0x%" PRIx64 " %s written to after it was freed",
                    block->address, verb);
    } else if (block->damage == DAMAGE_CYCLE) {
        text_printf(
            text,
            "the block at 0x%" PRIx64
            " is in a list of freed blocks that forms a loop, which a double free can cause",
            block->address);
    } else if (block->damage == DAMAGE_LIST) {
        text_add(text, "a list of freed ");
        if (block->size)
            text_printf(text, "%s-byte ", grouped((uint64_t)block->size).text);
        text_add(text,
                 "blocks starts at an invalid address, which a write to a freed block can cause");
    } else {
        text_printf(text, "the heap is damaged at 0x%" PRIx64, block->address);
    }
}

bool block_explains_call(const CrashReport *crash)
{
    const BlockReport *block = &crash->block;
    return crash->access.virtual && block->offset &&
           (block->state == BLOCK_FREED || block->state == BLOCK_DAMAGED) &&
           same_text(block->expression, crash->access.expression);
}

static void append_verdict(Text *line, const CrashReport *crash)
{
    const BlockReport *block = &crash->block;
    /* That the object with a null member is alive is no news. */
    if (!block->state || block->state > BLOCK_DAMAGED || block_explains_call(crash) ||
        (block->state == BLOCK_IN_USE && crash->kind == KIND_NULL_DEREFERENCE))
        return;
    if (block->offset) {
        if (block->expression)
            text_printf(line, "%s ", block->expression);
        else
            text_printf(line, "0x%" PRIx64 " ", block->address + (uint64_t)*block->offset);
        append_pointing(line, block);
    } else if (block->state == BLOCK_DAMAGED) {
        append_damage(line, block);
    } else if (block->state == BLOCK_FREED && crash->kind != KIND_HEAP_CORRUPTION) {
        text_add(line, "the bad pointer is the link that free() wrote into ");
        append_noun(line, block->size, NULL);
        text_printf(line, " at 0x%" PRIx64, block->address);
    } else if (block->state == BLOCK_FREED) {
        append_noun(line, block->size, NULL);
        text_printf(line, " at 0x%" PRIx64 " was freed twice", block->address);
    }
}

void append_heap_verdict(Text *line, const CrashReport *crash)
{
    append_verdict(line, crash);
    if (crash->requested && !crash->block.state)
        text_printf(line, "it asked for %s bytes", grouped(crash->requested).text);
    if (crash->requested >= 1000 && !crash->block.state)
        text_printf(line, " (%s)", in_units(crash->requested).text);
}

void write_heap_verdict(Terminal terminal, const CrashReport *crash)
{
    AUTO_FREE Text line = {0};
    append_heap_verdict(&line, crash);
    paint_wrapped(terminal, "  ", PLAIN, text_string(&line));
    if (crash->kind == KIND_UNCAUGHT_EXCEPTION && same_text(crash->message, "std::bad_alloc"))
        paint_line(terminal, "  ", PLAIN, "`gdbext heap` shows what fills the heap of a full core");
}
