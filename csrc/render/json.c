#include "render/json.h"

#include <inttypes.h>

#include "render/terminal.h"

static void new_line(Json *json)
{
    text_add(json->text, "\n");
    append_spaces(json->text, 2 * (size_t)json->depth);
}

void json_open(Json *json, char bracket, bool on_one_line)
{
    text_append(json->text, &bracket, 1);
    json->depth++;
    json->one_line_depth += on_one_line || json->one_line_depth;
    json->is_first = true;
}

void json_close(Json *json, char bracket)
{
    json->depth--;
    if (json->one_line_depth)
        json->one_line_depth--;
    else
        new_line(json);
    text_append(json->text, (char[]){bracket, '\n'}, json->depth ? 1 : 2);
    json->is_first = false;
}

void json_next(Json *json, const char *key)
{
    if (!json->is_first)
        text_add(json->text, json->one_line_depth ? ", " : ",");
    json->is_first = false;
    if (!json->one_line_depth)
        new_line(json);
    if (key) {
        json_string(json->text, FORM_NAME, key, strlen(key));
        text_add(json->text, ": ");
    }
}

void json_string(Text *text, Form form, const char *bytes, size_t size)
{
    static const char escaped[] = "\"\\\n\r\t\b\f", letters[] = "\"\\nrtbf";
    text_add(text, "\"");
    for (const char *at = bytes, *end = bytes + size;;) {
        const char *start = at;
        while (at < end && *at >= ' ' && *at <= '~' && *at != '"' && *at != '\\')
            at++;
        text_append(text, start, (size_t)(at - start));
        if (at == end)
            break;
        uint8_t byte = (uint8_t)*at;
        const char *short_form = memchr(escaped, byte, sizeof escaped - 1);
        int32_t code = next_character(&at, end);
        if (short_form)
            text_append(text, (char[]){'\\', letters[short_form - escaped]}, 2);
        else if (code < 0)
            text_printf(text, form == FORM_STRING ? "\\\\x%02x" : "\\udc%02x", byte);
        else if (code < 0x10000)
            text_printf(text, "\\u%04x", code);
        else
            text_printf(text, "\\u%04x\\u%04x", 0xd7c0 + (code >> 10), 0xdc00 + (code & 0x3ff));
    }
    text_add(text, "\"");
}

static bool fits_one_line(const ModelType *type, const void *value)
{
    if (type->form == FORM_SLICE || type->form == FORM_VECTOR) {
        for (size_t i = 0; i < ((const List *)value)->count; i++) {
            if (is_listed(type, list_item(type, value, i)))
                return false;
        }
    } else if (type->fields) {
        FIELD_EACH (field, type) {
            const void *member = field->type->form >= FORM_SLICE ? field_value(field, value) : NULL;
            if (member && !fits_one_line(field->type, member))
                return false;
        }
    }
    return true;
}

typedef struct {
    Json *json;
    const Report *report;
    Arena arena;
    Map frames; /* where in the text each was first written */
} Walk;

static void write_value(Walk *walk, const ModelType *type, const void *value);

static void write_field(Walk *walk, const ModelField *field, const void *record)
{
    const void *value = field_value(field, record);
    if (!value && field->presence == IF_SET)
        return;
    json_next(walk->json, field->name);
    if (value)
        write_value(walk, field->type, value);
    else
        text_add(walk->json->text, "null");
}

static void write_record(Walk *walk, const ModelType *type, const void *record)
{
    json_open(walk->json, '{', fits_one_line(type, record));
    FIELD_EACH (field, type)
        write_field(walk, field, record);
    json_close(walk->json, '}');
}

static void write_frame(Walk *walk, const Frame *frame)
{
    Text *text = walk->json->text;
    uint64_t key = frame_key(frame), start = text->size;
    const char *known = map_get(&walk->frames, key);
    if (known) {
        text_add(text, known);
        return;
    }
    write_record(walk, &Frame_type, frame);
    if (!text->failed && (known = arena_strdup(&walk->arena, text->bytes + start)))
        map_add(&walk->frames, key, known);
}

static void write_list(Walk *walk, const ModelType *type, const List *list)
{
    bool is_object = type->form == FORM_ATTRIBUTES;
    json_open(walk->json, is_object ? '{' : '[', fits_one_line(type, list));
    for (size_t i = 0; i < list->count; i++) {
        if (!is_listed(type, list_item(type, list, i)))
            continue;
        json_next(walk->json, is_object ? *(String *)list_item(type, list, i++) : NULL);
        write_value(walk, type->item, list_item(type, list, i));
    }
    json_close(walk->json, is_object ? '}' : ']');
}

static void write_value(Walk *walk, const ModelType *type, const void *value)
{
    Text *text = walk->json->text;
    if (type == &Frame_type) {
        write_frame(walk, value);
    } else if (type->fields) {
        write_record(walk, type, value);
    } else if (type->item) {
        write_list(walk, type, value);
    } else if (type->form >= FORM_WORD) {
        const char *string = string_of(walk->report, type, value);
        json_string(text, type->form, string, strlen(string));
    } else if (type->form == FORM_FLAG) {
        text_add(text, number_at(type, value) ? "true" : "false");
    } else {
        text_printf(text,
                    type->form == FORM_ADDRESS    ? "\"0x%" PRIx64 "\""
                    : type->form == FORM_UNSIGNED ? "%" PRIu64
                                                  : "%" PRId64,
                    number_at(type, value));
    }
}

void json_value(Json *json, const Report *report, const ModelType *type, const void *value)
{
    Walk walk = {json, report};
    write_value(&walk, type, value);
    map_free(&walk.frames);
    arena_free(&walk.arena);
}

void render_report_json(const Report *report, Text *text)
{
    json_value(&(Json){text}, report, &Report_type, report);
}

/* Up to the value of its one other member. */
static Json open_document(Text *text, const char *key, bool on_one_line)
{
    Json json = {text};
    json_open(&json, '{', on_one_line);
    json_next(&json, "schema");
    text_printf(text, "%d", REPORT_SCHEMA);
    json_next(&json, key);
    return json;
}

void render_modules_json(const Report *report, Text *text)
{
    Json json =
        open_document(text, "modules", fits_one_line(&ModuleReports_type, &report->modules));
    json_value(&json, report, &ModuleReports_type, &report->modules);
    json_close(&json, '}');
}

/* With those fields of a report's frames that need no process. */
static void write_location(Walk *walk, const Location *location)
{
    json_open(walk->json, '[', false);
    for (uint32_t i = 0; i < location->count; i++) {
        const SourceFrame *source = &location->frames[i];
        Frame frame = {
            .function = source->function, source->file, source->line, i + 1 < location->count};
        json_next(walk->json, NULL);
        json_open(walk->json, '{', true);
        FIELD_EACH (field, &Frame_type) {
            if (field->offset >= offsetof(Frame, function) &&
                field->offset <= offsetof(Frame, inlined))
                write_field(walk, field, &frame);
        }
        json_close(walk->json, '}');
    }
    json_close(walk->json, ']');
}

void render_addresses_json(const Addresses *addresses, const Lookup *lookups, Text *text)
{
    Json json = open_document(text, "addresses", !addresses->count);
    json_open(&json, '[', !addresses->count);
    for (size_t i = 0; i < addresses->count; i++) {
        json_next(&json, NULL);
        json_open(&json, '{', false);
        json_next(&json, "address");
        write_value(&(Walk){&json}, &Address_type, &addresses->items[i]);
        json_next(&json, "frames");
        write_location(&(Walk){&json}, lookups[i].location);
        json_close(&json, '}');
    }
    json_close(&json, ']');
    json_close(&json, '}');
}
