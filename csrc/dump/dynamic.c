#include "dump/dynamic.h"

enum { DYNAMIC_MAX = 4096 };

static uint64_t find_tag(Dump *dump, uint64_t section, uint64_t tag,
                         uint64_t (*read)(Dump *, uint64_t))
{
    uint64_t word = dump->arch->word;
    for (uint64_t at = section, found; at && at - section < DYNAMIC_MAX && (found = read(dump, at));
         at += 2 * word) {
        uint64_t value = read(dump, at + word);
        if (found == tag)
            return value;
    }
    return 0;
}

uint64_t dynamic_value(Dump *dump, const Module *module, uint64_t tag)
{
    return find_tag(dump, module->dynamic, tag, dump_word);
}

uint64_t peek_dynamic_value(Dump *dump, uint64_t section, uint64_t tag)
{
    return find_tag(dump, section, tag, dump_peek_word);
}

uint64_t dynamic_address(Dump *dump, const Module *module, uint64_t tag)
{
    /* glibc relocates these entries, and musl does not. */
    uint64_t value = dynamic_value(dump, module, tag);
    return value && value < module->start ? module->start + value : value;
}
