#include "find/resolve.h"

#include "base/parallel.h"
#include "dwarf/twins.h"
#include "elf/demangle.h"
#include "find/companions.h"
#include "find/failures.h"
#include "find/go_names.h"

/* A larger batch is not cached: it would evict the answers of every crash. */
enum { CACHED_BATCH_MAX = 20000 };

/* The offsets of one build that have no answer yet. */
typedef struct {
    uint64_t order; /* largest debug file first */
    Binary *binary;
    Question question;
    Addresses offsets;
} Batch;
typedef VEC(Batch) Batches;

const Location *unknown_location(void)
{
    static const union {
        Location location;
        char room[sizeof(Location) + sizeof(SourceFrame)];
    } unknown = {.location = {.count = 1}};
    return &unknown.location;
}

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

/* Neighbouring offsets mostly share their symbol. */
typedef struct {
    const Symbol *symbol;
    const char *name;
    const Symbol *without_twins;
} LastName;

static const char *name_of(Binary *binary, const Symbol *symbol, LastName *last)
{
    if (symbol != last->symbol) {
        AUTO_FREE Text name = {0};
        demangle(symbol->name, &name);
        *last = (LastName){symbol, arena_strdup(&binary->arena, name.bytes)};
    }
    return last->name;
}

static void compute_frames(Binary *binary, uint64_t offset, bool to_cache, LastName *last)
{
    const Symbol *symbol = binary_function_at(binary, offset);
    Location *location = NULL;
    bool lasting = binary->dwarf && dwarf_index_frames(binary->dwarf, offset,
                                                       symbol ? symbol->name : NULL, &location);
    if (symbol && !location)
        location = location_create(1, &binary->arena);
    if (symbol && location && !location->frames[location->count - 1].function) {
        location->frames[location->count - 1].function = name_of(binary, symbol, last);
        note_aliases(&binary->symtab, offset, location, &binary->arena);
    } else if (location && (!symbol || symbol != last->without_twins)) {
        note_twins(binary->dwarf, &binary->symtab, offset, &location);
        last->without_twins = location->twins ? NULL : symbol;
    }
    const Location *answer = location ?: unknown_location();
    map_add(&binary->answers, key_of(ASK_FRAMES, offset), answer);
    if (lasting && to_cache) {
        AUTO_FREE Text record = {0};
        encode_location(&record, answer);
        address_cache_put(&binary->cache, key_of(ASK_FRAMES, offset), &record);
    }
}

static void compute_tail_calls(Binary *binary, uint64_t offset)
{
    AUTO_FREE Text record = {0};
    if (binary->dwarf && dwarf_index_tail_calls(binary->dwarf, offset, &record))
        address_cache_put(&binary->cache, key_of(ASK_TAIL_CALLS, offset), &record);
    resolve_store(binary, key_of(ASK_TAIL_CALLS, offset), reader_over(record.bytes, record.size));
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
    if (kept && binary_has_dwarf(binary) && !binary->dwarf_opened)
        find_shared_file(binary, progress);
}

static void open_dwarf(void *batches, size_t index)
{
    binary_open_dwarf(((Batch *)batches)[index].binary);
}

static void compute_batch(void *context)
{
    const Batch *batch = context;
    LastName last = {0};
    VEC_EACH (offset, &batch->offsets) {
        if (batch->question == ASK_FRAMES)
            compute_frames(batch->binary, *offset, batch->offsets.count <= CACHED_BATCH_MAX, &last);
        else
            compute_tail_calls(batch->binary, *offset);
    }
}

static void flush_cache(Binary *binary)
{
    if (!binary_failure(binary, false).place)
        address_cache_flush(&binary->cache);
}

static void compute_answers(void *batches, size_t index)
{
    Batch *batch = (Batch *)batches + index;
    binary_guard(batch->binary, compute_batch, batch);
    flush_cache(batch->binary);
}

/* Only this thread may download or report progress, so serial and parallel steps alternate. */
static void answer_batches(Batches *batches, Progress *progress)
{
    VEC_EACH (batch, batches)
        binary_request(batch->binary, ARTIFACT_DEBUGINFO);
    size_t count = 0;
    VEC_EACH (batch, batches) {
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
    if (progress_tick(progress, "Reading symbols", 0, 0))
        parallel_for(count, open_dwarf, batches->items);
    VEC_EACH (batch, batches)
        find_split_units(batch->binary, batch->offsets.items, batch->offsets.count, progress);
    if (progress_tick(progress, "Reading symbols", 0, 0))
        parallel_for(count, compute_answers, batches->items);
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
    job->lasting = visit_function(binary->dwarf, &binary->symtab, job->offset, job->function,
                                  find_split_unit, &job->search, &job->record);
}

static void prepare_dwarf(Binary *binary, Progress *progress)
{
    if (binary_has_dwarf(binary) && !binary->dwarf_opened) {
        find_shared_file(binary, progress);
        session_make_room(binary->session);
    }
    binary_open_dwarf(binary);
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
    prepare_dwarf(binary, progress);
    binary_function_at(binary, offset); /* loads the symbol table */
    VisitJob job = {{binary, progress}, offset, function};
    binary_guard(binary, run_visit, &job);
    AUTO_FREE Text record = job.record;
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
        prepare_dwarf(binary, progress);
        find_split_units(binary, &offset, 1, progress);
    }
    binary_guard(binary, run_analysis, job);
    AUTO_FREE Text found = job->record;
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
