#include "log/markup_lines.h"

#include "base/text.h"

enum { LAYOUT_MAX = 16 << 10 };

static bool take_number(const char **at, uint64_t *value)
{
    bool found = starts_with(*at, "0x") ? take_hex(at, value) : take_decimal(at, value);
    take_word(at, ":");
    return found;
}

static bool read_module(MarkupLayout *layout, const char *at)
{
    MarkupModule module;
    const char *type = take_number(&at, &module.id) ? strstr(at, ":elf:") : NULL;
    if (!type || layout->modules.count == LAYOUT_MAX)
        return true;
    module.name = arena_strndup(&layout->arena, at, (size_t)(type - at));
    take_word(&type, ":elf:");
    module.build_id = take_build_id(&type, &layout->arena);
    return module.name && VEC_PUSH(&layout->modules, module);
}

static bool read_mapping(MarkupLayout *layout, const char *at)
{
    MarkupMapping mapping;
    uint64_t size;
    if (!take_number(&at, &mapping.start) || !take_number(&at, &size) || !take_word(&at, "load:") ||
        !take_number(&at, &mapping.module_id) || !(at = after(at, ":")) ||
        !take_number(&at, &mapping.linked_at) || layout->mappings.count == LAYOUT_MAX)
        return true;
    mapping.end = mapping.start + size;
    return VEC_PUSH(&layout->mappings, mapping);
}

/* A later declaration outranks an earlier one. */
static void find_module(const MarkupLayout *layout, LogTrace *trace, LogFrame *frame)
{
    uint64_t address = log_frame_address(frame);
    const MarkupMapping *mapping = NULL;
    const MarkupModule *module = NULL;
    VEC_EACH (candidate, &layout->mappings) {
        if (candidate->start <= address && address < candidate->end)
            mapping = candidate;
    }
    VEC_EACH (candidate, &layout->modules) {
        if (mapping && candidate->id == mapping->module_id)
            module = candidate;
    }
    if (!module || !(frame->module = arena_strdup(&trace->arena, module->name)))
        return;
    if (module->build_id)
        frame->build_id = arena_copy(&trace->arena, module->build_id, sizeof(BuildId));
    frame->offset = frame->address - mapping->start + mapping->linked_at;
    frame->base = FROM_LINK_ZERO;
}

/* `at` follows "bt:" or, if the address is not on a stack, "pc:". */
static void read_frame(Scanner *scanner, const char *body, const char *at, bool on_stack)
{
    uint64_t number = 0, address, writer = line_writer(&scanner->line, body);
    if ((on_stack && !take_number(&at, &number)) || !take_number(&at, &address))
        return;
    LogTrace *trace = on_stack && !number ? begin_trace(scanner, LOG_MARKUP, writer, body)
                                          : continue_trace(scanner, LOG_MARKUP, writer, body);
    LogFrame *frame = add_frame(scanner, trace, body);
    if (!frame)
        return;
    bool exact = starts_with(at, "pc") || (!on_stack && !starts_with(at, "ra"));
    frame->address = address;
    frame->kind = exact ? ADDRESS_EXACT : ADDRESS_RETURN;
    frame->aside = !on_stack;
    find_module(&scanner->markup, trace, frame);
}

bool read_markup_line(Scanner *scanner)
{
    const char *body = strstr(scanner->line.text, "{{{");
    for (const char *at = body; at && (at = after(at, "{{{")) && strstr(at, "}}}");) {
        if (take_word(&at, "reset"))
            markup_layout_free(&scanner->markup);
        else if (take_word(&at, "module:"))
            scanner->failed |= !read_module(&scanner->markup, at);
        else if (take_word(&at, "mmap:"))
            scanner->failed |= !read_mapping(&scanner->markup, at);
        else if (take_word(&at, "bt:"))
            read_frame(scanner, body, at, true);
        else if (take_word(&at, "pc:"))
            read_frame(scanner, body, at, false);
    }
    return body != NULL;
}
