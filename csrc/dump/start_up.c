#include "dump/start_up.h"

enum { AUXV_REACH = 8192, ENTRIES_MAX = 1 << 16, STRING_MAX = 128 << 10, COMPARED_WORDS = 4 };

/* The kernel's layout, upwards: argc, argv, null, envp, null, auxv, and AT_RANDOM's bytes. */
static uint64_t find_argc(Dump *dump)
{
    uint64_t word = dump->arch->word, top = dump_auxv(dump, AT_RANDOM) / word * word, at = top;
    size_t size = COMPARED_WORDS * word;
    uint8_t bytes[COMPARED_WORDS * 8];
    if (!top || dump->auxv.size < size)
        return 0;
    while (dump_read(dump, at, bytes, size) != size || memcmp(bytes, dump->auxv.bytes, size) != 0) {
        at -= word;
        if (top - at > AUXV_REACH)
            return 0;
    }
    for (int i = 0; i < 2 * ENTRIES_MAX; i++) {
        uint64_t value = dump_word(dump, at -= word);
        if (value && value < ENTRIES_MAX)
            return at;
    }
    return 0;
}

static void read_list(Dump *dump, uint64_t at, Strings *list)
{
    size_t total = 0;
    for (uint64_t pointer; (pointer = dump_word(dump, at)) && total < (size_t)64 * STRING_MAX;
         at += dump->arch->word) {
        const char *text = dump_string(dump, pointer, STRING_MAX);
        if (!text || !VEC_PUSH(list, text))
            break;
        total += strlen(text) + 1;
    }
}

static void split_list(Reader block, Strings *list)
{
    for (const char *text; (text = read_string(&block)) && VEC_PUSH(list, text);) {
    }
}

static uint64_t environment_after(Dump *dump, uint64_t argc)
{
    return argc ? argc + (dump_word(dump, argc) + 2) * dump->arch->word : 0;
}

uint64_t find_first_environment(Dump *dump)
{
    return environment_after(dump, find_argc(dump));
}

void read_start_up(Dump *dump, Strings *arguments, Strings *environment)
{
    split_list(dump->arguments, arguments);
    split_list(dump->environment, environment);
    if (arguments->count || environment->count)
        return;
    uint64_t argc = find_argc(dump), word = dump->arch->word;
    if (!argc)
        return;
    read_list(dump, argc + word, arguments);
    read_list(dump, environment_after(dump, argc), environment);
}
