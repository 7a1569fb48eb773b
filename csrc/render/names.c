#include "render/names.h"

#include <string.h>

void append_shared_folder(Text *text, const Strings *files)
{
    const char *first = NULL;
    size_t length = 0;
    VEC_EACH (file, files) {
        if (**file != '/')
            continue;
        if (!first)
            length = strlen(first = *file);
        size_t shared = 0;
        for (size_t i = 0; i < length && (*file)[i] == first[i]; i++)
            shared = first[i] == '/' ? i + 1 : shared;
        length = shared;
    }
    const char *last = length > 1 ? (const char *)memrchr(first, '/', length - 1) + 1 : NULL;
    if (last && last < first + length &&
        (starts_with(last, "src/") || starts_with(last, "source/") || starts_with(last, "lib/")))
        length = (size_t)(last - first);
    if (length > 1)
        text_append(text, first, length);
}

/* systemd's specification allows only one flat object here, and no \u escapes. So a key's quotes
 * cannot occur inside a value, where they would have backslashes. */
static void append_package_value(Text *text, const char *json, const char *quoted_key)
{
    static const char space[] = " \t\r\n";
    const char *at = json;
    do {
        if (!(at = strstr(at, quoted_key)))
            return;
        at += strlen(quoted_key);
        at += strspn(at, space);
    } while (*at != ':');
    at += 1 + strspn(at + 1, space);
    bool is_string = *at == '"';
    text_add(text, text->size ? " " : "");
    for (at += is_string; *at && !strchr(is_string ? "\"" : ",} \t\r\n", *at); at++) {
        at += *at == '\\' && at[1] && strchr("\"\\/", at[1]);
        text_append(text, at, 1);
    }
}

void append_package_label(Text *text, const char *json)
{
    AUTO_FREE Text label = {0};
    append_package_value(&label, json ?: "", "\"name\"");
    append_package_value(&label, json ?: "", "\"version\"");
    text_add(text, text_string(&label));
}
