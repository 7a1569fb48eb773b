#include "dump/foreign.h"

#include "base/text.h"

enum { MACH_O_CORE = 4, MACH_O_TYPE_AT = 12 };
static const uint32_t MACH_O_32 = 0xfeedface, MACH_O_64 = 0xfeedfacf;

const char *foreign_system_of_header(const uint8_t *bytes, size_t size)
{
    Reader header = reader_over(bytes, size);
    uint64_t magic = read_uint(&header, 4);
    if (magic == MACH_O_32 || magic == MACH_O_64)
        return read_uint_at(&header, MACH_O_TYPE_AT, 4) == MACH_O_CORE ? "macOS" : NULL;
    if (!is_elf_core(bytes, size))
        return NULL;
    switch (bytes[EI_OSABI]) {
    case ELFOSABI_FREEBSD:
        return "FreeBSD";
    case ELFOSABI_NETBSD:
        return "NetBSD";
    case ELFOSABI_OPENBSD:
        return "OpenBSD";
    case ELFOSABI_SOLARIS:
        return "Solaris";
    default:
        return NULL;
    }
}

const char *foreign_system_of_note(const ElfNote *note)
{
    static const char *const systems[] = {"FreeBSD", "NetBSD", "OpenBSD"};
    for (size_t i = 0; note->owner && i < sizeof systems / sizeof *systems; i++) {
        if (starts_with(note->owner, systems[i])) /* as in "NetBSD-CORE@1" */
            return systems[i];
    }
    return NULL;
}

bool fail_foreign(const char *system, Error *error)
{
    return FAIL(error, ERROR_DAMAGED,
                "is a core from %s, and gdbext reads only Linux's; open it with %s on that system",
                system, same_text(system, "macOS") ? "lldb" : "a debugger");
}
