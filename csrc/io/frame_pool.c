#include "io/frame_pool.h"

#include <sys/resource.h>

#include "base/parallel.h"
#include "base/vec.h"
#include "io/decoder.h"
#include "io/files.h"

enum {
    WORKERS_MAX = 8,
    CHUNK = 128 << 10,
    CHUNKS_AHEAD = 512, /* of one run; and of all runs together, not counting zeros */
    WAKE_EVERY = 8,
    RUN_CONTENT = 2 << 20,
    RUN_INPUT = 1 << 20,           /* ends a run of empty frames */
    LEAST_ADDRESS_SPACE = 1 << 30, /* under a lower `ulimit -v`, the report needs it all */
};

typedef struct {
    uint8_t *bytes; /* NULL for zeros */
    size_t size;
} Chunk;

/* Frames in a row, which one worker decodes. */
typedef struct {
    Range range;
    Chunk chunks[CHUNKS_AHEAD];
    uint64_t made, taken;
    bool is_done;
    Error error;
} Run;

typedef struct {
    FramePool *pool;
    pthread_t thread;
    Decoder decoder;
} Worker;

struct FramePool {
    Input *input;
    const Codec *codec;
    uint64_t end;
    size_t given; /* of the oldest chunk; the reader's own */
    Worker workers[WORKERS_MAX];
    size_t worker_count, run_count;
    pthread_mutex_t lock; /* for the rest */
    pthread_cond_t has_output, has_room;
    Run runs[WORKERS_MAX + 1];
    uint64_t begun, finished; /* counts of runs; a run is finished when it has been read */
    uint64_t next_offset;
    size_t held; /* chunks that have bytes */
    bool is_exhausted, is_stopping;
    uint8_t *spare; /* unused chunks, each with the next one's address at its start */
};

/* Where a run that starts at `offset` ends. An unreadable header is left to the caller's decoder.
 */
static uint64_t end_of_run(const Input *input, const Codec *codec, uint64_t offset, uint64_t end)
{
    Attempt optional;
    attempt_begin(&optional);
    uint64_t at = offset;
    for (uint64_t content = 0; content < RUN_CONTENT && at - offset < RUN_INPUT && at < end;) {
        uint64_t size = codec->measure_frame(input, at, &content);
        if (!size || size > end - at)
            break;
        at += size;
    }
    return attempt_end(&optional, &(Error){0}) ? at : offset;
}

static void recycle(FramePool *pool, uint8_t *bytes)
{
    if (!bytes)
        return;
    memcpy(bytes, &pool->spare, sizeof pool->spare);
    pool->spare = bytes;
}

static uint8_t *take_spare(FramePool *pool)
{
    uint8_t *bytes = pool->spare;
    if (bytes)
        memcpy(&pool->spare, bytes, sizeof pool->spare);
    return bytes;
}

/* `*buffer` may be NULL. It moves to the chunk unless the bytes are all zero. */
static bool decode_chunk(Decoder *decoder, uint8_t **buffer, Chunk *chunk, Error *error)
{
    Flow *flow = &decoder->flow;
    if (!*buffer && !(*buffer = allocated(malloc(CHUNK))))
        return fail_memory(error);
    flow_set_output(flow, *buffer, CHUNK, true);
    bool sound = true;
    while (sound && flow->out_size && !decoder->has_ended)
        sound = decoder_step(decoder, error);
    chunk->size = CHUNK - flow->out_size;
    if (flow->zeros == chunk->size || all_zero(flow->lent ?: *buffer, chunk->size))
        return sound;
    chunk->bytes = TAKE(*buffer);
    if (flow->lent)
        memcpy(chunk->bytes, flow->lent, chunk->size);
    return sound;
}

static bool is_awaited(const FramePool *pool, const Run *run)
{
    return run == &pool->runs[pool->finished % pool->run_count];
}

/* The run that is being read must go on, however much the later ones hold. */
static bool may_extend(const FramePool *pool, const Run *run)
{
    uint64_t ahead = run->made - run->taken;
    return pool->held < CHUNKS_AHEAD ? ahead < CHUNKS_AHEAD
                                     : is_awaited(pool, run) && ahead / WAKE_EVERY < 2;
}

/* Called with the lock held, which it releases while it decodes. */
static void extend_run(FramePool *pool, Run *run, Decoder *decoder)
{
    uint8_t *buffer = take_spare(pool);
    bool is_new = !run->made;
    pthread_mutex_unlock(&pool->lock);
    Attempt attempt;
    attempt_begin(&attempt);
    Chunk chunk = {0};
    decoder->end = run->range.end;
    bool sound = (!is_new || decoder_start_frame(decoder, run->range.start, &run->error)) &&
                 decode_chunk(decoder, &buffer, &chunk, &run->error);
    sound &= attempt_end(&attempt, &run->error);
    pthread_mutex_lock(&pool->lock);
    recycle(pool, buffer);
    if (chunk.size)
        run->chunks[run->made++ % CHUNKS_AHEAD] = chunk;
    pool->held += chunk.bytes != NULL;
    run->is_done = !sound || decoder->has_ended;
    if (is_awaited(pool, run) && (run->is_done || run->made % WAKE_EVERY == 1))
        pthread_cond_signal(&pool->has_output);
}

static Run *begin_run(FramePool *pool)
{
    while (!pool->is_stopping && pool->begun - pool->finished == pool->run_count)
        pthread_cond_wait(&pool->has_room, &pool->lock);
    if (pool->is_stopping || pool->is_exhausted)
        return NULL;
    Range range = {pool->next_offset,
                   end_of_run(pool->input, pool->codec, pool->next_offset, pool->end)};
    if ((pool->is_exhausted = range.start == range.end)) {
        pthread_cond_signal(&pool->has_output);
        return NULL;
    }
    Run *run = &pool->runs[pool->begun++ % pool->run_count];
    run->range = range;
    run->made = run->taken = 0;
    run->is_done = false;
    pool->next_offset = range.end;
    return run;
}

static void *work(void *argument)
{
    Worker *worker = argument;
    FramePool *pool = worker->pool;
    pthread_mutex_lock(&pool->lock);
    for (Run *run; (run = begin_run(pool));) {
        while (!run->is_done && !pool->is_stopping) {
            if (may_extend(pool, run))
                extend_run(pool, run, &worker->decoder);
            else
                pthread_cond_wait(&pool->has_room, &pool->lock);
        }
    }
    pthread_mutex_unlock(&pool->lock);
    decoder_free(&worker->decoder);
    return NULL;
}

FramePool *frame_pool_start(Input *input, const Codec *codec, uint64_t offset, uint64_t end)
{
    struct rlimit space;
    if (!codec->measure_frame || input->is_pipe || cores_are_busy ||
        (getrlimit(RLIMIT_AS, &space) == 0 && space.rlim_cur < LEAST_ADDRESS_SPACE))
        return NULL;
    end = min_u64(end, input->size);
    uint64_t second = end_of_run(input, codec, offset, end);
    size_t cores = second > offset && end_of_run(input, codec, second, end) > second
                       ? min_u64(usable_cores(), WORKERS_MAX)
                       : 1;
    FramePool *pool = cores > 1 ? allocated(calloc(1, sizeof *pool)) : NULL;
    if (!pool)
        return NULL;
    pool->input = input;
    pool->codec = codec;
    pool->next_offset = offset;
    pool->end = end;
    pool->run_count = cores + 1;
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->has_output, NULL);
    pthread_cond_init(&pool->has_room, NULL);
    for (Worker *worker = pool->workers; worker < pool->workers + cores; worker++) {
        worker->pool = pool;
        decoder_init(&worker->decoder, input, codec, 0);
        if (!start_thread(&worker->thread, work, worker))
            break;
        pool->worker_count++;
    }
    if (!pool->worker_count)
        frame_pool_stop(TAKE(pool));
    return pool;
}

void frame_pool_stop(FramePool *pool)
{
    if (!pool)
        return;
    pthread_mutex_lock(&pool->lock);
    pool->is_stopping = true;
    pthread_cond_broadcast(&pool->has_room);
    pthread_mutex_unlock(&pool->lock);
    while (pool->worker_count)
        pthread_join(pool->workers[--pool->worker_count].thread, NULL);
    for (Run *run = pool->runs; run < pool->runs + pool->run_count; run++) {
        while (run->taken < run->made)
            free(run->chunks[run->taken++ % CHUNKS_AHEAD].bytes);
    }
    while (pool->spare)
        free(take_spare(pool));
    pthread_cond_destroy(&pool->has_room);
    pthread_cond_destroy(&pool->has_output);
    pthread_mutex_destroy(&pool->lock);
    free(pool);
}

/* A chunk is dropped only at the next step, since it may have been lent. */
static void drop_given_chunk(FramePool *pool, Run *run)
{
    const Chunk *chunk = &run->chunks[run->taken % CHUNKS_AHEAD];
    if (!pool->given || pool->given < chunk->size)
        return;
    recycle(pool, chunk->bytes);
    pool->held -= chunk->bytes != NULL;
    pool->given = 0;
    if (++run->taken % WAKE_EVERY == 0)
        pthread_cond_broadcast(&pool->has_room);
}

static PoolState await_chunk(FramePool *pool, Run *run, uint64_t *offset)
{
    drop_given_chunk(pool, run);
    while (pool->finished == pool->begun ? !pool->is_exhausted
                                         : run->taken == run->made && !run->is_done)
        pthread_cond_wait(&pool->has_output, &pool->lock);
    if (pool->finished == pool->begun) {
        *offset = pool->next_offset;
        return POOL_ENDED;
    }
    if (run->taken < run->made)
        return POOL_IN_FRAME;
    if (run->error.code)
        return POOL_FAILED;
    *offset = run->range.end;
    pool->finished++;
    pthread_cond_broadcast(&pool->has_room);
    return POOL_AT_FRAME;
}

PoolState frame_pool_step(FramePool *pool, Flow *flow, uint64_t *offset, Error *error)
{
    static uint64_t zeros[CHUNK / sizeof(uint64_t)];
    pthread_mutex_lock(&pool->lock);
    Run *run = &pool->runs[pool->finished % pool->run_count];
    PoolState state = await_chunk(pool, run, offset);
    pthread_mutex_unlock(&pool->lock);
    if (state == POOL_FAILED) {
        *error = run->error;
        if (error->code != ERROR_DAMAGED)
            attempt_fail(error->code, "%s", error->message);
    } else if (state == POOL_IN_FRAME) {
        const Chunk *chunk = &run->chunks[run->taken % CHUNKS_AHEAD];
        pool->given += flow_give(flow, (chunk->bytes ?: (uint8_t *)zeros) + pool->given,
                                 chunk->size - pool->given, !chunk->bytes);
    }
    return state;
}
