#include "log/backtrace_lines.h"

#include "base/text.h"
#include "log/crash_banner.h"
#include "log/frame_text.h"
#include "log/threads.h"

enum {
    INDENT_MAX = 4,
    ROW_FRAMES_MAX = 256,
    LIST_FRAMES_MAX = 1024,
    ENDING_REACH = 3, /* lines */
};

static size_t column_of(const Scanner *scanner, const char *body)
{
    return (size_t)(body - scanner->line.text);
}

static LogTrace *begin_list(Scanner *scanner, const char *body, ListStyle style)
{
    LogTrace *trace = begin_trace(scanner, LOG_BACKTRACE, line_writer(&scanner->line, body), body);
    if (!trace)
        return NULL;
    trace->list = (ListState){.style = style, .column = column_of(scanner, body)};
    trace->list.first_column = trace->list.column;
    if (scanner->wants_last_words)
        read_crash_banner(trace, lines_before(scanner), trace->list.column);
    return trace;
}

static bool continues(const LogTrace *trace, const FrameText *parts, size_t column)
{
    const ListState *list = &trace->list;
    bool is_adjacent = trace->lines_since <= 1;
    if (trace->frames.count >= LIST_FRAMES_MAX)
        return false;
    /* Any line may end with an address, but only a frame has it at the same place. */
    if (parts->layout == LAYOUT_BARE)
        return is_adjacent && (!trace->frames.count || list->layout == LAYOUT_BARE) &&
               column + INDENT_MAX - list->column <= (size_t)2 * INDENT_MAX;
    if (list->style == STYLE_REDIS)
        return !parts->is_doubtful || is_adjacent;
    if (!trace->frames.count)
        return is_adjacent || (list->style == STYLE_LLVM && !parts->is_doubtful);
    if (parts->layout != list->layout)
        return false;
    if (parts->layout == LAYOUT_QUOTED)
        return parts->has_number ? parts->number + 1 == list->number : list->awaits_address;
    if (!parts->has_number)
        return is_adjacent;
    /* ctest puts the same "17: " before each line of backtrace_symbols. */
    bool is_prefix = parts->layout == LAYOUT_NUMBERED && parts->number == list->number &&
                     parts->has_address && parts->has_offset;
    return parts->number == list->number + 1 || (is_adjacent && is_prefix);
}

static const char *copy_of(LogTrace *trace, Span span)
{
    return keep_text(trace, span.start, span.end);
}

static void fill_frame(LogTrace *trace, LogFrame *frame, const FrameText *parts)
{
    const char *build_id = parts->build_id;
    frame->address = parts->address;
    frame->module = copy_of(trace, parts->module);
    frame->name = copy_of(trace, parts->name);
    frame->file = copy_of(trace, parts->file);
    frame->line = parts->line;
    frame->build_id = build_id && frame->module ? take_build_id(&build_id, &trace->arena) : NULL;
    frame->offset = parts->offset;
    if (parts->has_offset && (parts->offset_is_in_name ? frame->name : frame->module))
        frame->base = parts->offset_is_in_name ? FROM_SYMBOL : FROM_LINK_ZERO;
    /* ClickHouse subtracts the load address, which leaves a small number. */
    bool is_relative = parts->layout == LAYOUT_NUMBERED && parts->has_address &&
                       !parts->has_offset && !parts->is_absolute && parts->address <= UINT32_MAX;
    if (frame->module && (is_relative || parts->layout == LAYOUT_BARE)) {
        frame->base = FROM_LINK_ZERO;
        frame->offset = is_relative ? parts->address : parts->offset;
        invent_load_address(trace, frame);
    } else if (!parts->has_address) {
        invent_address(frame);
    }
    frame->library = frame->base == FROM_NOWHERE ? frame->module : NULL;
    if (frame->file)
        frame->text.end = 0;
}

/* backward-cpp lists the outermost frame first, and gives the address only with the innermost of a
 * group of inlined calls. */
static void move_last_to_front(LogTrace *trace)
{
    LogFrame *frames = trace->frames.items, added = *VEC_LAST(&trace->frames);
    MOVE_TO(frames, VEC_LAST(&trace->frames));
    for (size_t i = 1; i < trace->frames.count && frames[i].lacks_address && !added.lacks_address &&
                       !frames[i - 1].lacks_address;
         i++) {
        frames[i].address = added.address;
        frames[i].lacks_address = false;
    }
}

static void add_listed(Scanner *scanner, LogTrace *trace, const FrameText *parts)
{
    ListState *list = &trace->list;
    list->layout = parts->layout;
    list->number = parts->has_number ? parts->number : list->number;
    list->column = column_of(scanner, parts->body);
    /* An unwinder may end its list with 0 or -1. */
    bool is_filler = parts->has_address &&
                     (parts->address == UINT64_MAX ||
                      (!parts->address && trace->frames.count && parts->layout != LAYOUT_QUOTED));
    LogFrame *frame = is_filler ? NULL : add_frame(scanner, trace, parts->body);
    if (!frame)
        return;
    fill_frame(trace, frame, parts);
    frame->aside = list->in_other_thread;
    /* Envoy's "#1: main [0x55d0]" comes from Abseil's walk by frame pointers. */
    frame->by_frame_pointer = list->style == STYLE_ENVOY;
    if (frame->name && strstr(frame->name, "RunSignalHandlers"))
        list->style = STYLE_LLVM;
    if (list->style == STYLE_REDIS && list->starts_at_pc) { /* the list has this frame again */
        trace->pc = frame->address;
        frame->aside = true;
        list->starts_at_pc = false;
    }
    list->awaits_address = !parts->has_address;
    if (parts->layout == LAYOUT_QUOTED)
        move_last_to_front(trace);
}

static bool read_frame(Scanner *scanner, const FrameText *parts)
{
    uint64_t writer = line_writer(&scanner->line, parts->body);
    LogTrace *trace = open_trace(scanner, LOG_BACKTRACE, writer);
    if (trace && continues(trace, parts, column_of(scanner, parts->body)))
        trace_of(scanner, LOG_BACKTRACE, writer);
    else if (!parts->is_doubtful || (parts->layout == LAYOUT_HASH_LAST && !parts->number) ||
             (parts->has_number && strstr(scanner->line.text, "BaseDaemon: ")))
        trace = begin_list(scanner, parts->body, STYLE_PLAIN);
    else
        return false;
    if (trace && !trace->frames.count && strstr(scanner->line.text, "[backtrace]"))
        trace->list.style = STYLE_ENVOY;
    if (trace)
        add_listed(scanner, trace, parts);
    return true;
}

/* Seastar's "Backtrace: 0x55d0 libc.so.6+0x3c04f" and ClickHouse's "Stack trace: 0x55d0 0x55e8". */
static bool read_row(Scanner *scanner, const char *heading, const char *at, ListStyle style)
{
    FrameText parts;
    const char *second = at;
    if (!take_bare_frame(&second, &parts) || !take_word(&second, " ") ||
        !take_bare_frame(&second, &parts))
        return false;
    LogTrace *trace = begin_list(scanner, heading, style);
    for (int i = 0; trace && i < ROW_FRAMES_MAX && take_bare_frame(&at, &parts); i++) {
        parts.body = heading;
        add_listed(scanner, trace, &parts);
        at = skip_spaces(at);
    }
    if (!trace)
        return true;
    VEC_EACH (frame, &trace->frames)
        frame->text.row_place = frame > trace->frames.items ? LATER_IN_ROW : FIRST_IN_ROW;
    end_trace(scanner, trace);
    return true;
}

/* A heading opens a list whose first frame does not show by itself what it is. */
static bool read_heading(Scanner *scanner)
{
    static const struct {
        const char *words;
        ListStyle style;
        bool ends_line;
    } headings[] = {
        {"Backtrace:", STYLE_PLAIN, true},
        {"(error retrieving stack trace)", STYLE_PLAIN, true}, /* folly */
        {"stack backtrace:", STYLE_PLAIN, true},
        {"Stack trace:", STYLE_CLICKHOUSE, true},
        {"------ STACK TRACE ------", STYLE_REDIS, true},
        {"0. Program arguments: ", STYLE_LLVM, false},
    };
    for (size_t i = 0; i < COUNT_OF(headings); i++) {
        const char *body = strstr(scanner->line.text, headings[i].words);
        const char *rest = body ? body + strlen(headings[i].words) : NULL;
        if (rest && *rest && headings[i].ends_line)
            return read_row(scanner, body, skip_spaces(rest), headings[i].style);
        if (rest && headings[i].style != STYLE_CLICKHOUSE) {
            begin_list(scanner, body, headings[i].style);
            return headings[i].style != STYLE_PLAIN;
        }
    }
    return false;
}

/* From 7.2 on, Redis lists each thread after "TID NAME", and marks the crashed one with " *". */
static bool read_redis_line(Scanner *scanner, LogTrace *trace)
{
    const char *text = scanner->line.text, *at = text + strnlen(text, trace->list.first_column);
    uint64_t tid;
    if (strstr(text, "------ ")) {
        end_trace(scanner, trace);
    } else if (ends_with(text, "EIP:")) {
        trace->list.starts_at_pc = !trace->frames.count;
    } else if (take_decimal(&at, &tid) && take_word(&at, " ")) {
        trace->list.in_other_thread = !ends_with(at, " *");
        trace->list.starts_at_pc = false;
        trace->tid = trace->list.in_other_thread ? trace->tid : (int)(tid & INT32_MAX);
    } else if (ends_with(text, "Backtrace:")) {
        trace->list.starts_at_pc = false;
    } else {
        return false;
    }
    return true;
}

/* A line that is no frame, but may belong to an open list. */
static bool read_other_line(Scanner *scanner, LogTrace *trace)
{
    const char *text = scanner->line.text;
    const ListState *list = &trace->list;
    FrameText parts;
    if (list->style == STYLE_REDIS)
        return read_redis_line(scanner, trace);
    if (!trace->frames.count)
        return false;
    /* backward-cpp names the signal after its list. */
    if (list->layout == LAYOUT_QUOTED && !list->number && read_psiginfo(trace, text)) {
        trace->list.starts_at_pc = true;
        end_trace(scanner, trace_of(scanner, LOG_BACKTRACE, trace->writer));
        return true;
    }
    if (list->style == STYLE_LLVM &&
        read_exit_report(trace, text, trace->lines_since <= ENDING_REACH)) {
        end_trace(scanner, trace_of(scanner, LOG_BACKTRACE, trace->writer));
        return true;
    }
    if (trace->lines_since > 1)
        return false;
    LogFrame *last = VEC_LAST(&trace->frames);
    if ((list->layout == LAYOUT_AT_SIGN || list->layout == LAYOUT_NUMBERED) && !last->file &&
        parse_source_line(text, &parts)) {
        last->file = copy_of(trace, parts.file);
        last->line = parts.line;
        last->text.end = last->file ? 0 : last->text.end;
    } else if (!strstr(text, "addr2line") &&
               !(list->layout == LAYOUT_AT_SIGN && find_words(text, "-> "))) {
        return false;
    }
    return trace_of(scanner, LOG_BACKTRACE, trace->writer) != NULL;
}

bool read_backtrace_line(Scanner *scanner)
{
    const char *text = scanner->line.text;
    FrameText parts;
    if (parse_frame_line(text, &parts) && read_frame(scanner, &parts))
        return true;
    LogTrace *trace =
        scanner->open.count ? open_trace(scanner, LOG_BACKTRACE, present_writer(scanner)) : NULL;
    return (trace && read_other_line(scanner, trace)) || read_heading(scanner);
}
