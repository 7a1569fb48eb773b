#include "io/spill.h"

#include <errno.h>
#include <string.h>

#include "base/backlog.h"
#include "base/cleanup.h"

enum { SLOTS = 32, WAKE_EVERY = 8 };

typedef struct {
    uint64_t offset;
    size_t size;
    uint8_t bytes[SPILL_CHUNK];
} Slot;

struct Spill {
    int fd;
    atomic_int failure; /* an errno */
    Backlog backlog;
    Slot slots[SLOTS];
};

static void write_slot(void *context, uint64_t number)
{
    Spill *spill = context;
    const Slot *slot = &spill->slots[number % SLOTS];
    if (!spill->failure && !write_sparse(spill->fd, slot->offset, slot->bytes, slot->size))
        spill->failure = errno ?: EIO;
}

Spill *spill_open(Error *error)
{
    AUTO_FREE Spill *spill = allocated(calloc(1, sizeof *spill));
    if (!spill) {
        fail_memory(error);
        return NULL;
    }
    if ((spill->fd = open_scratch(error)) < 0)
        return NULL;
    backlog_init(&spill->backlog, write_slot, spill);
    return TAKE(spill);
}

bool spill_add(Spill *spill, uint64_t offset, const uint8_t *bytes, size_t size)
{
    Slot *slot = &spill->slots[backlog_slot(&spill->backlog, SLOTS)];
    slot->offset = offset;
    slot->size = size;
    memcpy(slot->bytes, bytes, size);
    backlog_add(&spill->backlog);
    if (spill->backlog.added % WAKE_EVERY == 0)
        backlog_wake(&spill->backlog);
    return !spill->failure;
}

int spill_finish(Spill *spill, uint64_t size, Error *error)
{
    backlog_wait(&spill->backlog, spill->backlog.added);
    backlog_free(&spill->backlog);
    AUTO_CLOSE int fd = spill->fd;
    int failure = spill->failure;
    free(spill);
    errno = failure;
    if (!failure && ftruncate(fd, (off_t)size) == 0)
        return take_descriptor(&fd);
    fail_scratch_write(error);
    return -1;
}
