#include "log/wrapping.h"

#include <stdlib.h>

static void append_escaped(Text *text, Escaping escaping, unsigned char byte)
{
    if (escaping == IN_JSON_BYTES)
        text_printf(text, ",%u", byte);
    else if (escaping == IN_SYSLOG && byte < ' ')
        text_printf(text, "#%03o", byte);
    else if (escaping == IN_JSON_STRING && (byte == '"' || byte == '\\' || byte == '\n'))
        text_printf(text, "\\%c", byte == '\n' ? 'n' : byte);
    else if (escaping == IN_JSON_STRING && byte < ' ')
        text_printf(text, "\\u%04x", byte);
    else
        text_append(text, &byte, 1);
}

void wrap_text(Text *text, Wrapping wrapping)
{
    for (size_t layer = wrapping.depth; layer-- > 0;) {
        Text escaped = {.failed = text->failed};
        for (size_t i = 0; i < text->size; i++)
            append_escaped(&escaped, wrapping.layers[layer], (unsigned char)text->bytes[i]);
        free(text->bytes);
        *text = escaped;
    }
}
