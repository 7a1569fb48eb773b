#include "find/archives.h"

#include <string.h>

#include "archive/unpacked.h"

static bool keep(Archives *archives, Unpacked *unpacked)
{
    if (VEC_PUSH(&archives->all, unpacked))
        return true;
    unpacked_close(unpacked);
    return false;
}

bool archives_add(Archives *archives, const char *path, const char *cache, Progress *progress,
                  Error *error)
{
    Unpacked *unpacked = NULL;
    if (!archives_has(archives, path) &&
        !unpacked_open(path, -1, cache, progress, &unpacked, error))
        return false;
    if (!unpacked)
        return true;
    if (!keep(archives, unpacked))
        return fail_memory(error);
    if (archives->has_own) {
        Unpacked **last = VEC_LAST(&archives->all);
        *last = last[-1];
        last[-1] = unpacked;
    }
    return true;
}

bool archives_set_own(Archives *archives, Unpacked *own)
{
    Unpacked *before = archives->has_own ? *VEC_LAST(&archives->all) : NULL;
    if (own && before ? own->key == before->key && same_text(own->name, before->name)
                      : own == before) {
        unpacked_close(own);
        return false;
    }
    archives->all.count -= archives->has_own;
    unpacked_close(before);
    archives->has_own = own && keep(archives, own);
    return true;
}

void archives_free(Archives *archives)
{
    VEC_EACH (each, &archives->all)
        unpacked_close(*each);
    VEC_FREE(&archives->all);
}

bool archives_has(const Archives *archives, const char *path)
{
    VEC_EACH (each, &archives->all) {
        if (same_text((*each)->name, path))
            return true;
    }
    return false;
}

const char *archives_locate(const Archives *archives, const char *path)
{
    const char *otherwise = path;
    VEC_EACH (each, &archives->all) {
        size_t length = strlen((*each)->name);
        if (strncmp(path, (*each)->name, length) != 0 || (path[length] && path[length] != '/'))
            continue;
        const Blob *blob = unpacked_find(*each, path);
        if (blob)
            return blob->path;
        otherwise = NULL;
    }
    return otherwise;
}
