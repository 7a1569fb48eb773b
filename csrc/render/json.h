/* JSON with one line for each frame, so that it is quick to write and easy to grep: an object takes
 * several lines only if it holds a list with something in it. The output is ASCII. */
#pragma once

#include "model/report.h"

typedef struct {
    Text *text;
    unsigned depth;
    unsigned one_line_depth; /* how many of the open objects are on one line */
    bool is_first;
} Json;

/* Closing the outermost one ends the line. */
void json_open(Json *json, char bracket, bool on_one_line);
void json_close(Json *json, char bracket);
/* Call before each value in an object or, with a NULL key, in a list. */
void json_next(Json *json, const char *key);
void json_string(Text *text, Form form, const char *bytes, size_t size);
/* Any part of a report. */
void json_value(Json *json, const Report *report, const ModelType *type, const void *value);

void render_report_json(const Report *report, Text *text);
void render_modules_json(const Report *report, Text *text);
/* What `symbolize` has found, with a lookup for each address. */
void render_addresses_json(const Addresses *addresses, const Lookup *lookups, Text *text);
