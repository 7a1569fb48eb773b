#include "find/retention.h"

#include <malloc.h>

/* What any binary costs, mostly in pages of its headers and symbols, and in libdw's tables. */
enum { LEAST_WEIGHT = 128 << 10, ALLOWANCE = 4 << 20 };

typedef struct {
    Binary *binary;
    uint64_t identity, job, attempt;
} Kept;

typedef struct {
    const ElfFile *items[4];
    size_t count;
} Files;

static Files files_of(const Binary *binary)
{
    const ElfFile *all[] = {binary->code, binary->debug == binary->code ? NULL : binary->debug,
                            binary->shared, binary->mini};
    Files files = {0};
    for (size_t i = 0; i < COUNT_OF(all); i++) {
        if (all[i])
            files.items[files.count++] = all[i];
    }
    return files;
}

static Weight weight_of(const Binary *binary)
{
    const Symtab *symtab = &binary->symtab;
    /* The pages of a symbol table's file come to about as much as the sorted table. */
    Weight weight = {LEAST_WEIGHT + arena_size(&binary->arena) + binary->cache.size +
                     2 * (VEC_BYTES(&symtab->functions) + VEC_BYTES(&symtab->aliases)) +
                     binary->answers.capacity * sizeof(MapSlot) +
                     (binary->dwarf ? dwarf_index_size(binary->dwarf) : 0)};
    Files files = files_of(binary);
    VEC_EACH (each, &files) {
        const ElfFile *file = *each;
        VEC_EACH (buffer, &file->buffers)
            weight.allocated += malloc_usable_size(*buffer);
        VEC_EACH (section, &file->sparse)
            weight.allocated += (*section)->filled_size;
        if (binary->dwarf && (file == binary->debug || file == binary->shared))
            weight.mapped += file->bytes.size;
    }
    return weight;
}

static void add_weight(Weight *total, Weight more)
{
    total->allocated += more.allocated;
    total->mapped += more.mapped;
}

static void verify(const Retention *retention, const Kept *kept)
{
    Files files = kept->attempt == retention->attempt ? files_of(kept->binary) : (Files){0};
    VEC_EACH (each, &files) {
        const ElfFile *file = *each;
        FileStamp now = file->path ? stamp_at(file->path) : file->stamp;
        /* A file that was removed, or replaced by a rename, is still whole in its mapping. */
        if (now.inode == file->stamp.inode &&
            (now.size != file->stamp.size || now.modified_ns != file->stamp.modified_ns))
            attempt_fail(ERROR_CHANGED, "%.300s changed while it was being read; try again",
                         file->path);
    }
}

static void drop(Retention *retention, Kept *kept)
{
    map_remove(&retention->by_identity, kept->identity);
    binary_destroy(kept->binary);
    free(kept);
}

static bool has_same_files(const Binary *binary)
{
    Files files = files_of(binary);
    VEC_EACH (file, &files) {
        if ((*file)->path && !stamp_equal(stamp_at((*file)->path), (*file)->stamp))
            return false;
    }
    return true;
}

Binary *retention_find(Retention *retention, uint64_t identity)
{
    Kept *kept = map_get(&retention->by_identity, identity);
    if (kept && kept->attempt != retention->attempt && !has_same_files(kept->binary))
        drop(retention, TAKE(kept));
    if (!kept)
        return NULL;
    kept->job = retention->job;
    kept->attempt = retention->attempt;
    return kept->binary;
}

bool retention_add(Retention *retention, uint64_t identity, Binary *binary)
{
    Kept *kept = allocated(malloc(sizeof *kept));
    if (kept)
        *kept = (Kept){binary, identity, retention->job, retention->attempt};
    if (kept && map_put(&retention->by_identity, identity, kept))
        return true;
    free(kept);
    binary_destroy(binary);
    return false;
}

void retention_make_room(Retention *retention)
{
    typedef struct {
        uint64_t rank;
        Kept *kept;
    } Idle;
    AUTO_VEC VEC(Idle) idle = {0};
    Weight job = {0}, total = {0}, *largest = &retention->largest_job;
    MAP_EACH (slot, &retention->by_identity) {
        Kept *kept = slot->value;
        /* A build whose DWARF is not open takes little memory, so those are kept first. */
        uint64_t rank = (kept->binary->dwarf ? UINT64_MAX : INT64_MAX) - kept->job;
        if (kept->job == retention->job)
            add_weight(&job, weight_of(kept->binary));
        else
            VEC_ADD(&idle, (Idle){rank, kept});
    }
    *largest =
        (Weight){max_u64(largest->allocated, job.allocated), max_u64(largest->mapped, job.mapped)};
    if (!VEC_SORT(&idle))
        return;
    bool dropped_dwarf = false;
    VEC_EACH (entry, &idle) { /* those without DWARF first, then the most recent */
        Weight with = total;
        add_weight(&with, weight_of(entry->kept->binary));
        if (with.allocated <= largest->allocated + ALLOWANCE &&
            with.mapped <= largest->mapped + ALLOWANCE) {
            total = with;
        } else {
            dropped_dwarf |= entry->kept->binary->dwarf != NULL;
            verify(retention, entry->kept);
            drop(retention, entry->kept);
        }
    }
    if (dropped_dwarf) /* otherwise malloc's per-thread arenas keep the inflated sections */
        malloc_trim(0);
}

void retention_verify(const Retention *retention)
{
    MAP_EACH (slot, &retention->by_identity)
        verify(retention, slot->value);
}

static void discard_damaged_downloads(const Binary *binary, const Downloads *downloads)
{
    const ElfFile *files[] = {binary->debug, binary->shared, binary->code};
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        if (files[i] && files[i]->damage)
            download_discard(downloads, files[i]->path);
    }
    if (!binary->debug || !binary->debug->damage)
        return;
    /* The damage may have been in any of these. */
    download_discard(downloads, binary->shared ? binary->shared->path : NULL);
    for (size_t i = 1; i < binary->split_files.count; i += 2)
        download_discard(downloads, binary->split_files.items[i]);
}

void retention_drop_failed(Retention *retention, const Downloads *downloads)
{
    AUTO_VEC VEC(Kept *) failed = {0};
    MAP_EACH (slot, &retention->by_identity) {
        Kept *kept = slot->value;
        if (binary_failure(kept->binary, true).place)
            VEC_ADD(&failed, kept);
    }
    VEC_EACH (kept, &failed) {
        discard_damaged_downloads((*kept)->binary, downloads);
        drop(retention, *kept);
    }
}

void retention_drop_all(Retention *retention)
{
    MAP_EACH (slot, &retention->by_identity) {
        Kept *kept = slot->value;
        verify(retention, kept);
        binary_destroy(kept->binary);
        free(kept);
    }
    map_free(&retention->by_identity);
}
