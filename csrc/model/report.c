#include "model/report.h"

/* clang-format off */
#define WORDS(name, ...) static const char *const name##_words[] = {__VA_ARGS__}; \
    const ModelType name##_type = {FORM_WORD, sizeof(name), .words = name##_words, .word_count = COUNT_OF(name##_words)};
#define VECTOR(name, type) const ModelType name##_type = {FORM_VECTOR, sizeof(name), .item = &type##_type};
#define VECTOR_AS(name, type, vector) VECTOR(name, type)
#define SLICE(name, type) const ModelType name##_type = {FORM_SLICE, sizeof(name), .item = &type##_type};
/* The function is only a scope, in which the fields can call their record Self. */
#define RECORD(name, public_name) static const ModelField *name##_fields(void); \
    const ModelType name##_type = {FORM_RECORD, sizeof(name), #public_name, name##_fields}; \
    static const ModelField *name##_fields(void) { typedef name Self; static const ModelField fields[] = {
#define FIELD(type, name, presence) {#name, &type##_type, offsetof(Self, name), presence},
#define POINTER(type, name, presence) {#name, &type##_type, offsetof(Self, name), presence, true},
#define PRIVATE(declaration)
#define END(name) {0}}; return fields; }
#include "model/fields.def"
/* clang-format on */

void report_free(Report *report)
{
    value_free(&Report_type, report);
    VEC_FREE(&report->later_words);
    arena_free(&report->arena);
}

void report_warn(Report *report, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *warning = arena_vprintf(&report->arena, format, arguments);
    va_end(arguments);
    if (warning)
        VEC_ADD(&report->warnings, warning);
}

const char *string_of(const Report *report, const ModelType *type, const void *value)
{
    if (type->form >= FORM_STRING)
        return *(const String *)value ?: "";
    uint64_t number = number_at(type, value);
    if (type->form == FORM_MODULE)
        return report->modules.items[number - 1].name;
    return number < type->word_count ? type->words[number]
                                     : report->later_words.items[number - type->word_count];
}

uint64_t value_hash(uint64_t seed, const ModelType *type, const void *value)
{
    /* There may be millions of frames, and their names follow from their addresses. */
    if (value && type == &Frame_type) {
        const Frame *frame = value;
        return value_hash(hash_word(seed, frame->pc + frame->line), &Variables_type,
                          frame->variables);
    }
    if (value && type == &Wait_type) {
        const Wait *wait = value;
        return hash_string(hash_word(seed, wait->mutex + wait->address + (uint64_t)wait->owner),
                           wait->name);
    }
    if (!value || type == &PythonFrameReports_type)
        return seed;
    if (type->fields) {
        FIELD_EACH (field, type)
            seed = value_hash(seed + 1, field->type, field_value(field, value));
    } else if (type->item) {
        for (size_t i = 0; i < ((const List *)value)->count; i++)
            seed = value_hash(seed, type->item, list_item(type, value, i));
    } else {
        seed = type->form >= FORM_STRING ? hash_string(seed, *(const String *)value)
                                         : hash_word(seed, number_at(type, value));
    }
    return seed;
}

bool is_listed(const ModelType *list, const void *item)
{
    if (list == &Frames_type)
        return !is_guest(item);
    return list != &ModuleReports_type || !((const ModuleReport *)item)->is_unlisted;
}

const ModuleReport *module_of(const ModuleReports *modules, const Frame *frame)
{
    static const ModuleReport none;
    return frame->module ? &modules->items[frame->module - 1] : &none;
}

bool in_same_module(const ModuleReports *modules, const Frame *a, const Frame *b)
{
    return same_text(module_of(modules, a)->name, module_of(modules, b)->name);
}

uint64_t frame_key(const Frame *frame)
{
    return hash_bytes(0, frame, offsetof(Frame, physical));
}
