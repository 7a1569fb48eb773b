#include "store/code_comparison.h"

#include <string.h>

#include "elf/elf_file.h"

bool code_compare(const char *one, const char *other, bool *is_same, Error *error)
{
    static const char *const sections[] = {".text", ".eh_frame", ".eh_frame_hdr", ".ARM.exidx",
                                           ".gopclntab"};
    CLEANUP(close_elf_file_at) ElfFile *first = elf_file_reopen(one, error);
    CLEANUP(close_elf_file_at) ElfFile *second = first ? elf_file_reopen(other, error) : NULL;
    if (!second)
        return false;
    Attempt attempt;
    attempt_begin(&attempt);
    *is_same = true;
    for (size_t i = 0; *is_same && i < COUNT_OF(sections); i++) {
        Reader a = elf_file_content(first, sections[i]), b = elf_file_content(second, sections[i]);
        /* Some releases are shipped without their unwind tables. */
        *is_same = !a.size || !b.size || (a.size == b.size && !memcmp(a.bytes, b.bytes, a.size));
    }
    return attempt_end(&attempt, error);
}
