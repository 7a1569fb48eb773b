#include "find/places.h"

#include <stdio.h>

#include "elf/outline.h"

bool offer_path(PathTaker *take, void *context, const char *format, ...)
{
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(path, sizeof path, format, arguments);
    va_end(arguments);
    return length > 0 && (size_t)length < sizeof path && take(context, path);
}

static bool offer_tree(const char *root, const char *tree, const char *hex, PathTaker *take,
                       void *context)
{
    return offer_path(take, context, "%s%s/%.2s/%s.debug", root, tree, hex, hex + 2) ||
           offer_path(take, context, "%s%s/%.2s/%s", root, tree, hex, hex + 2);
}

static bool offer_store(const char *root, const char *tree, const char *hex, PathTaker *take,
                        void *context)
{
    return offer_path(take, context, "%s%s/%s/debuginfo", root, tree, hex) ||
           offer_path(take, context, "%s%s/%s/executable", root, tree, hex);
}

bool offer_paths_by_id(Session *session, const BuildId *id, PathTaker *take, void *context)
{
    const SymbolOptions *options = &session->options;
    char hex[BUILD_ID_HEX_SIZE];
    if (!id->size || session_withholds(session, id))
        return false;
    build_id_hex(id, hex);
    VEC_EACH (folder, &options->folders) {
        if (offer_store(*folder, "/buildid", hex, take, context) ||
            offer_tree(*folder, "/.build-id", hex, take, context) ||
            offer_tree(*folder, "", hex, take, context))
            return true;
    }
    return (options->sysroot &&
            offer_tree(options->sysroot, "/usr/lib/debug/.build-id", hex, take, context)) ||
           offer_tree(options->system_debug, "/.build-id", hex, take, context) ||
           offer_store(options->downloads.cache, "", hex, take, context);
}

bool offer_outlines(Session *session, const BuildId *id, PathTaker *take, void *context)
{
    const DownloadOptions *options = &session->options.downloads;
    char path[PATH_MAX];
    for (PartKind kind = PART_NAMES; kind <= PART_CODE && !options->wants_whole_files; kind++) {
        if (id->size && outline_path(options->cache, id, kind, path) && take(context, path))
            return true;
    }
    return false;
}

bool offer_indexed_paths(Session *session, uint64_t key, PathTaker *take, void *context)
{
    size_t count;
    const IndexEntry *entries = session_find_indexed(session, key, &count);
    for (size_t i = 0; i < count; i++) {
        if (take(context, entries[i].path))
            return true;
    }
    return false;
}
