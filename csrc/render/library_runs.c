#include "render/library_runs.h"

#include "elf/plain_name.h"

enum { NAMES_SHOWN = 2 };

static bool has_library_name(const char *name)
{
    name += *name == '<'; /* Rust's <alloc::boxed::Box<F> as FnOnce<A>>::call_once */
    return starts_with(name, "std::") || starts_with(name, "core::") ||
           starts_with(name, "alloc::");
}

bool in_standard_library(const Frame *frame)
{
    const char *file = frame->file ?: "";
    return frame->role == ROLE_MACHINERY && !is_guest(frame) &&
           (has_library_name(frame->function ?: "") || strstr(file, "/c++/") ||
            starts_with(file, "/rustc/"));
}

void append_library_names(Text *text, const Row *rows, size_t count)
{
    AUTO_FREE Text names = {0};
    /* From the outside in, since the outermost is the one that the program called. */
    for (size_t shown = 0; count-- && shown < NAMES_SHOWN;) {
        AUTO_FREE Text name = {0};
        plain_name(rows[count].frame->function ?: "", &name);
        const char *start = text_string(&name), *second = strstr(start, "::");
        /* std::vector::at counts as std::vector, and std::__invoke not at all. */
        if (!has_library_name(start) || second[2] == '_')
            continue;
        text_truncate(&name, (size_t)(second + 2 - start) + strcspn(second + 2, ": "));
        if (!in_word_list(text_string(&names), name.bytes))
            text_printf(&names, "%s%s", shown++ ? " and " : "", name.bytes);
    }
    text_add(text, names.bytes ?: "the standard library");
}
