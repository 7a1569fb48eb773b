#include "cli/standalone.h"

#include <capstone/capstone.h>

#include "archive/library.h"

void standalone_help(const char *called_as, const Syntax *syntax, Text *help)
{
    if (!syntax) {
        text_printf(help, "usage: gdbext COMMAND [--help] ...\n\nThis static build has the "
                          "commands " STANDALONE_COMMANDS
                          ".\nFor the others, for gdb and for downloads, " FULL_INSTALLATION ".\n");
        return;
    }
    const Option *operand = &syntax->operand;
    text_printf(help, "usage: %s [options] %s\n\n%s\n  %s\n      %s\n", called_as, operand->value,
                syntax->description, operand->value, operand->help);
    OPTION_EACH (each, syntax) {
        const Option *option = *each;
        text_printf(help, "  --%s %s", option->name, option->value ?: "");
        for (size_t i = 0; i < COUNT_OF(option->choices) && option->choices[i]; i++)
            text_printf(help, "%s%s", i ? "|" : "", option->choices[i]);
        text_printf(help, "%s%s\n", option->help ? "\n      " : "", option->help ?: "");
    }
}

#ifdef GDBEXT_STANDALONE

/* The libraries that the engine loads on demand are linked in, and setup.py has the linker send the
 * calls of the loader here. */
#define FUNCTION(name) {#name, name},
#define ARCHIVE_FUNCTION(name) FUNCTION(archive_##name)
static const struct {
    const char *name;
    void *address;
} LINKED_IN[] = {FUNCTION(cs_open) FUNCTION(cs_option) FUNCTION(cs_disasm_iter) FUNCTION(cs_close)
                     LIBARCHIVE_FUNCTIONS(ARCHIVE_FUNCTION)};

void *__wrap_dlopen(const char *path, int flags)
{
    return (void *)LINKED_IN;
}

void *__wrap_dlsym(void *library, const char *name)
{
    for (size_t i = 0; i < COUNT_OF(LINKED_IN); i++) {
        if (same_text(LINKED_IN[i].name, name))
            return LINKED_IN[i].address;
    }
    return NULL;
}

int __wrap_dlclose(void *library)
{
    return 0;
}

#endif
