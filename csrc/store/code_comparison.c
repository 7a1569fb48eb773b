#include "store/code_comparison.h"

#include <errno.h>
#include <string.h>

#include "elf/elf_file.h"

static ElfFile *open_to_compare(const char *path, Error *error)
{
    ElfFile *file = elf_file_open(path);
    if (!file)
        (void)FAIL(error, ERROR_SYSTEM, "cannot read %s: %s; run again", path, strerror(errno));
    return file;
}

bool code_compare(const char *one, const char *other, bool *is_same, Error *error)
{
    static const char *const sections[] = {".text", ".eh_frame", ".eh_frame_hdr", ".ARM.exidx",
                                           ".gopclntab"};
    CLEANUP(close_elf_file_at) ElfFile *first = open_to_compare(one, error);
    CLEANUP(close_elf_file_at) ElfFile *second = first ? open_to_compare(other, error) : NULL;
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
