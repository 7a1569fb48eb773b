#include "dump/dynamic.h"

enum { DYNAMIC_MAX = 4096 };

uint64_t dynamic_value(Dump *dump, const Module *module, uint64_t tag)
{
    uint64_t word = dump->arch->word;
    for (uint64_t at = module->dynamic, found;
         at && at - module->dynamic < DYNAMIC_MAX && (found = dump_word(dump, at));
         at += 2 * word) {
        uint64_t value = dump_word(dump, at + word);
        if (found == tag)
            return value;
    }
    return 0;
}

uint64_t dynamic_address(Dump *dump, const Module *module, uint64_t tag)
{
    /* glibc relocates these entries, and musl does not. */
    uint64_t value = dynamic_value(dump, module, tag);
    return value && value < module->start ? module->start + value : value;
}
