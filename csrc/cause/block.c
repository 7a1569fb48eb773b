#include "cause/block.h"

#include "cause/block_note.h"
#include "dump/runtimes.h"
#include "heap/describe.h"
#include "heap/lookup.h"

enum {
    SMALL_HEAP = 16 << 20,
    STACK_SEARCHED = 2048,
    WILD_LEAST = 1 << 20,
    DISPLACEMENT_MAX = 1024
};

static const char ALLOCATING_FUNCTIONS[] =
    "malloc free cfree calloc realloc memalign aligned_alloc posix_memalign malloc_trim "
    "__libc_malloc __libc_free __libc_calloc __libc_realloc __libc_memalign _int_malloc _int_free "
    "_int_realloc _int_free_chunk _int_free_merge_chunk malloc_consolidate unlink_chunk";

/* Where the instruction was not traced, as on i386: a register that points to the wild value
 * itself, as an object's address does to its vtable pointer. */
static void list_holders(Dump *dump, const Cause *cause, Addresses *suspects)
{
    uint64_t address = cause->signal.address;
    for (unsigned i = 0; cause->has_address && address >= WILD_LEAST && i < REGISTER_COUNT; i++) {
        uint64_t value = cause->registers->value[i];
        if (register_known(cause->registers, i) && i != dump->arch->sp &&
            may_be_in_heap(dump, value) && address - dump_peek_word(dump, value) < DISPLACEMENT_MAX)
            VEC_ADD(suspects, value);
    }
}

/* Where the bad pointer's source is not known, as in std::map's `++it`: the one register that
 * points to a copy of it in the two words that free() overwrites. */
static uint64_t find_sole_holder(Dump *dump, const Cause *cause)
{
    uint64_t bad = cause->suspect_count == 1 ? cause->suspects[0].value : 0, holder = 0;
    for (unsigned i = 0; bad >= WILD_LEAST && i < REGISTER_COUNT; i++) {
        uint64_t value = cause->registers->value[i];
        if (!register_known(cause->registers, i) || i == dump->arch->sp || value == holder ||
            !may_be_in_heap(dump, value) ||
            (dump_peek_word(dump, value) != bad &&
             dump_peek_word(dump, value + dump->arch->word) != bad))
            continue;
        if (holder)
            return 0;
        holder = value;
    }
    return holder;
}

static void list_suspects(Dump *dump, const Cause *cause, Addresses *suspects)
{
    for (size_t i = 0; i < cause->suspect_count; i++) {
        if (may_be_in_heap(dump, cause->suspects[i].value))
            VEC_ADD(suspects, cause->suspects[i].value);
    }
    if (!cause->suspect_count)
        list_holders(dump, cause, suspects);
}

static HeapBlock judge_suspects(GlibcHeap *heap, const Addresses *suspects, uint64_t *pointer)
{
    HeapBlock verdict = {0};
    VEC_EACH (suspect, suspects) {
        HeapBlock block = heap_block_at(heap, *suspect, LOOK_BRIEFLY);
        if (block.is_unsure || !block.state || (verdict.state && block.state == BLOCK_IN_USE))
            continue;
        verdict = block;
        *pointer = *suspect;
        if (block.state != BLOCK_IN_USE)
            break;
    }
    return verdict;
}

/* The crashed thread's frames from the signal to the one that called into glibc. */
typedef struct {
    const Stack *stack;
    const StackFrame *first, *caller;
} Call;

static Call call_into_glibc(const Analysis *analysis, const Module *libc)
{
    const ThreadReport *crashed = crashed_thread(analysis);
    const Dump *dump = analysis->process.dump;
    const StackFrame *frames = crashed->stack->frames.items;
    size_t caller = analysis->cause.frame;
    VEC_EACH (frame, &crashed->frames) {
        if (frame->physical < analysis->cause.frame)
            continue;
        caller = frame->physical;
        const Module *module = dump_module_at(dump, frames[caller].pc);
        if (frame->trust == TRUST_TAIL_CALL) /* it has no registers */
            continue;
        if (libc == dump->executable ? frame->role != ROLE_MACHINERY
                                     : module != libc && !(module && module->is_vdso))
            break;
    }
    return (Call){crashed->stack, frames + analysis->cause.frame, frames + caller};
}

static bool is_in_allocator(const Analysis *analysis, Call call)
{
    VEC_EACH (frame, &crashed_thread(analysis)->frames) {
        const StackFrame *physical = call.stack->frames.items + frame->physical;
        if (physical >= call.first && physical < call.caller &&
            in_word_list(ALLOCATING_FUNCTIONS, name_of_work(frame)))
            return true;
    }
    return false;
}

/* Without libc's debug information, malloc's inner functions have no names. But only they have an
 * arena's address in their registers. */
static bool holds_arena(const GlibcHeap *heap, Call call)
{
    const Arch *arch = heap->process->dump->arch;
    for (const StackFrame *frame = call.first; frame < call.caller; frame++) {
        Registers own = stack_registers(call.stack, frame);
        for (unsigned i = 0; i < arch->register_count; i++) {
            const uint64_t *arena = VEC_FLOOR(&heap->arenas, own.value[i]);
            if ((arch->callee_saved >> i & 1) && register_known(&own, i) && arena &&
                *arena == own.value[i])
                return true;
        }
    }
    return false;
}

static bool contains(const Addresses *addresses, uint64_t address)
{
    VEC_EACH (each, addresses) {
        if (*each == address)
            return true;
    }
    return false;
}

/* The heap's addresses that glibc's own frames put into their registers. */
static void list_own_values(const GlibcHeap *heap, Call call, Addresses *values)
{
    const Arch *arch = heap->process->dump->arch;
    Registers inherited = stack_registers(call.stack, call.caller);
    for (const StackFrame *frame = call.first; frame < call.caller; frame++) {
        Registers own = stack_registers(call.stack, frame);
        for (unsigned i = 0; i < arch->register_count; i++) {
            if ((arch->callee_saved >> i & 1) && register_known(&own, i) &&
                register_known(&inherited, i) && own.value[i] != inherited.value[i] &&
                region_at(heap, own.value[i]) && !contains(values, own.value[i]))
                VEC_ADD(values, own.value[i]);
        }
    }
}

static bool is_named_by(const Addresses *values, uint64_t block, uint64_t word)
{
    return block && (contains(values, block) || contains(values, block - 2 * word));
}

/* free() holds on to its block or that block's header, and often to the next header too. */
static HeapBlock find_freed_twice(GlibcHeap *heap, const Addresses *values)
{
    uint64_t word = heap->layout->word, header_of_next = 0;
    HeapBlock found = {0};
    VEC_EACH (value, values) {
        HeapBlock block = {0};
        uint64_t address = *value;
        if (*value == header_of_next || *value == found.extent.address)
            continue;
        for (int tries = 0; tries < 2 && !block.state; tries++) {
            address = *value + (tries ? 0 : 2 * word);
            block = heap_block_at(heap, address, LOOK_BRIEFLY);
            if (block.extent.address != address)
                block = block.state == BLOCK_FREED && has_stale_header(heap, address)
                            ? (HeapBlock){BLOCK_FREED, {address}}
                            : (HeapBlock){0};
        }
        if (block.state != BLOCK_FREED)
            continue;
        if (found.state)
            return (HeapBlock){0};
        found = block;
        header_of_next = block.extent.size ? address + block.extent.size - word : 0;
    }
    return found;
}

/* A large heap is walked only where glibc's frames point into it. */
static void list_damage(GlibcHeap *heap, Call call, const Addresses *values, HeapBlocks *damage)
{
    Dump *dump = heap->process->dump;
    CLEANUP(map_free) Map hinted = {0};
    VEC_EACH (value, values)
        map_add(&hinted, (uintptr_t)region_at(heap, *value), value);
    uint64_t end = call.caller->sp, size = min_u64(end - call.first->sp, STACK_SEARCHED);
    for (uint64_t at = end - size; !values->count && at < end; at += dump->arch->word) {
        const Region *region = region_at(heap, dump_peek_word(dump, at));
        if (region)
            map_add(&hinted, (uintptr_t)region, region);
    }
    VEC_EACH (region, &heap->regions) {
        if (heap->size <= SMALL_HEAP || map_get(&hinted, (uintptr_t)region))
            find_region_damage(heap, region, damage);
    }
    if (!damage->count && (heap->size <= SMALL_HEAP || hinted.count))
        find_list_damage(heap, damage);
}

static HeapBlock judge_allocator_failure(GlibcHeap *heap, Call call, const char *message)
{
    AUTO_VEC Addresses values = {0};
    AUTO_VEC HeapBlocks damage = {0};
    list_own_values(heap, call, &values);
    if (!VEC_SORT(&values))
        return (HeapBlock){0};
    /* "double free or corruption (out)" is never a double free, and "(!prev)" only sometimes. */
    if (message && strstr(message, "double free") && !strstr(message, "(out)")) {
        HeapBlock twice = find_freed_twice(heap, &values);
        if (twice.state)
            return twice;
        if (!strstr(message, "(!prev)"))
            return (HeapBlock){0};
    }
    list_damage(heap, call, &values, &damage);
    HeapBlock verdict = {0};
    VEC_EACH (each, &damage) {
        bool is_named = is_named_by(&values, each->extent.address, heap->layout->word) ||
                        is_named_by(&values, each->previous.address, heap->layout->word);
        if (!each->is_unsure && (!verdict.state || is_named))
            verdict = *each;
    }
    return verdict;
}

static BlockReport ask_heap(Analysis *analysis, const Module *libc)
{
    const Cause *cause = &analysis->cause;
    bool is_fault = is_pointer_fault(cause->kind);
    if (!is_fault && cause->kind != KIND_HEAP_CORRUPTION)
        return (BlockReport){0};
    Call call = call_into_glibc(analysis, libc);
    AUTO_VEC Addresses suspects = {0};
    if (is_fault)
        list_suspects(analysis->process.dump, cause, &suspects);
    uint64_t holder = is_fault ? find_sole_holder(analysis->process.dump, cause) : 0;
    uint64_t bad = is_fault && cause->suspect_count ? cause->suspects[0].value : 0;
    bool may_be_link = bad >= WILD_LEAST && may_be_mangled_link(analysis->process.dump, bad);
    CLEANUP(glibc_heap_free) GlibcHeap heap = {0};
    if ((is_fault && call.first == call.caller && !suspects.count && !holder && !may_be_link) ||
        !glibc_heap_find(&heap, &analysis->process))
        return (BlockReport){0};
    heap.is_own_crash = true;
    bool in_allocator = !is_fault || is_in_allocator(analysis, call) || holds_arena(&heap, call);
    uint64_t pointer = 0;
    HeapBlock block = in_allocator ? judge_allocator_failure(&heap, call, cause->message)
                                   : judge_suspects(&heap, &suspects, &pointer);
    if (!block.state && holder && !in_allocator) {
        HeapBlock held = heap_block_at(&heap, holder, LOOK_BRIEFLY);
        if (held.state == BLOCK_FREED && held.extent.address == holder) {
            block = held;
            pointer = holder;
        }
    }
    if (!block.state && may_be_link)
        block = freed_block_with_link(&heap, bad);
    CLEANUP(classes_free) Classes classes = {&analysis->process, &analysis->report.arena};
    return block.state ? describe_block(&classes, &block, pointer) : (BlockReport){0};
}

void find_block(Analysis *analysis)
{
    Dump *dump = analysis->process.dump;
    const Cause *cause = &analysis->cause;
    BlockReport *block = &analysis->report.crash.block;
    const Module *libc = find_glibc(dump);
    if (dump->slim_note.size) {
        *block = block_read(dump->slim_verdict, &analysis->report.arena);
    } else if (libc && !dump->lacks_heap && !dump->log) {
        ReadLog *copied = TAKE(dump->copied);
        *block = ask_heap(analysis, libc);
        dump->copied = copied;
    }
    for (size_t i = cause->suspect_count; block->offset && i--;) {
        if (cause->suspects[i].value == block->address + (uint64_t)*block->offset)
            block->expression = cause->suspects[i].expression ?: block->expression;
    }
}
