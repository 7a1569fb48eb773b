#include "cli/listing.h"

#include <sys/stat.h>

#include "archive/unpacked.h"
#include "cli/output.h"
#include "render/terminal.h"

enum { FIRST_PATH = 2 };

void append_listed_file(Text *text, const char *name, const char *build_id, Content content,
                        bool has_dwarf, bool has_symtab)
{
    static const char *const kinds[] = {
        [CONTENT_OBJECT] = "object",         [CONTENT_DEBUG] = "debug-file",
        [CONTENT_SPLIT] = "split-dwarf",     [CONTENT_DAMAGED] = "damaged",
        [CONTENT_UNREADABLE] = "unreadable", [CONTENT_PACKAGE] = "package",
        [CONTENT_ARCHIVE] = "archive"};
    const char *form = has_dwarf ? "dwarf" : has_symtab ? "symtab" : "stripped";
    const char *kind = content < COUNT_OF(kinds) ? kinds[content] : NULL;
    text_printf(text, "%-40s %-11s ", build_id ?: "-", kind ?: form);
    append_printable(text, name, strlen(name));
    text_add(text, "\n");
}

bool is_plain_listing(char *const *words)
{
    if (!same_text(words[0], "symbols") || !same_text(words[1], "list"))
        return false;
    for (char *const *path = words + FIRST_PATH; *path; path++) {
        struct stat status;
        if (**path == '-' || stat(*path, &status) != 0 || !S_ISDIR(status.st_mode) ||
            is_oci_layout(*path))
            return false;
    }
    return words[FIRST_PATH];
}

static int by_path(const void *a, const void *b)
{
    return strcmp(((const InventoryEntry *)a)->path, ((const InventoryEntry *)b)->path);
}

static bool list(char *const *paths, Progress *progress, Text *text, Error *error)
{
    CLEANUP(inventory_free) Inventory inventory = {0};
    for (; *paths; paths++) {
        if (!inventory_take(*paths, &inventory, progress, error))
            return false;
    }
    if (inventory.count)
        qsort(inventory.items, inventory.count, sizeof *inventory.items, by_path);
    VEC_EACH (file, &inventory) {
        char hex[BUILD_ID_HEX_SIZE];
        if (file == inventory.items || by_path(file, file - 1) != 0)
            append_listed_file(text, file->path,
                               file->id.size ? build_id_hex(&file->id, hex) : NULL, file->content,
                               file->has_dwarf, file->has_symtab);
    }
    return true;
}

bool run_plain_listing(char *const *words, Progress *progress, Error *error)
{
    AUTO_FREE Text text = {0};
    Attempt attempt;
    attempt_begin(&attempt);
    bool done = list(words + FIRST_PATH, progress, &text, error);
    done &= attempt_end(&attempt, error);
    return done && write_output(NULL, &text, error);
}
