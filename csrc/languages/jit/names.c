#include "languages/jit/names.h"

#include "base/cleanup.h"
#include "elf/demangle.h"
#include "log/line.h"

/* The length of `text` without a final ":12", or all of it. */
static size_t without_number(const char *text, size_t length)
{
    const char *colon = colon_and_digits(text, text + length);
    return colon ? (size_t)(colon - text) : length;
}

/* V8's "JS:*total /srv/cart.js:12:20". The sign is the tier. The line is where the function starts,
 * so it is not the frame's. */
static bool take_javascript(const char *label, SourceFrame *frame, Arena *arena)
{
    const char *name = strchr(label, ':');
    const char *tag = name ? arena_strndup(arena, label, (size_t)(name - label)) : NULL;
    if (!name || !in_word_list("JS LazyCompile Function InterpretedFunction Script Eval", tag))
        return false;
    name += 1 + strspn(name + 1, "*~^+'?");
    /* Both may have spaces: "get total /srv/my shop/cart.js:12:20". */
    const char *space = strstr(name, " /") ?: strrchr(name, ' ');
    size_t whole = space ? strlen(space + 1) : 0;
    size_t with_line = space ? without_number(space + 1, whole) : 0;
    size_t length = space ? without_number(space + 1, with_line) : 0;
    bool has_place = length < whole;
    if (has_place && length)
        frame->file = arena_strndup(arena, space + 1, length);
    if (has_place && space == name) /* only its line tells it from the file's others */
        frame->function =
            arena_printf(arena, "{anonymous#%lu}", strtoul(space + 1 + length + 1, NULL, 10));
    else
        frame->function =
            arena_strndup(arena, name, has_place ? (size_t)(space - name) : strlen(name));
    return true;
}

/* A JVM calls a lambda's class "Cart$$Lambda$14/0x0000000800c03000", by its address. */
static void append_without_addresses(Text *text, const char *label)
{
    for (const char *at; (at = strstr(label, "/0x")); label = at + 3 + strspn(at + 3, HEX_DIGITS))
        text_append(text, label, (size_t)(at - label));
    text_add(text, label);
}

const Location *location_from_label(const char *label, Arena *arena)
{
    Location *location = location_create(1, arena);
    if (!location || take_javascript(label, location->frames, arena))
        return location;
    AUTO_FREE Text name = {0};
    if (is_mangled(label))
        demangle(label, &name);
    else
        append_without_addresses(&name, label);
    location->frames[0].function = arena_strdup(arena, name.bytes);
    return location;
}
