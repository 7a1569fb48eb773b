#include "io/spill.h"

#include <errno.h>

#include "base/cleanup.h"
#include "base/parallel.h"

enum { SLOTS = 32, WAKE_AT = 8 /* waking the writer for each chunk would slow the decoder */ };

typedef struct {
    uint64_t offset;
    size_t size;
    uint8_t bytes[SPILL_CHUNK];
} Slot;

struct Spill {
    int fd;
    pthread_t writer;
    bool has_writer;
    pthread_mutex_t lock; /* for the next four */
    size_t submitted, written;
    bool closing;
    int failure; /* an errno */
    pthread_cond_t changed;
    Slot slots[SLOTS];
};

/* Called with the lock held; releases it during the write. */
static void write_oldest(Spill *spill)
{
    const Slot *slot = &spill->slots[spill->written % SLOTS];
    int failure = spill->failure;
    pthread_mutex_unlock(&spill->lock);
    if (!failure && !write_sparse(spill->fd, slot->offset, slot->bytes, slot->size))
        failure = errno ?: EIO;
    pthread_mutex_lock(&spill->lock);
    spill->failure = failure;
    if (spill->submitted - ++spill->written == SLOTS - WAKE_AT)
        pthread_cond_signal(&spill->changed);
}

static void *write_all(void *argument)
{
    Spill *spill = argument;
    pthread_mutex_lock(&spill->lock);
    while (spill->written < spill->submitted || !spill->closing) {
        if (spill->written < spill->submitted)
            write_oldest(spill);
        else
            pthread_cond_wait(&spill->changed, &spill->lock);
    }
    pthread_mutex_unlock(&spill->lock);
    return NULL;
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
    pthread_mutex_init(&spill->lock, NULL);
    pthread_cond_init(&spill->changed, NULL);
    spill->has_writer = start_thread(&spill->writer, write_all, spill);
    return TAKE(spill);
}

uint8_t *spill_buffer(Spill *spill)
{
    pthread_mutex_lock(&spill->lock);
    while (spill->submitted - spill->written == SLOTS)
        pthread_cond_wait(&spill->changed, &spill->lock);
    pthread_mutex_unlock(&spill->lock);
    return spill->slots[spill->submitted % SLOTS].bytes;
}

bool spill_submit(Spill *spill, uint64_t offset, size_t size)
{
    Slot *slot = &spill->slots[spill->submitted % SLOTS];
    slot->offset = offset;
    slot->size = size;
    if (all_zero(slot->bytes, size))
        return true;
    pthread_mutex_lock(&spill->lock);
    if (++spill->submitted - spill->written == WAKE_AT)
        pthread_cond_signal(&spill->changed);
    if (!spill->has_writer)
        write_oldest(spill);
    bool sound = !spill->failure;
    pthread_mutex_unlock(&spill->lock);
    return sound;
}

int spill_finish(Spill *spill, uint64_t size, Error *error)
{
    pthread_mutex_lock(&spill->lock);
    spill->closing = true;
    pthread_cond_signal(&spill->changed);
    pthread_mutex_unlock(&spill->lock);
    if (spill->has_writer)
        pthread_join(spill->writer, NULL);
    AUTO_CLOSE int fd = spill->fd;
    int failure = spill->failure;
    pthread_cond_destroy(&spill->changed);
    pthread_mutex_destroy(&spill->lock);
    free(spill);
    errno = failure;
    if (!failure && ftruncate(fd, (off_t)size) == 0)
        return take_descriptor(&fd);
    fail_scratch_write(error);
    return -1;
}
