#include "find/resolve.h"

#include "base/parallel.h"
#include "dwarf/twins.h"
#include "find/companions.h"
#include "find/failures.h"
#include "find/go_names.h"
#include "find/reading.h"

/* A larger batch is not cached: it would evict the answers of every crash. */
enum { CACHED_BATCH_MAX = 20000 };

/* The offsets of one build that have no answer yet. */
typedef struct {
    uint64_t order; /* largest debug file first */
    Binary *binary;
    Question question;
    Addresses offsets;
    Progress *progress;
} Batch;
typedef VEC(Batch) Batches;

void resolve_store(Binary *binary, uint64_t key, Reader record)
{
    static const TailCalls undescribed;
    const void *answer;
    if (question_of_key(key) == ASK_FRAMES)
        answer = decode_location(record, &binary->arena) ?: unknown_location();
    else if (question_of_key(key) == ASK_TAIL_CALLS)
        answer = decode_tail_calls(record, &binary->arena) ?: &undescribed;
    else if (question_of_key(key) == ASK_OPERAND)
        answer = arena_copy(&binary->arena, &record, sizeof record);
    else
        answer = decode_visit(record, &binary->arena);
    if (answer)
        map_add(&binary->answers, key, answer);
}

static void store_frames(const Batch *batch, uint64_t offset, const Location *answer, bool lasting)
{
    map_add(&batch->binary->answers, key_of(ASK_FRAMES, offset), answer);
    if (lasting && batch->offsets.count <= CACHED_BATCH_MAX) {
        AUTO_FREE Text record = {0};
        encode_location(&record, answer);
        address_cache_put(&batch->binary->cache, key_of(ASK_FRAMES, offset), &record);
    }
}

static void store_tail_calls(Binary *binary, uint64_t offset, const Text *record, bool lasting)
{
    if (lasting)
        address_cache_put(&binary->cache, key_of(ASK_TAIL_CALLS, offset), record);
    resolve_store(binary, key_of(ASK_TAIL_CALLS, offset), reader_over(record->bytes, record->size));
}

/* NULL once a piece of it has failed. */
static DwarfIndex *sound_dwarf(const Binary *binary)
{
    return binary_lacks_piece(binary) ? NULL : binary->dwarf;
}

static void compute_frames(const Batch *batch, uint64_t offset, LastName *last)
{
    Binary *binary = batch->binary;
    DwarfIndex *dwarf = sound_dwarf(binary);
    bool lasting;
    const Location *answer = locate_offset(binary, dwarf, offset, last, &lasting);
    if (dwarf && !sound_dwarf(binary))
        answer = locate_offset(binary, NULL, offset, last, &lasting);
    store_frames(batch, offset, answer, lasting);
}

static void compute_tail_calls(Binary *binary, uint64_t offset)
{
    AUTO_FREE Text record = {0};
    bool lasting = sound_dwarf(binary) && dwarf_index_tail_calls(binary->dwarf, offset, &record);
    store_tail_calls(binary, offset, sound_dwarf(binary) ? &record : &(Text){0}, lasting);
}

static const PiecePart *answer_table(const Binary *binary)
{
    return binary->debug ? answer_table_of(binary->debug->pieces, binary->debug->link_base) : NULL;
}

/* False if there is no table of answers, or it has failed. */
static bool take_published(const Batch *batch, const PiecePart *table, uint64_t offset)
{
    Binary *binary = batch->binary;
    RowReader *row = &binary->published;
    if (!table || !row_reader_seek(row, binary->debug->pieces, table, offset, &binary->arena))
        return false;
    if (batch->question == ASK_FRAMES)
        store_frames(batch, offset, row_reader_location(row, &binary->arena) ?: unknown_location(),
                     true);
    else
        store_tail_calls(binary, offset,
                         &(Text){(char *)row->tail_calls.bytes, row->tail_calls.size}, true);
    return true;
}

/* Leaves in the batch, sorted, only what the cache does not answer. */
static void consult_cache(Batch *batch, Progress *progress)
{
    Binary *binary = batch->binary;
    binary_settle(binary, ARTIFACT_DEBUGINFO, progress);
    if (!binary_has_dwarf(binary))
        binary_settle(binary, ARTIFACT_EXECUTABLE, progress);
    if (binary_has_dwarf(binary) && !binary->cache.path) {
        address_cache_open(&binary->cache, binary->session->options.address_cache, binary->debug);
        if (!binary->debug->has_symtab && binary->code && binary->code != binary->debug)
            address_cache_depend(&binary->cache, binary->code);
    }
    if (!VEC_SORT(&batch->offsets))
        batch->offsets.count = 0;
    size_t kept = 0;
    uint64_t previous = UINT64_MAX;
    VEC_EACH (offset, &batch->offsets) {
        Reader record;
        if (*offset == previous)
            continue;
        previous = *offset;
        const Location *go = go_location_at(binary, *offset);
        if (go && batch->question == ASK_FRAMES)
            map_add(&binary->answers, key_of(ASK_FRAMES, *offset), go);
        else if (go) /* Go's compiler does not describe its tail calls */
            resolve_store(binary, key_of(ASK_TAIL_CALLS, *offset), (Reader){0});
        else if (address_cache_get(&binary->cache, key_of(batch->question, *offset), &record))
            resolve_store(binary, key_of(batch->question, *offset), record);
        else
            batch->offsets.items[kept++] = *offset;
    }
    batch->offsets.count = kept;
    batch->order =
        kept && binary_has_dwarf(binary) ? ~(uint64_t)binary->debug->bytes.size : UINT64_MAX;
    if (kept && binary_has_dwarf(binary) && !binary->dwarf_opened && !answer_table(binary))
        find_shared_file(binary, progress);
}

static void open_dwarf(Batch *batch)
{
    if (!answer_table(batch->binary))
        binary_open_dwarf(batch->binary, &batch->offsets, batch->progress);
}

static void compute_batch(void *context)
{
    const Batch *batch = context;
    LastName last = {0};
    const PiecePart *table = answer_table(batch->binary);
    if (table)
        answer_table_prefetch(batch->binary->debug->pieces, table, &batch->offsets);
    VEC_EACH (offset, &batch->offsets) {
        if (take_published(batch, table, *offset))
            continue;
        if (batch->question == ASK_FRAMES)
            compute_frames(batch, *offset, &last);
        else
            compute_tail_calls(batch->binary, *offset);
    }
}

static void flush_cache(Binary *binary)
{
    if (!binary_failure(binary, false).place)
        address_cache_flush(&binary->cache);
}

static void compute_answers(Batch *batch)
{
    binary_read(batch->binary, compute_batch, batch, batch->progress);
    flush_cache(batch->binary);
}

typedef struct {
    Batches *batches;
    void (*work)(Batch *batch);
} Step;

static void run_if_local(void *context, size_t index)
{
    const Step *step = context;
    if (!binary_may_download(step->batches->items[index].binary))
        step->work(&step->batches->items[index]);
}

static void run_step(Batches *batches, void (*work)(Batch *batch), Progress *progress)
{
    if (!progress_tick(progress, "Reading symbols", 0, 0))
        return;
    parallel_for(batches->count, run_if_local, &(Step){batches, work});
    VEC_EACH (batch, batches) {
        if (binary_may_download(batch->binary))
            work(batch);
    }
}

/* Only this thread may download or report progress, so serial and parallel steps alternate. */
static void answer_batches(Batches *batches, Progress *progress)
{
    VEC_EACH (batch, batches)
        binary_request(batch->binary, ARTIFACT_DEBUGINFO);
    size_t count = 0;
    VEC_EACH (batch, batches) {
        batch->progress = progress;
        consult_cache(batch, progress);
        if (batch->offsets.count)
            batches->items[count++] = *batch;
        else
            VEC_FREE(&batch->offsets);
    }
    batches->count = count;
    if (!VEC_SORT(batches))
        return;
    VEC_EACH (batch, batches) {
        if (binary_has_dwarf(batch->binary) && !batch->binary->dwarf_opened) {
            session_make_room(batch->binary->session);
            break;
        }
    }
    run_step(batches, open_dwarf, progress);
    VEC_EACH (batch, batches) {
        if (!answer_table(batch->binary))
            find_split_units(batch->binary, batch->offsets.items, batch->offsets.count, progress);
    }
    run_step(batches, compute_answers, progress);
    const char *grown = NULL;
    VEC_EACH (batch, batches) {
        if (batch->binary->cache.has_grown)
            grown = batch->binary->session->options.address_cache;
        batch->binary->cache.has_grown = false;
    }
    if (grown)
        address_cache_trim(grown);
}

static void free_batches(Batches *batches)
{
    VEC_EACH (batch, batches)
        VEC_FREE(&batch->offsets);
    VEC_FREE(batches);
}

bool resolve_all(Lookup *lookups, size_t count, Progress *progress, Error *error)
{
    CLEANUP(free_batches) Batches batches = {0};
    CLEANUP(map_free) Map numbers = {0}; /* of batches, from 1 */
    for (Lookup *lookup = lookups; lookup < lookups + count; lookup++) {
        if (map_get(&lookup->binary->answers, key_of(ASK_FRAMES, lookup->offset)))
            continue;
        size_t number = (uintptr_t)map_get(&numbers, (uintptr_t)lookup->binary);
        if (!number &&
            (!VEC_PUSH(&batches, (Batch){.binary = lookup->binary}) ||
             !map_put(&numbers, (uintptr_t)lookup->binary, (void *)(number = batches.count))))
            return fail_memory(error);
        if (!VEC_PUSH(&batches.items[number - 1].offsets, lookup->offset))
            return fail_memory(error);
    }
    answer_batches(&batches, progress);
    for (Lookup *lookup = lookups; lookup < lookups + count; lookup++)
        lookup->location = map_get(&lookup->binary->answers, key_of(ASK_FRAMES, lookup->offset))
                               ?: unknown_location();
    return !progress->cancelled || fail_cancelled(error);
}

static const void *ask(Binary *binary, Question question, uint64_t offset, Progress *progress)
{
    CLEANUP(free_batches) Batches batches = {0};
    if (!map_get(&binary->answers, key_of(question, offset)) &&
        VEC_PUSH(&batches, (Batch){.binary = binary, .question = question}) &&
        VEC_PUSH(&batches.items[0].offsets, offset))
        answer_batches(&batches, progress);
    return map_get(&binary->answers, key_of(question, offset));
}

const Location *resolve_one(Binary *binary, uint64_t offset, Progress *progress)
{
    return ask(binary, ASK_FRAMES, offset, progress) ?: unknown_location();
}

const TailCalls *resolve_tail_calls(Binary *binary, uint64_t offset, Progress *progress)
{
    const TailCalls *calls = ask(binary, ASK_TAIL_CALLS, offset, progress);
    return calls && calls->complete ? calls : NULL;
}

typedef struct {
    SplitSearch search;
    uint64_t offset;
    const char *function;
    Text record;
    bool lasting;
} VisitJob;

static void run_visit(void *context)
{
    VisitJob *job = context;
    Binary *binary = job->search.binary;
    job->lasting = visit_function(sound_dwarf(binary), &binary->symtab, job->offset, job->function,
                                  find_split_unit, &job->search, &job->record);
}

static void prepare_dwarf(Binary *binary, uint64_t offset, Progress *progress)
{
    if (binary_has_dwarf(binary) && !binary->dwarf_opened) {
        find_shared_file(binary, progress);
        session_make_room(binary->session);
    }
    binary_open_dwarf(binary, &(Addresses){&offset, 1}, progress);
}

static void store_copy(Binary *binary, uint64_t key, const void *record, size_t size)
{
    const void *kept = arena_copy(&binary->arena, record, size);
    if (kept)
        resolve_store(binary, key, reader_over(kept, size));
}

static void compute_visit(Binary *binary, uint64_t offset, const char *function, uint64_t key,
                          Progress *progress)
{
    prepare_dwarf(binary, offset, progress);
    binary_function_at(binary, offset); /* loads the symbol table */
    VisitJob job = {{binary, progress}, offset, function};
    bool is_sound = binary_read(binary, run_visit, &job, progress);
    AUTO_FREE Text record = job.record;
    if (!is_sound)
        return;
    if (job.lasting && !progress->cancelled) {
        address_cache_put(&binary->cache, key, &record);
        flush_cache(binary);
    }
    store_copy(binary, key, text_string(&record), record.size);
}

const Visit *resolve_visit(Binary *binary, uint64_t offset, const char *function,
                           Progress *progress)
{
    static const Visit unknown;
    uint64_t key =
        hash_bytes(hash_word(0, offset), function ?: "", function ? strlen(function) : 0);
    key |= VISIT_BIT;
    if (!map_get(&binary->answers, key)) {
        Reader record;
        resolve_one(binary, offset, progress); /* finds the files, and opens the cache */
        if (address_cache_get(&binary->cache, key, &record))
            resolve_store(binary, key, record);
        else
            compute_visit(binary, offset, function, key, progress);
    }
    return map_get(&binary->answers, key) ?: &unknown;
}

typedef struct {
    OperandAnalysis *analyse;
    void *context;
    Binary *binary;
    Text record;
    bool lasting;
} OperandJob;

static void run_analysis(void *context)
{
    OperandJob *job = context;
    job->lasting = job->analyse(job->context, job->binary, &job->record);
}

static void find_operand(OperandJob *job, uint64_t offset, uint64_t key, bool with_dwarf,
                         Progress *progress)
{
    Binary *binary = job->binary;
    /* Frames without DWARF are not worth a cache, but loading the disassembler is. */
    CLEANUP(address_cache_close) AddressCache of_code = {0};
    AddressCache *cache = binary_has_dwarf(binary) ? &binary->cache : &of_code;
    if (cache == &of_code && binary->code && binary->code->path)
        address_cache_open(cache, binary->session->options.address_cache, binary->code);
    Reader record;
    if (address_cache_get(cache, key, &record)) {
        store_copy(binary, key, record.bytes, record.size);
        return;
    }
    if (with_dwarf) {
        prepare_dwarf(binary, offset, progress);
        find_split_units(binary, &offset, 1, progress);
    }
    bool is_sound = binary_read(binary, run_analysis, job, progress);
    AUTO_FREE Text found = job->record;
    if (with_dwarf && !is_sound)
        return;
    if (job->lasting && !progress->cancelled && !binary_failure(binary, false).place) {
        address_cache_put(cache, key, &found);
        address_cache_flush(cache);
        if (of_code.has_grown)
            address_cache_trim(binary->session->options.address_cache);
    }
    if (found.size)
        store_copy(binary, key, found.bytes, found.size);
}

Reader resolve_operand(Binary *binary, uint64_t offset, uint64_t variant, bool with_dwarf,
                       OperandAnalysis *analyse, void *context, Progress *progress)
{
    uint64_t key = (hash_word(hash_word(with_dwarf, offset), variant) | OPERAND_BIT) & ~VISIT_BIT;
    if (!map_get(&binary->answers, key)) {
        resolve_one(binary, offset, progress); /* finds the files, and opens the cache */
        find_operand(&(OperandJob){analyse, context, binary}, offset, key, with_dwarf, progress);
    }
    const Reader *record = map_get(&binary->answers, key);
    return record ? *record : (Reader){0};
}
