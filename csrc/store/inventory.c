#include "store/inventory.h"

#include <dirent.h>
#include <elfutils/libdwelf.h>
#include <errno.h>
#include <fcntl.h>
#include <gelf.h>
#include <limits.h>

#include "archive/reader.h"
#include "base/parallel.h"
#include "base/text.h"
#include "elf/elf_file.h"
#include "io/files.h"

enum {
    BATCH = 4096,       /* files inspected between two chances to cancel */
    TRAILING_SLACK = 8, /* some tools pad a file to a whole word */
};

typedef VEC(char *) Paths;

/* Facts from the section headers that are needed only to classify the file. */
typedef struct {
    uint64_t end; /* of the last byte that a header accounts for */
    bool has_code, has_split_units;
} Survey;

static uint64_t end_of(uint64_t offset, uint64_t size)
{
    return size > UINT64_MAX - offset ? UINT64_MAX : offset + size;
}

static char *copy_text(const char *text)
{
    return text ? allocated(strdup(text)) : NULL;
}

/* The sections that link to another file hold a path and little else. */
static void read_link(int fd, const char *name, const GElf_Shdr *section, InventoryEntry *entry)
{
    uint8_t bytes[PATH_MAX + 2 * BUILD_ID_MAX];
    Reader link = reader_over(
        bytes, read_at(fd, section->sh_offset, bytes, min_u64(section->sh_size, sizeof bytes)));
    if (same_text(name, ".gnu_debuglink")) {
        entry->debuglink = entry->debuglink ?: copy_text(read_string(&link));
    } else if (!entry->dwz_path) {
        SharedLink shared = shared_link_in(name, link);
        entry->dwz_path = copy_text(shared.path);
        if (shared.id.size)
            *(shared.path ? &entry->dwz_id : &entry->id) = shared.id;
    }
}

static void note_section(int fd, const char *name, const GElf_Shdr *section, InventoryEntry *entry,
                         Survey *survey)
{
    if (same_text(name, ".text"))
        entry->text = (Range){section->sh_addr, end_of(section->sh_addr, section->sh_size)};
    if (section->sh_type == SHT_NOBITS || !section->sh_size)
        return;
    survey->end = max_u64(survey->end, end_of(section->sh_offset, section->sh_size));
    if (section->sh_flags & SHF_ALLOC) {
        survey->has_code |= section->sh_type != SHT_NOTE;
        return;
    }
    entry->has_symtab |= section->sh_type == SHT_SYMTAB;
    if (in_word_list(".gnu_debuglink .gnu_debugaltlink .debug_sup", name))
        read_link(fd, name, section, entry);
    if (starts_with(name, ".debug_") || starts_with(name, ".zdebug_")) {
        const char *topic = strchr(name, '_') + 1;
        entry->has_debug_data = true;
        entry->has_dwarf |= same_text(topic, "info");
        entry->may_be_split |= same_text(topic, "addr");
        survey->has_split_units |= same_text(topic, "info.dwo");
    }
}

static bool survey_headers(int fd, Elf *elf, const GElf_Ehdr *header, InventoryEntry *entry,
                           Survey *survey)
{
    size_t count, names;
    if (elf_getshdrnum(elf, &count) != 0 || (header->e_shoff && !count))
        return false;
    if (!count) {
        GElf_Phdr segment;
        for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
            survey->end = max_u64(survey->end, end_of(segment.p_offset, segment.p_filesz));
            survey->has_code = true;
        }
        return survey->has_code;
    }
    if (elf_getshdrstrndx(elf, &names) != 0)
        return false;
    survey->end = end_of(header->e_shoff, (uint64_t)count * header->e_shentsize);
    for (Elf_Scn *at = NULL; (at = elf_nextscn(elf, at));) {
        GElf_Shdr section;
        const char *name =
            gelf_getshdr(at, &section) ? elf_strptr(elf, names, section.sh_name) : NULL;
        if (!name || is_blanked(elf, at, &section, name))
            return false;
        note_section(fd, name, &section, entry, survey);
    }
    return true;
}

static Content classify(int fd, Elf *elf, InventoryEntry *entry)
{
    GElf_Ehdr header;
    Survey survey = {0};
    if (!gelf_getehdr(elf, &header))
        return CONTENT_DAMAGED;
    if (header.e_type == ET_CORE)
        return CONTENT_NONE;
    if (!survey_headers(fd, elf, &header, entry, &survey) || survey.end > entry->size)
        return CONTENT_DAMAGED;
    entry->has_trailer = entry->size - survey.end >= TRAILING_SLACK;
    bool linked = header.e_type == ET_EXEC || header.e_type == ET_DYN;
    if (survey.has_code)
        return linked ? CONTENT_PROGRAM : entry->id.size ? CONTENT_MODULE : CONTENT_OBJECT;
    if (survey.has_split_units)
        return CONTENT_SPLIT;
    /* A dwz file has no units when its programs share nothing but strings. */
    entry->has_dwarf |= !linked && entry->has_debug_data;
    return linked || entry->id.size ? CONTENT_DEBUG : CONTENT_OBJECT;
}

typedef struct {
    int fd;
    InventoryEntry *entry;
} Inspection;

static void inspect_with_libelf(void *context)
{
    const Inspection *inspection = context;
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(inspection->fd, ELF_C_READ, NULL);
    inspection->entry->content = classify(inspection->fd, elf, inspection->entry);
    elf_end(elf);
}

void inventory_inspect(const char *path, InventoryEntry *entry)
{
    struct stat status;
    AUTO_CLOSE int fd = open_regular(AT_FDCWD, path, &status);
    if (fd < 0) {
        bool is_no_file = errno == EISDIR || errno == EINVAL;
        bool leads_nowhere = errno == ENOENT || errno == ENOTDIR || errno == ELOOP;
        entry->error = errno;
        entry->content = is_no_file || leads_nowhere ? CONTENT_NONE : CONTENT_UNREADABLE;
        return;
    }
    if (!build_id_read(fd, &entry->id))
        return;
    entry->device = status.st_dev;
    entry->inode = status.st_ino;
    entry->size = (uint64_t)status.st_size;
    attempt_guard(inspect_with_libelf, &(Inspection){fd, entry}, path);
}

void inventory_entry_free(InventoryEntry *entry)
{
    free(TAKE(entry->path));
    free(TAKE(entry->debuglink));
    free(TAKE(entry->dwz_path));
}

static uint64_t unpacked_size(Elf_Scn *at, const GElf_Shdr *section, const char *name)
{
    GElf_Chdr packing;
    if (section->sh_flags & SHF_COMPRESSED)
        return gelf_getchdr(at, &packing) ? packing.ch_size : 0;
    ssize_t size = starts_with(name, ".zdebug") ? dwelf_scn_gnu_compressed_size(at) : -1;
    return size < 0 ? section->sh_size : (uint64_t)size;
}

bool inventory_unloaded_sections(const char *path, Arena *arena, SectionSizes *sizes, Error *error)
{
    CLEANUP(close_elf_file_at) ElfFile *file = elf_file_reopen(path, error);
    if (!file)
        return false;
    for (Elf_Scn *at = NULL; (at = elf_nextscn(file->elf, at));) {
        GElf_Shdr section;
        const char *name = elf_section_name(file, at, &section);
        if (section.sh_type == SHT_NOBITS || (section.sh_flags & SHF_ALLOC) || !section.sh_size)
            continue;
        SectionSize size = {arena_strdup(arena, name), unpacked_size(at, &section, name)};
        if (!size.name || !VEC_PUSH(sizes, size))
            return fail_memory(error);
    }
    return true;
}

static void inspect_one(void *entries, size_t index)
{
    InventoryEntry *entry = (InventoryEntry *)entries + index;
    if (entry->content == CONTENT_NONE)
        inventory_inspect(entry->path, entry);
    if (entry->content == CONTENT_NONE && !entry->error && has_archive_ending(entry->path))
        entry->content = has_package_ending(entry->path) ? CONTENT_PACKAGE : CONTENT_ARCHIVE;
}

/* Inspects the entries from `first` on, and drops those that are not ELF. */
static void inspect_batch(Inventory *inventory, size_t first)
{
    if (first == inventory->count)
        return;
    parallel_for(inventory->count - first, inspect_one, inventory->items + first);
    size_t kept = first;
    for (size_t i = first; i < inventory->count; i++) {
        if (inventory->items[i].content == CONTENT_NONE)
            inventory_entry_free(&inventory->items[i]);
        else
            inventory->items[kept++] = inventory->items[i];
    }
    inventory->count = kept;
}

/* Takes over `path`, which is NULL if memory ran out. */
static bool add_entry(Inventory *inventory, char *path, bool is_link, int error)
{
    InventoryEntry entry = {.path = path, .is_link = is_link, .error = error};
    entry.content = error ? CONTENT_UNREADABLE : CONTENT_NONE;
    if (path && VEC_PUSH(inventory, entry))
        return true;
    free(path);
    return false;
}

static unsigned char type_of(DIR *folder, const struct dirent *child)
{
    struct stat status;
    bool ask = child->d_type == DT_UNKNOWN &&
               fstatat(dirfd(folder), child->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0;
    return ask ? IFTODT(status.st_mode) : child->d_type;
}

/* Not walk_files: publishing must report why a file is unreadable, and stripping must tell a
 * symbolic link from a file. */
static bool list_folder(const char *path, Inventory *inventory, Paths *subfolders)
{
    DIR *folder = opendir(path);
    if (!folder) {
        int problem = errno == ENOTDIR && access(path, F_OK) == 0 ? 0 : errno;
        return add_entry(inventory, allocated(strdup(path)), false, problem);
    }
    const char *separator = ends_with(path, "/") ? "" : "/";
    bool added = true;
    for (struct dirent *child; added && (errno = 0, child = readdir(folder));) {
        if (same_text(child->d_name, ".") || same_text(child->d_name, ".."))
            continue;
        unsigned char type = type_of(folder, child);
        AUTO_FREE char *name = allocated(malloc(strlen(path) + strlen(child->d_name) + 2));
        if (name)
            stpcpy(stpcpy(stpcpy(name, path), separator), child->d_name);
        if (type != DT_DIR)
            added = add_entry(inventory, TAKE(name), type == DT_LNK, 0);
        else if ((added = name && VEC_PUSH(subfolders, name)))
            name = NULL;
    }
    int problem = errno;
    closedir(folder);
    return added && (!problem || add_entry(inventory, allocated(strdup(path)), false, problem));
}

static void free_paths(Paths *paths)
{
    VEC_EACH (path, paths)
        free(*path);
    VEC_FREE(paths);
}

bool inventory_take(const char *root, Inventory *inventory, Progress *progress, Error *error)
{
    CLEANUP(free_paths) Paths folders = {0};
    size_t inspected = inventory->count;
    if (!list_folder(root, inventory, &folders))
        return fail_memory(error);
    while (folders.count) {
        AUTO_FREE char *folder = folders.items[--folders.count];
        if (!list_folder(folder, inventory, &folders))
            return fail_memory(error);
        if (inventory->count - inspected >= BATCH) {
            inspect_batch(inventory, inspected);
            inspected = inventory->count;
        }
        if (!progress_tick(progress, "looking for ELF files", 0, 0))
            return fail_cancelled(error);
    }
    inspect_batch(inventory, inspected);
    return true;
}

void inventory_free(Inventory *inventory)
{
    VEC_EACH (entry, inventory)
        inventory_entry_free(entry);
    VEC_FREE(inventory);
}
