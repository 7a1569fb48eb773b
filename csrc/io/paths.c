#include "io/paths.h"

#include <errno.h>
#include <limits.h>
#include <string.h>

#include "base/cleanup.h"

void append_normal_path(Text *text, const char *path)
{
    size_t root = text->size;
    for (size_t length; *(path += strspn(path, "/")); path += length) {
        length = strcspn(path, "/");
        if (length == 2 && starts_with(path, "..") && text->size > root)
            text_truncate(text, (size_t)(strrchr(text->bytes, '/') - text->bytes));
        else if (length > 2 || strspn(path, ".") < length)
            text_printf(text, "/%.*s", (int)length, path);
    }
}

const char *absolute_path(const char *path, Arena *arena)
{
    char folder[PATH_MAX] = "";
    if (*path != '/' && !getcwd(folder, sizeof folder))
        return NULL;
    AUTO_FREE Text normal = {0};
    append_normal_path(&normal, arena_printf(arena, "%s/%s", folder, path) ?: "");
    return arena_strdup(arena, normal.bytes ?: "/");
}

const char *next_step(int code, const char *step_for_path)
{
    static const struct {
        const char *step;
        int codes[4];
        bool blames_path;
    } steps[] = {
        {"free some space, or write somewhere else", {ENOSPC, EDQUOT}},
        {"raise `ulimit -f`", {EFBIG}},
        {"check the permissions, or name another place", {EACCES, EPERM}, true},
        {"check the permissions, or name another place", {EROFS}},
        {"raise `ulimit -n`", {EMFILE, ENFILE}},
        {"free some memory, or raise the limits in `ulimit -a`", {ENOMEM, EAGAIN}},
        {"check the path", {ENOENT, ENOTDIR, EISDIR, ELOOP}, true},
        {"check the path", {EEXIST}},
        {"check the disk or the mount, and run again", {EIO, ESTALE}},
        {"check the command's redirections", {EBADF, EPIPE}},
    };
    for (size_t i = 0; code && i < COUNT_OF(steps); i++) {
        for (size_t j = 0; j < COUNT_OF(steps[i].codes); j++) {
            if (steps[i].codes[j] == code)
                return steps[i].blames_path && step_for_path ? step_for_path : steps[i].step;
        }
    }
    return "correct that, and run again";
}
