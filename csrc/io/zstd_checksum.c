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
    HANDOVER = 1 << 20,    /* waking the thread for each block would cost more than it saves */
    STRIPE = 32,
    OWED_MAX = 256 << 20, /* so that no wait for the thread is long */
};

bool zstd_checksum_uses_thread = true;

struct ZstdChecksum {
    uint8_t head[5], tail[4]; /* of the frame's compressed bytes so far */
    size_t head_size;
    uint64_t zeros_held; /* not yet hashed, nor handed to the thread */
    XXH64_state_t hash;  /* belongs to the thread while zeros_owed > 0 */
    pthread_t thread;
    bool has_thread;
    pthread_mutex_t lock; /* for the next two */
    uint64_t zeros_owed;
    bool closing;
    pthread_cond_t changed;
};

/* Zeros need only half of XXH64's multiplications. */
static void update_with_zeros(XXH64_state_t *hash, uint64_t count)
{
    static const uint8_t zeros[STRIPE];
    size_t head = min_u64(count, -hash->total_len % STRIPE);
    XXH64_update(hash, zeros, head);
    count -= head;
    /* The four accumulators follow `total_len`, under a name that depends on xxhash's version. */
    uint8_t *accumulators = (uint8_t *)hash + sizeof hash->total_len;
    uint64_t lanes[4];
    memcpy(lanes, accumulators, sizeof lanes);
    for (uint64_t i = 0; i < count / STRIPE; i++) {
        lanes[0] = XXH64_round(lanes[0], 0);
        lanes[1] = XXH64_round(lanes[1], 0);
        lanes[2] = XXH64_round(lanes[2], 0);
        lanes[3] = XXH64_round(lanes[3], 0);
    }
    memcpy(accumulators, lanes, sizeof lanes);
    hash->total_len += count - count % STRIPE;
    XXH64_update(hash, zeros, count % STRIPE);
}

static void *hash_zeros(void *argument)
{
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
        update_with_zeros(&checksum->hash, taken);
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

/* Afterwards the hash covers all that was added. */
static void settle(ZstdChecksum *checksum)
{
    owe(checksum, 0);
    update_with_zeros(&checksum->hash, checksum->zeros_held);
    checksum->zeros_held = 0;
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

bool zstd_checksum_add(ZstdChecksum *checksum, const uint8_t *in, size_t in_size,
                       const uint8_t *out, size_t out_size)
{
    for (size_t i = 0; i < in_size && checksum->head_size < sizeof checksum->head; i++)
        checksum->head[checksum->head_size++] = in[i];
    for (size_t i = in_size - min_u64(in_size, sizeof checksum->tail); i < in_size; i++) {
        memmove(checksum->tail, checksum->tail + 1, sizeof checksum->tail - 1);
        checksum->tail[sizeof checksum->tail - 1] = in[i];
    }
    if (!out_size || !is_checked(checksum))
        return false;
    if (in_size > QUIET_INPUT || !all_zero(out, out_size)) {
        settle(checksum);
        XXH64_update(&checksum->hash, out, out_size);
        return false;
    }
    checksum->zeros_held += out_size;
    if (checksum->zeros_held < HANDOVER)
        return true;
    if (!checksum->has_thread && zstd_checksum_uses_thread)
        checksum->has_thread = start_thread(&checksum->thread, hash_zeros, checksum);
    if (checksum->has_thread)
        owe(checksum, checksum->zeros_held);
    else
        update_with_zeros(&checksum->hash, checksum->zeros_held);
    checksum->zeros_held = 0;
    return true;
}

bool zstd_checksum_finish(ZstdChecksum *checksum)
{
    settle(checksum);
    Reader tail = reader_over(checksum->tail, sizeof checksum->tail);
    bool sound =
        !is_checked(checksum) || read_uint(&tail, 4) == (uint32_t)XXH64_digest(&checksum->hash);
    zstd_checksum_jump(checksum, true);
    return sound;
}

void zstd_checksum_jump(ZstdChecksum *checksum, bool to_frame_start)
{
    settle(checksum);
    XXH64_reset(&checksum->hash, 0);
    /* In the middle of a frame the head stays zero, which turns the check off. */
    memset(checksum->head, 0, sizeof checksum->head);
    checksum->head_size = to_frame_start ? 0 : sizeof checksum->head;
}
