#include "log/threads.h"

#include <signal.h>

#include "arch/processors.h"
#include "base/bom.h"
#include "base/map.h"
#include "base/text.h"

enum { MODULES_MAX = 2000, MODULE_SPACING_BITS = 36 };

uint64_t present_writer(const Scanner *scanner)
{
    return line_writer(&scanner->line, strchr(scanner->line.text, '\0'));
}

LogThread *begin_thread(Scanner *scanner, LogTrace *trace)
{
    if (!trace)
        return NULL;
    Range none = {trace->frames.count, trace->frames.count};
    if (VEC_PUSH(&trace->threads, (LogThread){none}))
        return VEC_LAST(&trace->threads);
    scanner->failed = true;
    return NULL;
}

LogFrame *add_thread_frame(Scanner *scanner, LogTrace *trace, const char *body)
{
    if (!trace || (!trace->threads.count && !begin_thread(scanner, trace)))
        return NULL;
    LogFrame *frame = add_frame(scanner, trace, body);
    LogThread *thread = VEC_LAST(&trace->threads);
    if (frame && thread->frames.start == thread->frames.end)
        frame->kind = ADDRESS_EXACT;
    thread->frames.end = trace->frames.count;
    return frame;
}

LogModule *module_named(LogTrace *trace, const char *path, size_t length)
{
    const char *slash = memrchr(path, '/', length), *name = slash ? slash + 1 : path;
    size_t size = (size_t)(path + length - name);
    uint64_t key = hash_bytes(0, name, size);
    VEC_EACH (module, &trace->modules) {
        if (module->key == key)
            return module;
    }
    LogModule module = {key, arena_strndup(&trace->arena, path, length)};
    return module.path && trace->modules.count < MODULES_MAX && VEC_PUSH(&trace->modules, module)
               ? VEC_LAST(&trace->modules)
               : NULL;
}

/* Frames at one place get one address, so that a recursion is folded. */
void invent_address(LogFrame *frame)
{
    uint64_t place = hash_string(hash_string(frame->line, frame->name), frame->file);
    frame->address = INVENTED_ADDRESSES | place >> 4 | 1;
    frame->lacks_address = true;
    frame->text.end = 0;
}

void invent_load_address(LogTrace *trace, LogFrame *frame)
{
    const LogModule *module =
        frame->module ? module_named(trace, frame->module, strlen(frame->module)) : NULL;
    trace->lacks_addresses = true;
    if (module && frame->offset >> MODULE_SPACING_BITS == 0) {
        uint64_t number = (uint64_t)(module - trace->modules.items) + 1;
        frame->address = (number << MODULE_SPACING_BITS) + frame->offset;
    } else {
        frame->module = NULL;
        frame->build_id = NULL;
        frame->base = FROM_NOWHERE;
        invent_address(frame);
    }
}

char *keep_text(LogTrace *trace, const char *start, const char *end)
{
    return end > start ? arena_strndup(&trace->arena, start, (size_t)(end - start)) : NULL;
}

char *keep_quoted(LogTrace *trace, const char *text)
{
    const char *open = strchr(text, '"'), *close = open ? strrchr(open + 1, '"') : NULL;
    return close ? keep_text(trace, open + 1, close) : NULL;
}

const char *read_build_id_suffix(LogTrace *trace, LogFrame *frame, const char *text)
{
    const char *suffix = strstr(text, " (BuildId: "), *digits = suffix;
    if (suffix && take_word(&digits, " (BuildId: "))
        frame->build_id = take_build_id(&digits, &trace->arena);
    return suffix ?: strchr(text, '\0');
}

/* The colon of a final ":123" that follows a name, or NULL. */
static const char *number_before(const char *start, const char *end)
{
    const char *colon = colon_and_digits(start, end);
    return colon == start ? NULL : colon;
}

bool read_file_and_line(LogTrace *trace, LogFrame *frame, const char *start, const char *end)
{
    const char *last = number_before(start, end);
    if (!last)
        return false;
    const char *colon = number_before(start, last) ?: last;
    frame->file = keep_text(trace, start, colon);
    frame->line = (uint32_t)strtoul(colon + 1, NULL, 10);
    frame->text.end = 0;
    return true;
}

bool read_numbered_frame(Scanner *scanner, NumberedFrameReader *read)
{
    uint64_t number;
    for (const char *sign = scanner->line.text; (sign = strchr(sign, '#')); sign++) {
        const char *rest = sign + 1;
        if (take_decimal(&rest, &number) && *rest == ' ' && !is_build_step(sign) &&
            read(scanner, sign, number, skip_spaces(rest)))
            return true;
    }
    return false;
}

const char *find_words(const char *text, const char *words)
{
    for (const char *at = text; (at = strstr(at, words)); at++) {
        if (at == skip_bom(text) || at[-1] == ' ')
            return at;
    }
    return NULL;
}

void set_signal_details(LogTrace *trace, int code, const char *address)
{
    trace->has_code = true;
    trace->code = code;
    trace->has_address = code > 0 && code != SI_KERNEL && address && starts_with(address, "0x") &&
                         take_hex(&address, &trace->address);
}

void read_processor(LogTrace *trace, const char *text)
{
    const Arch *arch = arch_mentioned(text);
    trace->arch = arch ? arch->name : NULL;
}
