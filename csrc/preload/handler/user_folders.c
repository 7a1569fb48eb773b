#include "preload/handler/user_folders.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "preload/handler/seccomp.h"
#include "preload/handler/system.h"

static const char *_Atomic dumps;

void user_folders_enable(const char *dump_folder)
{
    dumps = dump_folder;
}

void make_folders(Line *path, const char *folder)
{
    /* Other users must get through root's folders to their own, but cannot list them. */
    mode_t mode = geteuid() == 0 ? 0711 : 0700;
    for (size_t length = 1; folder[length - 1]; length++) {
        if (folder[length] && folder[length] != '/')
            continue;
        line_clear(path);
        line_add_bytes(path, folder, length);
        syscall(SYS_mkdirat, AT_FDCWD, path->text, mode);
    }
}

static void make_subfolder(uid_t user)
{
    Line path;
    make_folders(&path, dumps);
    int folder = system_open(dumps, O_RDONLY | O_DIRECTORY);
    if (folder < 0)
        return;
    line_clear(&path);
    line_add_number(&path, USER_FOLDER_PREFIX, user);
    /* If another user could write here, they could put something else in its place before chown. */
    struct stat status;
    if (fstat(folder, &status) == 0 && status.st_uid == 0 &&
        !(status.st_mode & (S_IWGRP | S_IWOTH)) && mkdirat(folder, path.text, 0700) == 0 &&
        fchownat(folder, path.text, user, (gid_t)-1, AT_SYMLINK_NOFOLLOW) != 0)
        unlinkat(folder, path.text, AT_REMOVEDIR);
    system_close(folder);
}

void user_folders_prepare(unsigned user)
{
    int saved_errno = errno;
    if (dumps && *dumps && user && user != (uid_t)-1 && !seccomp_is_likely() && geteuid() == 0)
        make_subfolder(user);
    errno = saved_errno;
}
