/* Which values of a log record in JSON or logfmt are the log's text, and who wrote it. */
#pragma once

#include "base/vec.h"

/* A string without its quotes, or an array of bytes without its brackets. */
typedef struct {
    const char *key, *start, *end;
    size_t key_size;
    bool is_bytes, in_array;
} JsonValue;

typedef struct {
    VEC(JsonValue) texts; /* the message, then other values that hold lines */
    uint64_t writer;      /* 0 if the record does not say */
    bool is_partial;      /* the next record goes on with the same line */
    bool is_stdout;
    unsigned long dumped_pid, dumped_signal; /* from systemd-coredump's fields, or 0 */
} JsonRecord;

/* Where the first JSON record on this line starts, or NULL if it has none. A line may also hold an
 * array of records, or one field of an indented record. */
const char *json_record_start(const char *line, const char *end);
const char *json_record_end(const char *start, const char *end);
/* `message_key` carries what earlier records showed about the message's key; it starts as 0. False
 * when memory runs out. The caller frees record->texts. */
MUST_USE bool json_record_read(const char *start, const char *end, uint64_t *message_key,
                               JsonRecord *record);

/* Whether the line is like `time=... level=error msg="..."`. Its strings have JSON's escapes. */
bool is_logfmt(const char *line, const char *end);
/* Moves `value`, whose `end` starts as `line`, to the message or the next string with lines. */
bool next_logfmt_text(const char *line, const char *end, JsonValue *value);
