#include "layout/thread_note.h"

#include <string.h>

void thread_note_set_descriptor(ThreadNote *note, const char *link)
{
    static const char anonymous[] = "anon_inode:";
    if (*link == '/')
        link = strncmp(link, "/dev/", 5) == 0 && strncmp(link, "/dev/shm/", 9) != 0 ? "device"
                                                                                    : "file";
    else if (strncmp(link, anonymous, sizeof anonymous - 1) == 0)
        link += sizeof anonymous - 1;
    link += *link == '[';
    memset(note->descriptor_type, 0, sizeof note->descriptor_type);
    for (size_t i = 0; i + 1 < sizeof note->descriptor_type && link[i] >= 'a' && link[i] <= 'z';
         i++)
        note->descriptor_type[i] = link[i];
}
