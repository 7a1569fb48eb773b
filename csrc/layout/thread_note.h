/* What /proc says of a thread and a kernel's core does not. The crash handler and `gdbext slim`
 * write it as notes; docs/sending.md has their layout. */
#pragma once

#include "layout/slim_core.h"

/* Their owner is SLIM_NOTE_OWNER. */
enum {
    THREAD_NOTE_TYPE = 0x64726874,
    MISSING_THREADS_NOTE_TYPE = 0x7373696d, /* empty: the process had more threads */
    /* Arguments and variables that a process title has overwritten. The handler gives this note
     * only to `gdbext`, through memory, so that copies of them are blanked. It is never saved. */
    OVERWRITTEN_TEXT_NOTE_TYPE = 0x73677261,
};

/* Both are padded with zeros, and empty if unknown. */
typedef struct {
    char name[16];
    char descriptor_type[16]; /* of its system call's first argument, if that is a descriptor */
} ThreadNote;

/* From a link in /proc/PID/fd: "pipe:[4711]" gives "pipe", "anon_inode:[eventfd]" gives "eventfd",
 * and a path, which is private, only "file" or "device". */
void thread_note_set_descriptor(ThreadNote *note, const char *link);
