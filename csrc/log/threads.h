/* What the readers of reports with threads and named frames have in common. */
#pragma once

#include "log/open_traces.h"

/* Who wrote the present line, for a reader that does not know where its prefix ends. */
uint64_t present_writer(const Scanner *scanner);

/* These return NULL if `trace` is NULL or memory runs out. */
LogThread *begin_thread(Scanner *scanner, LogTrace *trace);
/* Adds a frame to the last thread, or begins the first. */
LogFrame *add_thread_frame(Scanner *scanner, LogTrace *trace, const char *body);
/* The entry for the file that `path` ends with. It is added if it is new. */
LogModule *module_named(LogTrace *trace, const char *path, size_t length);

/* For a frame of which the log has no address. Call it once the name and line are set. */
void invent_address(LogFrame *frame);
/* For a frame of which the log has the module and an offset, but no address. */
void invent_load_address(LogTrace *trace, LogFrame *frame);

char *keep_text(LogTrace *trace, const char *start, const char *end);
/* What lies between the first and the last double quote, or NULL. */
char *keep_quoted(LogTrace *trace, const char *text);
/* Reads a " (BuildId: 5004)" if there is one. Returns where the text before it ends. */
const char *read_build_id_suffix(LogTrace *trace, LogFrame *frame, const char *text);
/* Reads the "FILE:LINE" or "FILE:LINE:COLUMN" between `start` and `end`. */
bool read_file_and_line(LogTrace *trace, LogFrame *frame, const char *start, const char *end);
/* `body` is a word such as "#12", and `at` is the next word. */
typedef bool NumberedFrameReader(Scanner *scanner, const char *body, uint64_t number,
                                 const char *at);
/* Tries each such word of the present line, until `read` accepts one. */
bool read_numbered_frame(Scanner *scanner, NumberedFrameReader *read);
/* Where `words` are in the text, if they start it or follow a space; or NULL. */
const char *find_words(const char *text, const char *words);
/* Takes the si_code and si_addr that a report gives. */
void set_signal_details(LogTrace *trace, int code, const char *address);
void read_processor(LogTrace *trace, const char *text);
