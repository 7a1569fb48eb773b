/* Waits until threads have blocked, however slowly they are scheduled. It allocates nothing, so the
 * heap of the crash that follows stays as it was. For C and C++. */
#pragma once

#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* `tasks` is a folder such as /proc/self/task. */
__attribute__((noinline)) static int count_awake(const char *tasks)
{
    enum { LENGTH_AT = 16, NAME_AT = 19 }; /* in struct linux_dirent64 */
    char entries[1024] __attribute__((aligned(8)));
    int awake = 0, folder = open(tasks, O_RDONLY);
    if (folder < 0)
        _exit(99);
    for (long size; (size = syscall(SYS_getdents64, folder, entries, sizeof entries)) > 0;) {
        uint16_t length;
        for (char *entry = entries; entry < entries + size; entry += length) {
            char path[32], status[64] = "";
            memcpy(&length, entry + LENGTH_AT, sizeof length);
            snprintf(path, sizeof path, "%.20s/stat", entry + NAME_AT);
            int file = *path == '.' ? -1 : openat(folder, path, O_RDONLY);
            if (file < 0)
                continue;
            awake += read(file, status, sizeof status - 1) > 0 && !strstr(status, ") S ");
            close(file);
        }
    }
    close(folder);
    return awake;
}

/* One count is not enough: a thread may wake one that was already counted, and then go to sleep. */
__attribute__((noinline)) static void settle_tasks(const char *tasks, int most_awake)
{
    for (int calm = 0; calm < 5; usleep(4000))
        calm = count_awake(tasks) <= most_awake ? calm + 1 : 0;
}

/* Returns once every other thread is asleep. Only one thread may call it at a time. */
static inline void settle(void)
{
    settle_tasks("/proc/self/task", 1);
}
