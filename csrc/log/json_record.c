#include "log/json_record.h"

#include <ctype.h>
#include <string.h>

#include "base/map.h"
#include "base/text.h"
#include "log/marks.h"

enum { KEY_MAX = 40, DOCKER_PIECE = 16 << 10 };

typedef VEC(JsonValue) JsonValues;

static bool ends_in(const char *start, const char *end, const char *suffix)
{
    size_t size = strlen(suffix);
    return (size_t)(end - start) >= size && memcmp(end - size, suffix, size) == 0;
}

static bool holds(const char *start, const char *end, const char *text)
{
    return memmem(start, (size_t)(end - start), text, strlen(text)) != NULL;
}

static const char *past_blanks(const char *at, const char *end)
{
    while (at < end && (*at == ' ' || *at == '\t'))
        at++;
    return at;
}

/* Only what carries a log may stand before a record: in `what():  {"error":1}` the JSON is text. */
static bool is_carrier(const char *start, const char *end)
{
    static const char *const endings[] = {" F ", "]: ", "| ", "Z ", "\x1b[0m ", "\x1e", "\xbb\xbf"};
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        if (ends_in(start, end, endings[i]))
            return true;
    }
    return past_blanks(start, end) == end;
}

static const char *closing_quote(const char *at, const char *end)
{
    while (at < end && *at != '"')
        at += *at == '\\' && end - at > 1 ? 2 : 1;
    return at;
}

/* Indented JSON has a line for each field, and for each brace. */
static bool is_indented_json(const char *line, const char *end)
{
    const char *at = past_blanks(line, end);
    if (end - at == 1)
        return *at == '{' || *at == '}';
    if (at == line || at == end || *at != '"')
        return false;
    at = closing_quote(at + 1, end);
    at = at < end ? past_blanks(at + 1, end) : end;
    return at < end && *at == ':';
}

const char *json_record_start(const char *line, const char *end)
{
    while (end > line && (end[-1] == ' ' || end[-1] == ','))
        end--;
    if (is_indented_json(line, end))
        return past_blanks(line, end);
    bool is_array = ends_in(line, end, "}]");
    const char *open =
        is_array || ends_in(line, end, "}") ? memchr(line, '{', (size_t)(end - line)) : NULL;
    if (!open || *past_blanks(open + 1, end) != '"' || (is_array && !ends_in(line, open, "[")))
        return NULL;
    return is_carrier(line, open - is_array) ? open : NULL;
}

const char *json_record_end(const char *start, const char *end)
{
    size_t depth = 0;
    for (const char *at = start; *start == '{' && at < end; at++) {
        if (*at == '"' && (at = closing_quote(at + 1, end)) == end)
            break;
        depth += *at == '{';
        if (*at == '}' && !--depth)
            return at + 1;
    }
    return end;
}

static bool has_key(const JsonValue *value, const char *keys)
{
    char key[KEY_MAX + 1] = "";
    for (size_t i = 0; value->key_size <= KEY_MAX && i < value->key_size; i++)
        key[i] = (char)tolower((unsigned char)value->key[i]);
    return in_word_list(keys, key);
}

static bool has_message_key(const JsonValue *value)
{
    return has_key(value, "message msg log text textpayload body line output short_message "
                          "@message @m _msg _raw stringvalue");
}

/* Lists the values at every depth, each with the key before it. */
static bool list_values(const char *at, const char *end, JsonValues *values)
{
    JsonValue value = {.key = at};
    for (; at < end; at++) {
        if (*at == '[' || *at == ']')
            value.in_array = *at == '[';
        const char *first = *at == '[' ? past_blanks(at + 1, end) : end;
        value.is_bytes = first < end && isdigit((unsigned char)*first) && has_message_key(&value);
        if (*at != '"' && !value.is_bytes)
            continue;
        value.start = at + 1;
        value.end = value.is_bytes ? memchr(at, ']', (size_t)(end - at)) ?: end
                                   : closing_quote(at + 1, end);
        if (value.end == end)
            break;
        at = value.end;
        const char *next = past_blanks(at + 1, end);
        if (next < end && *next == ':')
            value = (JsonValue){value.start, .key_size = (size_t)(value.end - value.start)};
        else if (!VEC_PUSH(values, value))
            return false;
    }
    return true;
}

static uint64_t key_hash(const JsonValue *value)
{
    return hash_bytes(1, value->key, value->key_size);
}

static bool has_mark(const JsonValue *value)
{
    return find_mark(value->start, value->end, true) != value->end;
}

static bool has_trace_key(const JsonValue *value)
{
    const char *key_end = value->key + value->key_size;
    return holds(value->key, key_end, "trace") || holds(value->key, key_end, "stack");
}

/* A trace beside the message, as in "stack":"#0 ...\n#1 ..." or "backtrace":["...","..."]. */
static bool holds_lines(const JsonValue *value)
{
    return value->in_array ? has_trace_key(value) : holds(value->start, value->end, "\\n");
}

static bool is_prose(const JsonValue *value)
{
    bool has_space = false, is_time = true;
    for (const char *at = value->start; at < value->end; at++) {
        has_space |= *at == ' ';
        is_time &= strchr("0123456789:-+/., TZUC", *at) != NULL;
    }
    return has_space && !is_time;
}

/* Keys are free, so the best guess wins: the key whose value looked like part of a trace, here or
 * in an earlier record, then a usual key, then the longest text with a space in it. */
static uint64_t rank_as_message(const JsonValue *value, uint64_t message_key)
{
    bool is_usual = has_message_key(value);
    if (value->in_array && !value->is_bytes)
        return 0;
    unsigned rank = (has_mark(value) && !holds_lines(value) ? 8 : 0) +
                    (key_hash(value) == message_key ? 6 : 0) + (is_usual ? 4 : 0) + is_prose(value);
    return rank ? (uint64_t)rank << 32 | (uint64_t)(value->end - value->start) : 0;
}

static const JsonValue *value_of(const JsonValues *values, const char *key)
{
    VEC_EACH (value, values) {
        if (value->key_size == strlen(key) && !memcmp(value->key, key, value->key_size))
            return value;
    }
    return NULL;
}

static uint64_t writer_of(const JsonValues *values)
{
    enum { PID_LIMIT = 1 << 22 };
    const JsonValue *pid = value_of(values, "_PID");
    if (pid && !value_of(values, "CONTAINER_ID")) /* for a container, it is the daemon's */
        return strtoull(pid->start, NULL, 10) % PID_LIMIT;
    uint64_t hash = 0;
    VEC_EACH (value, values) {
        if (has_key(value, "container_id container_name container pod_name pod pid"))
            hash = hash_bytes(hash, value->start, (size_t)(value->end - value->start));
    }
    return hash ? PID_LIMIT + hash % (INT32_MAX - PID_LIMIT) : 0;
}

static const JsonValue *find_message(const JsonValues *values, uint64_t *message_key)
{
    const JsonValue *best = NULL;
    uint64_t best_rank = 0;
    VEC_EACH (value, values) {
        uint64_t rank = rank_as_message(value, *message_key);
        best = rank > best_rank ? value : best;
        best_rank = max_u64(rank, best_rank);
    }
    if (best && has_mark(best))
        *message_key = key_hash(best);
    return best;
}

bool json_record_read(const char *start, const char *end, uint64_t *message_key, JsonRecord *record)
{
    AUTO_VEC JsonValues values = {0};
    *record = (JsonRecord){0};
    if (!list_values(start, end, &values))
        return false;
    /* The journal's other fields, such as COREDUMP_ENVIRON, are not log text. */
    const JsonValue *message = value_of(&values, "MESSAGE"), *stream = value_of(&values, "stream");
    const JsonValue *field = *start == '"' && values.count ? values.items : NULL;
    bool has_one_text = message || *start == '"';
    if (!has_one_text)
        message = find_message(&values, message_key);
    else if (field && (has_message_key(field) || has_trace_key(field)))
        message = field;
    if (message && !VEC_PUSH(&record->texts, *message))
        return false;
    VEC_EACH (value, &values) {
        if (!has_one_text && value != message && holds_lines(value) &&
            !VEC_PUSH(&record->texts, *value))
            return false;
    }
    const JsonValue *pid = value_of(&values, "COREDUMP_PID"),
                    *signal = value_of(&values, "COREDUMP_SIGNAL");
    if (pid && signal) {
        record->dumped_pid = strtoul(pid->start, NULL, 10);
        record->dumped_signal = strtoul(signal->start, NULL, 10);
    }
    record->writer = writer_of(&values);
    record->is_stdout = stream && holds(stream->start, stream->end, "stdout");
    record->is_partial =
        message && (value_of(&values, "CONTAINER_PARTIAL_MESSAGE") ||
                    (stream && message->end - message->start >= DOCKER_PIECE &&
                     has_key(message, "log") && !ends_in(message->start, message->end, "\\n")));
    return true;
}

bool next_logfmt_text(const char *line, const char *end, JsonValue *value)
{
    for (const char *at = value->end; (at = memmem(at, (size_t)(end - at), "=\"", 2));) {
        const char *space = memrchr(line, ' ', (size_t)(at - line)),
                   *key = space ? space + 1 : line;
        *value = (JsonValue){key, at + 2, closing_quote(at + 2, end), (size_t)(at - key)};
        if (has_message_key(value) || holds_lines(value))
            return true;
        at = value->end;
    }
    return false;
}

bool is_logfmt(const char *line, const char *end)
{
    enum { FIRST_KEY_REACH = 128 };
    const char *equals = memchr(line, '=', min_u64((size_t)(end - line), FIRST_KEY_REACH));
    if (!equals)
        return false;
    const char *space = memrchr(line, ' ', (size_t)(equals - line)),
               *key = space ? space + 1 : line;
    return has_key(&(JsonValue){key, .key_size = (size_t)(equals - key)}, "time ts t level lvl") &&
           is_carrier(line, key) && next_logfmt_text(line, end, &(JsonValue){.end = line});
}
