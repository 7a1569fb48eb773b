#include "symbols/references.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "io/files.h"

typedef struct {
    int fd;
    Dwarf *dwarf;
} OpenDwarf;

static void close_dwarf(OpenDwarf *file)
{
    dwarf_end(file->dwarf);
    close_descriptor_at(&file->fd);
}

static OpenDwarf open_dwarf(const char *path)
{
    struct stat status;
    int fd = path ? open_regular(AT_FDCWD, path, &status) : -1;
    return (OpenDwarf){fd, fd < 0 ? NULL : dwarf_begin(fd, DWARF_C_READ)};
}

static const char *string_of(Dwarf_Die *die, unsigned name, Arena *arena)
{
    Dwarf_Attribute attribute;
    return arena_strdup(arena, dwarf_formstring(dwarf_attr(die, name, &attribute)));
}

static bool add_sources(Dwarf_Die *root, References *references)
{
    Dwarf_Files *files;
    size_t count;
    if (dwarf_getsrcfiles(root, &files, &count) != 0)
        return true;
    for (size_t i = 0; i < count; i++) {
        const char *name = dwarf_filesrc(files, i, NULL, NULL);
        /* Before DWARF 5 files count from 1, and libdw fills the gap with this. */
        if (!name || strcmp(name, "???") == 0)
            continue;
        name = arena_strdup(&references->arena, name);
        if (!name || !VEC_PUSH(&references->sources, name))
            return false;
    }
    return true;
}

static bool add_unit(Dwarf_CU *handle, Dwarf_Die *root, bool with_sources, References *references)
{
    Arena *arena = &references->arena;
    UnitReferences unit = {.first_source = references->sources.count};
    uint8_t type;
    uint64_t id;
    if (dwarf_cu_info(handle, NULL, &type, NULL, NULL, &id, NULL, NULL) != 0 ||
        (type != DW_UT_compile && type != DW_UT_skeleton))
        return true;
    unit.name = string_of(root, DW_AT_name, arena);
    unit.folder = string_of(root, DW_AT_comp_dir, arena);
    if (type == DW_UT_skeleton) {
        unit.dwo_id = id;
        unit.dwo_name = string_of(
            root, dwarf_hasattr(root, DW_AT_dwo_name) ? DW_AT_dwo_name : DW_AT_GNU_dwo_name, arena);
    }
    if (with_sources && !add_sources(root, references))
        return false;
    unit.source_count = references->sources.count - unit.first_source;
    return VEC_PUSH(&references->units, unit);
}

bool references_read(const char *path, const char *dwz_path, bool with_sources,
                     References *references, Error *error)
{
    CLEANUP(close_dwarf) OpenDwarf shared = open_dwarf(dwz_path);
    CLEANUP(close_dwarf) OpenDwarf file = open_dwarf(path);
    if (file.fd < 0)
        return FAIL(error, ERROR_SYSTEM, "cannot be read: %s", strerror(errno));
    if (file.dwarf && shared.dwarf)
        dwarf_setalt(file.dwarf, shared.dwarf);
    int status = -1;
    Dwarf_Die root;
    for (Dwarf_CU *unit = NULL;
         file.dwarf &&
         !(status = dwarf_get_units(file.dwarf, unit, &unit, NULL, NULL, &root, NULL));) {
        if (!add_unit(unit, &root, with_sources, references))
            return fail_memory(error);
    }
    return status > 0 || FAIL(error, ERROR_DAMAGED, "its DWARF cannot be read (%s); build it again",
                              dwarf_errmsg(-1));
}

void references_free(References *references)
{
    arena_free(&references->arena);
    VEC_FREE(&references->units);
    VEC_FREE(&references->sources);
}
