#include "languages/go/goroutines.h"

#include "base/text.h"
#include "languages/go/code.h"

enum {
    GOROUTINES_MAX = 1 << 24,
    /* The linker sorts variables by size, so small ones lie in this much of their section. */
    SECTION_SEARCHED = 4 << 20,
    G_SIZE_MAX = 512,
    STATUS_BEING_SCANNED = 0x1000,
    REASON_MAX = 64,
    LIST_PIECE = 4096,
};

/* A copy of a section, with zeros for what the dump lacks. */
typedef struct {
    uint8_t *bytes; /* first, so that AUTO_FREE applies */
    uint64_t start;
    size_t count, word;
} Words;

static Words peek_section(Dump *dump, const GoModule *module, Range section)
{
    size_t size = min_u64(section.end - section.start, SECTION_SEARCHED);
    Words words = {allocated(calloc(size + 1, 1)), module->module->start + section.start,
                   .word = dump->arch->word};
    if (!words.bytes)
        return words;
    words.count = size / words.word;
    /* A slim core has only pieces. */
    SEGMENTS_FROM (segment, dump, words.start) {
        uint64_t skip = max_u64(segment->start, words.start) - words.start;
        if (skip >= size)
            break;
        if (words.start + skip < segment->end)
            dump_peek(dump, words.start + skip, words.bytes + skip,
                      min_u64(size - skip, segment->end - (words.start + skip)));
    }
    return words;
}

static uint64_t word_of(const Words *words, size_t index)
{
    uint64_t value = 0;
    if (index < words->count)
        memcpy(&value, words->bytes + index * words->word, words->word);
    return value;
}

bool is_goroutine(Dump *dump, uint64_t address)
{
    return address && dump_word(dump, address + G_SELF * (uint64_t)dump->arch->word) == address;
}

typedef struct {
    uint64_t items, count;
} Slice;

static bool leads_to_goroutine(Dump *dump, uint64_t slot)
{
    uint64_t g = dump_peek_word(dump, slot);
    return g && dump_peek_word(dump, g + G_SELF * (uint64_t)dump->arch->word) == g;
}

/* The last one may not be filled in yet. */
static bool is_list_of_goroutines(Dump *dump, Slice list)
{
    uint64_t word = dump->arch->word, last = list.items + (list.count - 1) * word;
    return leads_to_goroutine(dump, list.items) &&
           (leads_to_goroutine(dump, last) || leads_to_goroutine(dump, last - word));
}

/* runtime.allgs is a slice of pointers to goroutines. runtime.allgptr repeats its pointer, which
 * rules out nearly all other slices before any is followed into the heap. */
static Slice find_list(Dump *dump, const GoModule *module)
{
    AUTO_FREE Words bss = peek_section(dump, module, module->table->bss);
    CLEANUP(map_free) Map first_seen = {0}; /* indices, from 1 */
    size_t best = 0, best_copy = 0, word = bss.word;
    uint64_t longest = 0;
    for (size_t i = 0; i < bss.count; i++) {
        uint64_t items = word_of(&bss, i);
        size_t other = items ? (uintptr_t)map_get(&first_seen, items) : 0;
        if (items && !other)
            map_add(&first_seen, items, (void *)(i + 1));
        const size_t pair[] = {i, other - 1};
        for (size_t k = 0; other && k < COUNT_OF(pair); k++) {
            uint64_t count = word_of(&bss, pair[k] + 1), room = word_of(&bss, pair[k] + 2);
            if (count <= longest || count > room || room > INT32_MAX)
                continue;
            if (is_list_of_goroutines(dump, (Slice){items, count})) {
                longest = count;
                best = pair[k];
                best_copy = pair[!k];
            }
        }
    }
    if (!longest)
        return (Slice){0};
    /* Read again, for a slim core. */
    dump_word(dump, bss.start + best_copy * word);
    dump_word(dump, bss.start + (best + 2) * word);
    return (Slice){dump_word(dump, bss.start + best * word),
                   dump_word(dump, bss.start + (best + 1) * word)};
}

/* The numbers of the reasons change even between patch releases, but every version's array of their
 * words starts with "", "GC assist marking" and "IO wait". */
static uint64_t find_wait_reasons(Process *process, const GoModule *module)
{
    static const char second[] = "GC assist marking", third[] = "IO wait";
    AUTO_FREE Words data = peek_section(process->dump, module, module->table->data);
    for (size_t i = 0; i + 5 < data.count; i++) {
        if (word_of(&data, i + 3) != strlen(second) || word_of(&data, i + 5) != strlen(third) ||
            word_of(&data, i + 1))
            continue;
        char text[sizeof second] = {0};
        uint64_t start = data.start + i * data.word, entries[6];
        process_read(process, word_of(&data, i + 2), text, strlen(second));
        if (same_text(text, second) && dump_read(process->dump, start, entries, 6 * data.word))
            return start;
    }
    return 0;
}

const char *wait_reason_of(Go *go, const Goroutine *goroutine, Arena *arena)
{
    Dump *dump = go->process->dump;
    uint64_t word = dump->arch->word, reasons = goroutine->module->wait_reasons;
    uint64_t entry = reasons + goroutine->wait_reason * 2 * word;
    uint64_t length = reasons ? dump_word(dump, entry + word) : 0;
    return length && length <= REASON_MAX
               ? process_string(go->process, dump_word(dump, entry), length, arena)
               : NULL;
}

static bool starts_in_runtime(Go *go, uint64_t start)
{
    const char *name = go_code_at(go, start, true)->name ?: "";
    return starts_with(name, "runtime.") && !same_text(name, "runtime.main") &&
           !same_text(name, "runtime.corostart");
}

/* With a constant size, the read is one instruction. */
static uint64_t word_at(Reader *reader, size_t position, size_t word)
{
    return word == 8 ? read_uint_at(reader, position, 8) : read_uint_at(reader, position, 4);
}

/* False unless it has the shape of one. */
static bool read_goroutine(Go *go, const GoModule *module, uint64_t address, Goroutine *found)
{
    const GoLayout *layout = module->layout;
    uint8_t bytes[G_SIZE_MAX];
    size_t word = layout->word, size = layout->creator + (START_AFTER_CREATOR + 1) * word;
    Reader g = reader_over(bytes, dump_read(go->process->dump, address, bytes, size));
    uint64_t status = read_uint_at(&g, layout->status, 4) & ~(uint64_t)STATUS_BEING_SCANNED;
    *found = (Goroutine){.status = (uint8_t)status};
    if (g.size < size || status > G_DEAD_EXTRA)
        return false;
    if (status == G_IDLE || status == G_DEAD || status == G_DEAD_EXTRA)
        return true;
    uint64_t m = word_at(&g, G_M * word, word);
    *found =
        (Goroutine){{word_at(&g, G_STACK_LOW * word, word), word_at(&g, G_STACK_HIGH * word, word)},
                    address,
                    read_uint_at(&g, layout->id, 8),
                    module,
                    m ?: word_at(&g, layout->locked_m, word),
                    {word_at(&g, G_SAVED_PC * word, word), word_at(&g, G_SAVED_SP * word, word),
                     word_at(&g, layout->saved_link, word)},
                    word_at(&g, layout->creator, word),
                    .status = (uint8_t)status,
                    .wait_reason = (uint8_t)read_uint_at(&g, layout->wait_reason, 1),
                    .has_thread = m != 0,
                    .is_internal = starts_in_runtime(go, word_at(&g, size - word, word))};
    if (status == G_SYSCALL)
        found->saved = (GoFrame){word_at(&g, layout->syscall_sp + SYSCALL_PC_AFTER_SP * word, word),
                                 word_at(&g, layout->syscall_sp, word)};
    /* One that has not run yet is at the entry of its function. */
    found->saved.exact = go_code_at(go, found->saved.pc, true)->is_entry;
    return word_at(&g, G_SELF * word, word) == address && found->id &&
           found->stack.start < found->stack.end;
}

static bool read_list(Go *go, const GoModule *module, Slice list, Error *error)
{
    Dump *dump = go->process->dump;
    size_t word = dump->arch->word;
    uint8_t bytes[LIST_PIECE];
    Reader piece = {0};
    go->is_cut |= list.count > GOROUTINES_MAX;
    for (size_t i = 0; i < min_u64(list.count, GOROUTINES_MAX); i++) {
        if (!reader_left(&piece)) {
            if (!progress_tick(go->process->progress, "Reading goroutines", i, list.count))
                return fail_cancelled(error);
            size_t size = min_u64(sizeof bytes, (list.count - i) * word);
            piece = reader_over(bytes, dump_read(dump, list.items + i * word, bytes, size));
        }
        Goroutine goroutine;
        uint64_t address = read_uint(&piece, word);
        if (piece.failed) {
            go->damaged += list.count - i;
            break;
        }
        Reader ahead = piece;
        dump_prefetch(dump, word_at(&ahead, piece.position + PREFETCHED * word, word));
        if (!read_goroutine(go, module, address, &goroutine))
            go->damaged++;
        else if (goroutine.address && !VEC_PUSH(&go->goroutines, goroutine))
            return fail_memory(error);
    }
    return true;
}

bool read_goroutines(Go *go, Error *error)
{
    VEC_EACH (module, &go->modules) {
        Slice list = module->layout ? find_list(go->process->dump, module) : (Slice){0};
        if (!list.count)
            continue;
        go->has_list = true;
        module->wait_reasons = find_wait_reasons(go->process, module);
        if (!read_list(go, module, list, error))
            return false;
    }
    VEC_EACH (goroutine, &go->goroutines) {
        if (goroutine->m && !VEC_PUSH(&go->attached, (Attached){goroutine->stack, goroutine}))
            return fail_memory(error);
    }
    return VEC_SORT(&go->attached) || fail_memory(error);
}
