#include "io/zstd_checksum.h"

#define XXH_INLINE_ALL
#include <xxhash.h>
#include <zstd.h>

#include "base/parallel.h"
#include "base/reader.h"
#include "base/vec.h"
#include "io/files.h"

enum {
    HAS_CHECKSUM = 1 << 2, /* in the byte after a frame's magic number */
    QUIET_INPUT = 64,      /* a block of zeros takes a few bytes */
    QUIET_RUN_LEAST = 256 << 10,
    OWED_MAX = 256 << 20, /* so that no wait for the thread is long */
};

struct ZstdChecksum {
    uint8_t head[5], tail[4]; /* of the frame's compressed bytes so far */
    size_t head_size;
    uint64_t quiet_run; /* bytes decoded in a row from almost no input */
    XXH64_state_t hash; /* belongs to the thread while zeros_owed > 0 */
    pthread_t thread;
    bool has_thread;
    pthread_mutex_t lock; /* for the next two */
    uint64_t zeros_owed;
    bool closing;
    pthread_cond_t changed;
};

static void *hash_zeros(void *argument)
{
    static const uint8_t zeros[4096];
    ZstdChecksum *checksum = argument;
    pthread_mutex_lock(&checksum->lock);
    while (!checksum->closing) {
        uint64_t taken = checksum->zeros_owed;
        if (!taken) {
            pthread_cond_signal(&checksum->changed);
            pthread_cond_wait(&checksum->changed, &checksum->lock);
            continue;
        }
        pthread_mutex_unlock(&checksum->lock);
        for (uint64_t done = 0; done < taken; done += sizeof zeros)
            XXH64_update(&checksum->hash, zeros, min_u64(sizeof zeros, taken - done));
        pthread_mutex_lock(&checksum->lock);
        checksum->zeros_owed -= taken;
    }
    pthread_mutex_unlock(&checksum->lock);
    return NULL;
}

/* Queues `zeros` more zero bytes for the thread to hash. With 0, waits until it has finished. */
static void owe(ZstdChecksum *checksum, uint64_t zeros)
{
    pthread_mutex_lock(&checksum->lock);
    while (checksum->zeros_owed > (zeros ? OWED_MAX : 0))
        pthread_cond_wait(&checksum->changed, &checksum->lock);
    if (zeros && !checksum->zeros_owed)
        pthread_cond_signal(&checksum->changed);
    checksum->zeros_owed += zeros;
    pthread_mutex_unlock(&checksum->lock);
}

ZstdChecksum *zstd_checksum_create(void)
{
    ZstdChecksum *checksum = allocated(calloc(1, sizeof *checksum));
    if (!checksum)
        return NULL;
    pthread_mutex_init(&checksum->lock, NULL);
    pthread_cond_init(&checksum->changed, NULL);
    zstd_checksum_jump(checksum, true);
    return checksum;
}

void zstd_checksum_destroy(ZstdChecksum *checksum)
{
    if (!checksum)
        return;
    pthread_mutex_lock(&checksum->lock);
    checksum->closing = true;
    pthread_cond_signal(&checksum->changed);
    pthread_mutex_unlock(&checksum->lock);
    if (checksum->has_thread)
        pthread_join(checksum->thread, NULL);
    pthread_cond_destroy(&checksum->changed);
    pthread_mutex_destroy(&checksum->lock);
    free(checksum);
}

static bool is_checked(const ZstdChecksum *checksum)
{
    Reader head = reader_over(checksum->head, checksum->head_size);
    return read_uint(&head, 4) == ZSTD_MAGICNUMBER && (read_uint(&head, 1) & HAS_CHECKSUM);
}

void zstd_checksum_add(ZstdChecksum *checksum, const uint8_t *in, size_t in_size,
                       const uint8_t *out, size_t out_size)
{
    for (size_t i = 0; i < in_size && checksum->head_size < sizeof checksum->head; i++)
        checksum->head[checksum->head_size++] = in[i];
    for (size_t i = in_size - min_u64(in_size, sizeof checksum->tail); i < in_size; i++) {
        memmove(checksum->tail, checksum->tail + 1, sizeof checksum->tail - 1);
        checksum->tail[sizeof checksum->tail - 1] = in[i];
    }
    if (!out_size || !is_checked(checksum))
        return;
    checksum->quiet_run = in_size <= QUIET_INPUT ? checksum->quiet_run + out_size : 0;
    bool is_long_run = checksum->quiet_run > QUIET_RUN_LEAST && all_zero(out, out_size);
    if (is_long_run && !checksum->has_thread)
        checksum->has_thread = start_thread(&checksum->thread, hash_zeros, checksum);
    if (is_long_run && checksum->has_thread) {
        owe(checksum, out_size);
    } else {
        owe(checksum, 0);
        XXH64_update(&checksum->hash, out, out_size);
    }
}

bool zstd_checksum_finish(ZstdChecksum *checksum)
{
    owe(checksum, 0);
    Reader tail = reader_over(checksum->tail, sizeof checksum->tail);
    bool sound =
        !is_checked(checksum) || read_uint(&tail, 4) == (uint32_t)XXH64_digest(&checksum->hash);
    zstd_checksum_jump(checksum, true);
    return sound;
}

void zstd_checksum_jump(ZstdChecksum *checksum, bool to_frame_start)
{
    owe(checksum, 0);
    XXH64_reset(&checksum->hash, 0);
    /* In the middle of a frame the head stays zero, which turns the check off. */
    memset(checksum->head, 0, sizeof checksum->head);
    checksum->head_size = to_frame_start ? 0 : sizeof checksum->head;
}
