#include "io/zstd_checksum.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/backlog.h"
#include "base/vec.h"

enum {
    HANDOVER = 768 << 10, /* waking the thread for each block would cost more than it saves */
    STRIPE = 32,
    PIECES = 256,
};

typedef struct {
    const uint8_t *bytes; /* NULL for zeros */
    uint64_t size, place;
} Piece;

struct ZstdChecksum {
    Backlog backlog;
    Piece pieces[PIECES];
    uint64_t released;    /* the number of pieces that are known not to need their bytes */
    uint64_t zeros_held;  /* in no piece yet */
    uint64_t unannounced; /* bytes since the thread was last woken */
    XXH64_state_t hash;   /* belongs to the backlog's tasks */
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

static void hash_piece(void *context, uint64_t number)
{
    ZstdChecksum *checksum = context;
    const Piece *piece = &checksum->pieces[number % PIECES];
    if (piece->bytes)
        XXH64_update(&checksum->hash, piece->bytes, piece->size);
    else
        update_with_zeros(&checksum->hash, piece->size);
}

ZstdChecksum *zstd_checksum_create(void)
{
    ZstdChecksum *checksum = allocated(calloc(1, sizeof *checksum));
    if (!checksum)
        return NULL;
    backlog_init(&checksum->backlog, hash_piece, checksum);
    XXH64_reset(&checksum->hash, 0);
    return checksum;
}

void zstd_checksum_destroy(ZstdChecksum *checksum)
{
    if (checksum)
        backlog_free(&checksum->backlog);
    free(checksum);
}

static void add_piece(ZstdChecksum *checksum, Piece piece, bool may_use_thread)
{
    Backlog *backlog = &checksum->backlog;
    checksum->pieces[backlog_slot(backlog, PIECES)] = piece;
    backlog_add(backlog);
    if (backlog->added - checksum->released > PIECES) /* its slot was free, so it is hashed */
        checksum->released++;
    if (!may_use_thread) {
        backlog_wait(backlog, backlog->added);
    } else if ((checksum->unannounced += piece.size) >= HANDOVER) {
        checksum->unannounced = 0;
        backlog_wake(backlog);
    }
}

static void add_held_zeros(ZstdChecksum *checksum, bool may_use_thread)
{
    if (checksum->zeros_held)
        add_piece(checksum, (Piece){NULL, checksum->zeros_held}, may_use_thread);
    checksum->zeros_held = 0;
}

void zstd_checksum_add(ZstdChecksum *checksum, const uint8_t *bytes, size_t size, uint64_t place,
                       bool may_use_thread)
{
    /* Once another core has read the window, writing to it can cost more than hashing saves. So
     * bytes go to the thread only while it is behind with zeros. */
    may_use_thread = may_use_thread && !backlog_is_empty(&checksum->backlog);
    add_held_zeros(checksum, may_use_thread);
    add_piece(checksum, (Piece){bytes, size, place}, may_use_thread);
}

void zstd_checksum_add_zeros(ZstdChecksum *checksum, size_t size, bool may_use_thread)
{
    if ((checksum->zeros_held += size) >= HANDOVER)
        add_held_zeros(checksum, may_use_thread);
}

void zstd_checksum_release(ZstdChecksum *checksum, uint64_t end)
{
    uint64_t needed = 0;
    for (; checksum->released < checksum->backlog.added; checksum->released++) {
        const Piece *piece = &checksum->pieces[checksum->released % PIECES];
        if (piece->bytes && piece->place >= end)
            break;
        needed = piece->bytes ? checksum->released + 1 : needed;
    }
    if (needed)
        backlog_wait(&checksum->backlog, needed);
}

uint32_t zstd_checksum_take(ZstdChecksum *checksum)
{
    add_held_zeros(checksum, false);
    backlog_wait(&checksum->backlog, checksum->released = checksum->backlog.added);
    uint32_t value = (uint32_t)XXH64_digest(&checksum->hash);
    XXH64_reset(&checksum->hash, 0);
    checksum->unannounced = 0;
    return value;
}
