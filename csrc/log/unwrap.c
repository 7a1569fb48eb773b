#include "log/unwrap.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

#include "log/json_record.h"
#include "log/line.h"

enum { HEADER_MAX = 256, CRI_TIME_MAX = 40 };

/* Text at some depth of unwrapping. */
typedef struct {
    const char *start, *end;
    const char *const *origins; /* in the record, of each byte and the end; NULL in the record */
    const char *header;
    Wrapping wrapping;
} Layer;

/* Decoded bytes, and where each of them came from. */
typedef struct {
    Text text;
    VEC(const char *) origins;
} Decoded;

static void free_decoded(Decoded *decoded)
{
    free(decoded->text.bytes);
    VEC_FREE(&decoded->origins);
}

void unwrapper_free(Unwrapper *unwrapper)
{
    free(unwrapper->history.bytes);
    free(unwrapper->partial[0].bytes);
    free(unwrapper->partial[1].bytes);
}

static const char *origin_of(const Layer *layer, const char *at)
{
    return layer->origins ? layer->origins[at - layer->start] : at;
}

static Layer part_of(const Layer *layer, const char *start, const char *end)
{
    return (Layer){start, end, layer->origins ? layer->origins + (start - layer->start) : NULL,
                   layer->header, layer->wrapping};
}

/* Says where the bytes that were just appended came from. */
static void note_origin(Decoded *decoded, const char *origin)
{
    while (decoded->origins.count < decoded->text.size && !decoded->text.failed)
        decoded->text.failed = !VEC_PUSH(&decoded->origins, origin);
}

static uint32_t utf16_unit(const char *at, const char *end)
{
    char digits[5] = "";
    if (end - at >= 6 && at[0] == '\\' && at[1] == 'u')
        memcpy(digits, at + 2, 4);
    return (uint32_t)strtoul(digits, NULL, 16) & 0xffff;
}

/* Each of these three decodes one character, and returns what follows it. */
static const char *decode_json(const char *at, const char *end, Text *text)
{
    static const char letters[] = "ntrbf", controls[] = "\n\t\r\b\f";
    if (end - at < 2) {
        text_append(text, at, 1);
        return at + 1;
    }
    if (at[1] != 'u' || end - at < 6) {
        const char *letter = strchr(letters, at[1]);
        text_append(text, letter ? &controls[letter - letters] : at + 1, 1);
        return at + 2;
    }
    uint32_t high = utf16_unit(at, end), low = utf16_unit(at + 6, end);
    bool is_pair = high >> 10 == 0xd800 >> 10 && low >> 10 == 0xdc00 >> 10;
    append_utf8(text, is_pair ? 0x10000 + ((high & 0x3ff) << 10) + (low & 0x3ff) : high);
    return at + (is_pair ? 12 : 6);
}

static const char *decode_number(const char *at, const char *end, Text *text)
{
    uint8_t byte = 0;
    while (at < end && !isdigit((unsigned char)*at))
        at++;
    if (at == end)
        return end;
    for (; at < end && isdigit((unsigned char)*at); at++)
        byte = (uint8_t)(byte * 10 + *at - '0');
    text_append(text, &byte, 1);
    return at;
}

/* The tab, line break or escape character that rsyslog has replaced here, or 0. */
static char syslog_control(const char *at, const char *end)
{
    static const char codes[][5] = {"#011", "#012", "#015", "#033"}, controls[] = "\t\n\r\x1b";
    for (size_t i = 0; end - at >= 4 && i < COUNT_OF(codes); i++) {
        if (!memcmp(at, codes[i], 4))
            return controls[i];
    }
    return 0;
}

static const char *decode_syslog(const char *at, const char *end, Text *text)
{
    char control = syslog_control(at, end);
    text_append(text, control ? &control : at, 1);
    return at + (control ? 4 : 1);
}

static void copy_plain(const Layer *layer, const char *start, const char *end, Decoded *decoded)
{
    text_append(&decoded->text, start, (size_t)(end - start));
    decoded->text.failed |= !VEC_RESERVE(&decoded->origins, decoded->text.size + 1);
    for (const char *at = start; at < end && !decoded->text.failed; at++)
        decoded->origins.items[decoded->origins.count++] = origin_of(layer, at);
}

static void decode(const Layer *layer, Escaping escaping, Decoded *decoded)
{
    const char *end = layer->end;
    for (const char *at = layer->start; at < end;) {
        if (escaping != IN_JSON_BYTES) {
            const char *plain = at;
            at = memchr(at, escaping == IN_SYSLOG ? '#' : '\\', (size_t)(end - at)) ?: end;
            copy_plain(layer, plain, at, decoded);
        }
        if (at == end)
            break;
        const char *origin = origin_of(layer, at);
        at = escaping == IN_JSON_STRING  ? decode_json(at, end, &decoded->text)
             : escaping == IN_JSON_BYTES ? decode_number(at, end, &decoded->text)
                                         : decode_syslog(at, end, &decoded->text);
        note_origin(decoded, origin);
    }
}

/* A lone "order #0123" is not an escape. */
static bool has_syslog_escapes(const char *start, const char *end)
{
    int count = 0;
    for (const char *at = start; count < 2 && (at = memchr(at, '#', (size_t)(end - at))); at++) {
        char control = syslog_control(at, end);
        bool follows_word = at - start >= 2 && at[-1] == ' ' && isalpha((unsigned char)at[-2]);
        count += !control ? 0 : follows_word ? 1 : 2;
    }
    return count >= 2;
}

/* The P or F of Kubernetes' "TIME stderr P TEXT", or NULL. */
static const char *cri_tag(const char *start, const char *end)
{
    const char *at = memchr(start, ' ', min_u64((size_t)(end - start), CRI_TIME_MAX));
    bool has_stream =
        at && end - at >= 9 && (!memcmp(at, " stderr ", 8) || !memcmp(at, " stdout ", 8));
    return has_stream && (at[8] == 'P' || at[8] == 'F') && (at + 9 == end || at[9] == ' ') ? at + 8
                                                                                           : NULL;
}

static void give_line(Unwrapper *unwrapper, const Layer *line)
{
    Text *history = &unwrapper->history;
    size_t kept = unwrapper->history_size;
    if (history->size > 4 * kept)
        text_drop_start(history, history->size - kept);
    size_t start = history->size;
    if (line->start < line->end)
        text_add(history, line->header);
    size_t header_size = history->size - start;
    text_append(history, line->start, (size_t)(line->end - line->start));
    text_add(history, "\n");
    unwrapper->failed |= history->failed;
    if (!unwrapper->is_quiet && !history->failed)
        unwrapper->take(unwrapper->context,
                        &(InnerLine){history->bytes + start, history->size - start, history->bytes,
                                     header_size, origin_of(line, line->start),
                                     origin_of(line, line->end), line->wrapping});
}

/* The functions below call each other, once for each layer of wrapping. */
// NOLINTBEGIN(misc-no-recursion)
static void unwrap_line(Unwrapper *unwrapper, const Layer *line);

/* `source` is what was decoded. */
static void unwrap_decoded(Unwrapper *unwrapper, Decoded *decoded, const Layer *source)
{
    if (decoded->text.failed || !VEC_PUSH(&decoded->origins, origin_of(source, source->end))) {
        unwrapper->failed = true;
        return;
    }
    const char *start = text_string(&decoded->text), *end = start + decoded->text.size;
    Layer all = {start, end, decoded->origins.items, source->header, source->wrapping};
    for (const char *at = start, *next; at < end; at = next) {
        next = line_after(at, end);
        Layer line = part_of(&all, at, before_line_break(at, next));
        unwrap_line(unwrapper, &line);
    }
}

static void unwrap_escaped(Unwrapper *unwrapper, const Layer *layer, Escaping escaping)
{
    CLEANUP(free_decoded) Decoded decoded = {0};
    decode(layer, escaping, &decoded);
    unwrap_decoded(unwrapper, &decoded, layer);
}

static void take_partial(Text *partial, Decoded *decoded)
{
    decoded->text = *partial;
    *partial = (Text){0};
    note_origin(decoded, NULL);
}

/* A line that never ends is cut. */
static void keep_partial(Unwrapper *unwrapper, Text *partial, const char *bytes, size_t size)
{
    text_append(partial, bytes, min_u64(size, RECORD_MAX - partial->size));
    unwrapper->failed |= partial->failed;
}

static Layer one_deeper(const Layer *layer, const char *start, const char *end, Escaping escaping,
                        const char *header)
{
    Layer inner = part_of(layer, start, end);
    inner.header = header;
    inner.wrapping.layers[inner.wrapping.depth++] = (uint8_t)escaping;
    return inner;
}

/* Each inner line gets its record's header, so that the lines of two processes stay apart. */
static void make_header(const Layer *line, const char *body, uint64_t writer, char *header)
{
    int size = (int)min_u64((size_t)(body - line->start), HEADER_MAX);
    if (size && !isalnum((unsigned char)*line->start) && !strchr("[<\x1b", *line->start))
        size = 0; /* blanks, or a byte order mark */
    snprintf(header, HEADER_MAX, "%s%.*s", line->header, size, line->start);
    if (writer)
        snprintf(strchr(header, 0), HEADER_MAX - strlen(header), "[%" PRIu64 "]: ", writer);
}

/* systemd-coredump has the signal only in a field. Since systemd 256 it also logs such a line. */
static void tell_of_signal(Unwrapper *unwrapper, const JsonRecord *record)
{
    text_printf(&unwrapper->history, "Process %lu terminated with signal %lu\n", record->dumped_pid,
                record->dumped_signal);
}

static void unwrap_json(Unwrapper *unwrapper, const Layer *line, const char *prefix_end,
                        const char *start, const char *end)
{
    JsonRecord record;
    char header[HEADER_MAX];
    unwrapper->failed |= !json_record_read(start, end, &unwrapper->message_key, &record);
    make_header(line, prefix_end, record.writer, header);
    if (record.dumped_signal)
        tell_of_signal(unwrapper, &record);
    Text *partial = &unwrapper->partial[record.is_stdout];
    VEC_EACH (value, &record.texts) {
        Escaping escaping = value->is_bytes ? IN_JSON_BYTES : IN_JSON_STRING;
        Layer inner = one_deeper(line, value->start, value->end, escaping, header);
        CLEANUP(free_decoded) Decoded decoded = {0};
        bool may_be_partial = value == record.texts.items && !line->origins;
        if (may_be_partial && !record.is_partial)
            take_partial(partial, &decoded);
        decode(&inner, escaping, &decoded);
        if (may_be_partial && record.is_partial)
            keep_partial(unwrapper, partial, decoded.text.bytes, decoded.text.size);
        else
            unwrap_decoded(unwrapper, &decoded, &inner);
    }
    VEC_FREE(&record.texts);
}

static void unwrap_records(Unwrapper *unwrapper, const Layer *line, const char *first)
{
    const char *prefix_end = first - (first > line->start && first[-1] == '[');
    for (const char *start = first, *end; start;
         start = memchr(end, '{', (size_t)(line->end - end))) {
        end = json_record_end(start, line->end);
        unwrap_json(unwrapper, line, prefix_end, start, end);
    }
}

static void unwrap_syslog(Unwrapper *unwrapper, const Layer *line)
{
    const char *first = memchr(line->start, '#', (size_t)(line->end - line->start));
    const char *tag =
        memmem(line->start, min_u64((size_t)(first - line->start), HEADER_MAX / 2), "]: ", 3);
    const char *body = tag ? tag + 3 : line->start;
    char header[HEADER_MAX];
    make_header(line, body, 0, header);
    Layer inner = one_deeper(line, body, line->end, IN_SYSLOG, header);
    unwrap_escaped(unwrapper, &inner, IN_SYSLOG);
}

static void unwrap_logfmt(Unwrapper *unwrapper, const Layer *line)
{
    JsonValue value = {.end = line->start};
    while (next_logfmt_text(line->start, line->end, &value)) {
        Layer inner = one_deeper(line, value.start, value.end, IN_JSON_STRING, line->header);
        unwrap_escaped(unwrapper, &inner, IN_JSON_STRING);
    }
}

/* False if this is a whole line by itself. */
static bool join_cri(Unwrapper *unwrapper, const Layer *line, const char *tag)
{
    Text *partial = &unwrapper->partial[tag[-2] == 't'];
    const char *body = tag + 2 < line->end ? tag + 2 : line->end;
    if (*tag == 'F' && !partial->size)
        return false;
    if (!partial->size) {
        keep_partial(unwrapper, partial, line->start, (size_t)(tag - line->start));
        keep_partial(unwrapper, partial, "F ", 2);
    }
    if (*tag == 'P') {
        keep_partial(unwrapper, partial, body, (size_t)(line->end - body));
        return true;
    }
    CLEANUP(free_decoded) Decoded decoded = {0};
    take_partial(partial, &decoded);
    copy_plain(line, body, line->end, &decoded);
    unwrap_decoded(unwrapper, &decoded, line);
    return true;
}

static void unwrap_line(Unwrapper *unwrapper, const Layer *line)
{
    const char *tag = line->origins ? NULL : cri_tag(line->start, line->end);
    if (tag && join_cri(unwrapper, line, tag))
        return;
    bool may_nest = line->wrapping.depth < WRAPPING_DEPTH_MAX;
    const char *json = may_nest ? json_record_start(line->start, line->end) : NULL;
    /* Inside a message, only a whole record is unwrapped. */
    if (json && (!line->origins || (*json == '{' && line->end - json > 2)))
        unwrap_records(unwrapper, line, json);
    else if (may_nest && has_syslog_escapes(line->start, line->end))
        unwrap_syslog(unwrapper, line);
    else if (may_nest && is_logfmt(line->start, line->end))
        unwrap_logfmt(unwrapper, line);
    else
        give_line(unwrapper, line);
}
// NOLINTEND(misc-no-recursion)

bool is_wrapped(const Unwrapper *unwrapper, const char *record, size_t size)
{
    const char *end = before_line_break(record, record + size), *tag = cri_tag(record, end);
    return (tag && (*tag == 'P' || has_partial_line(unwrapper))) ||
           json_record_start(record, end) || has_syslog_escapes(record, end) ||
           is_logfmt(record, end);
}

void unwrap(Unwrapper *unwrapper, const char *record, size_t size)
{
    unwrap_line(unwrapper, &(Layer){record, before_line_break(record, record + size), NULL, ""});
}

void unwrap_rest(Unwrapper *unwrapper)
{
    for (size_t i = 0; i < COUNT_OF(unwrapper->partial); i++) {
        CLEANUP(free_decoded) Decoded decoded = {0};
        take_partial(&unwrapper->partial[i], &decoded);
        if (decoded.text.size)
            unwrap_decoded(unwrapper, &decoded, &(Layer){.header = ""});
    }
}
