#include "symbolize/candidates.h"

#include <fcntl.h>

#include "arch/processors.h"
#include "io/files.h"

enum { LINKED_MAX = 512 };

Binary *binary_at_path(Session *session, const char *path)
{
    struct stat status;
    AUTO_CLOSE int fd =
        open_regular(AT_FDCWD, archives_locate(&session->archives, path) ?: "", &status);
    Module module = {.name = base_name(path), .path = path};
    return fd >= 0 && build_id_read(fd, &module.build_id) ? session_binary(session, &module, NULL)
                                                          : NULL;
}

bool is_library_name(const char *name)
{
    return ends_with(name, ".so") || strstr(base_name(name), ".so.") || strstr(name, "vdso");
}

bool is_system_library(const char *path)
{
    return is_library_name(path) &&
           (starts_with(path, "/lib") || starts_with(path, "/usr/lib") || strstr(path, "vdso"));
}

static bool is_file(const Session *session, const char *path)
{
    struct stat status;
    path = path ? archives_locate(&session->archives, path) : NULL;
    return path && stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

static bool add_file(const Session *session, Strings *paths, const char *path)
{
    return is_file(session, path) && VEC_PUSH(paths, path);
}

void list_named_files(const Session *session, Strings *paths)
{
    VEC_EACH (path, &session->options.folders)
        add_file(session, paths, *path);
}

bool list_folder_files(Session *session, Strings *paths)
{
    size_t count, before = paths->count;
    session_find_indexed(session, 0, &count);
    VEC_EACH (entry, &session->index.entries) {
        bool is_object = ends_with(entry->path, ".o") || ends_with(entry->path, ".dwo");
        const char *root = session->options.sysroot;
        bool is_system =
            root && archives_has(&session->archives, root) && starts_with(entry->path, root);
        if (!is_object && !is_system && entry->key == index_key_of_name(base_name(entry->path)))
            VEC_ADD(paths, entry->path);
    }
    bool within_limit = paths->count - before <= LISTED_FILES_MAX;
    paths->count = within_limit ? paths->count : before;
    return within_limit;
}

/* There may be one for each architecture. */
static void add_system_libraries(const Session *session, const char *name, Arena *arena,
                                 Strings *paths)
{
    const SymbolOptions *options = &session->options;
    static const char *const parents[] = {"usr/lib", "lib"};
    static const char *const folders[] = {"usr/lib64", "usr/lib", "lib"};
    if (!options->sysroot && !options->use_recorded_paths)
        return;
    const char *root = options->sysroot ?: "";
    for (size_t i = 0; i < COUNT_OF(parents); i++) {
        for (const Arch *const *arch = ARCHES; *arch; arch++)
            add_file(
                session, paths,
                arena_printf(arena, "%s/%s/%s/%s", root, parents[i], (*arch)->multiarch, name));
    }
    for (size_t i = 0; i < COUNT_OF(folders); i++)
        add_file(session, paths, arena_printf(arena, "%s/%s/%s", root, folders[i], name));
}

void list_namesakes(Session *session, const char *module, const char *folder, Arena *arena,
                    Strings *paths)
{
    const SymbolOptions *options = &session->options;
    size_t count;
    const IndexEntry *entries =
        session_find_indexed(session, index_key_of_name(base_name(module)), &count);
    for (size_t i = 0; i < count; i++)
        add_file(session, paths, entries[i].path);
    if (options->sysroot && *module == '/')
        add_file(session, paths, arena_printf(arena, "%s%s", options->sysroot, module));
    if (options->use_recorded_paths)
        add_file(session, paths, module);
    if (options->use_recorded_paths && folder && *module != '/')
        add_file(session, paths, arena_printf(arena, "%s/%s", folder, module));
    if (!strchr(module, '/'))
        add_system_libraries(session, module, arena, paths);
}

static bool add_from_run_path(const Binary *binary, const char *run_path, const char *name,
                              Arena *arena, Strings *paths)
{
    const Session *session = binary->session;
    const ElfFile *file = binary->code;
    const char *own = *file->origin == '/' ? file->origin : file->path; /* as in its archive */
    int origin = folder_length(own);
    char *rest = arena_printf(arena, "%s:$ORIGIN", run_path);
    for (char *folder; rest && (folder = strsep(&rest, ":"));) {
        bool is_relative = starts_with(folder, "$ORIGIN");
        const char *path = is_relative ? arena_printf(arena, "%.*s.%s/%s", origin, own,
                                                      folder + strlen("$ORIGIN"), name)
                                       : arena_printf(arena, "%s/%s", folder, name);
        if (*folder && add_file(session, paths, path))
            return true;
    }
    return false;
}

void list_linked_libraries(const Binary *binary, Arena *arena, Strings *paths)
{
    const ElfFile *file = binary->code;
    if (!file || !file->path)
        return;
    Elf_Data *entries = elf_section_data(elf_file_section(file, ".dynamic"));
    AUTO_VEC Strings names = {0};
    const char *run_path = "";
    GElf_Dyn entry;
    for (int i = 0; i < LINKED_MAX && gelf_getdyn(entries, i, &entry); i++) {
        const char *text = read_string_at(elf_file_content(file, ".dynstr"), entry.d_un.d_val);
        if (text && entry.d_tag == DT_NEEDED)
            VEC_ADD(&names, text);
        else if (text && (entry.d_tag == DT_RUNPATH || entry.d_tag == DT_RPATH))
            run_path = text;
    }
    VEC_EACH (name, &names) {
        if (!add_from_run_path(binary, run_path, *name, arena, paths))
            add_system_libraries(binary->session, *name, arena, paths);
    }
}
