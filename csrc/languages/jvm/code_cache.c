#include "languages/jvm/code_cache.h"

#include "base/text.h"

enum {
    HEAPS_MAX = 8,
    FREE_SEGMENT = 0xff,
    SHIFT_MAX = 12,
    HOPS_MAX = 4096,
    KIND_MAX_BYTES = 64,
    SYMBOL_MAX_BYTES = 2048,
    FRAME_WORDS_MAX = 1 << 16,
};

/* A heap's map has a byte for each segment: how many to go back, towards the first of its block. */
static uint64_t blob_in_heap(Dump *dump, const uint64_t *of, uint64_t heap, uint64_t address)
{
    uint64_t memory = heap + of[JVM_HEAP_MEMORY], low = dump_word(dump, memory + of[JVM_SPACE_LOW]);
    if (address < low || address >= dump_word(dump, memory + of[JVM_SPACE_HIGH]))
        return 0;
    uint64_t map = dump_word(dump, heap + of[JVM_HEAP_MAP] + of[JVM_SPACE_LOW]);
    uint64_t shift = min_u64(dump_uint(dump, heap + of[JVM_HEAP_SHIFT], 4), SHIFT_MAX), back;
    uint64_t segment = (address - low) >> shift;
    for (size_t hops = 0; hops < HOPS_MAX; hops++, segment -= back) {
        if (!dump_read_uint(dump, map + segment, 1, &back) || back == FREE_SEGMENT ||
            back > segment)
            break;
        if (!back)
            return low + (segment << shift) + of[JVM_BLOCK_HEADER_SIZE];
    }
    return 0;
}

static uint64_t blob_at(Dump *dump, const JvmLayout *layout, uint64_t address)
{
    const uint64_t *of = layout->of;
    if (!layout->has[JVM_HEAPS])
        return blob_in_heap(dump, of, dump_word(dump, of[JVM_ONE_HEAP]), address);
    uint64_t list = dump_word(dump, of[JVM_HEAPS]), found = 0;
    uint64_t items = dump_word(dump, list + of[JVM_LIST_ITEMS]);
    uint64_t count = min_u64(dump_uint(dump, list + of[JVM_LIST_LENGTH], 4), HEAPS_MAX);
    for (uint64_t i = 0; i < count && !found; i++)
        found = blob_in_heap(dump, of, dump_word(dump, items + i * dump->arch->word), address);
    return found;
}

bool find_blob(Process *process, const JvmLayout *layout, uint64_t address, Arena *arena,
               Blob *blob)
{
    Dump *dump = process->dump;
    const uint64_t *of = layout->of;
    uint64_t at = blob_at(dump, layout, address);
    uint64_t name = at ? dump_word(dump, at + of[JVM_BLOB_NAME]) : 0;
    *blob = (Blob){name ? process_string(process, name, KIND_MAX_BYTES, arena) : NULL};
    if (!blob->name)
        return false;
    if (ends_with(blob->name, "nmethod"))
        blob->method = dump_word(dump, at + of[JVM_BLOB_METHOD]);
    uint64_t words = dump_uint(dump, at + of[JVM_BLOB_FRAME_WORDS], 4);
    blob->frame_size = words <= FRAME_WORDS_MAX ? words * dump->arch->word : 0;
    uint64_t code = layout->has[JVM_BLOB_CODE]
                        ? dump_word(dump, at + of[JVM_BLOB_CODE])
                        : at + dump_uint(dump, at + of[JVM_BLOB_CODE_OFFSET], 4);
    /* It has 16 bits in newer versions, and is -1 if the frame is never known to be complete. */
    blob->body = code + dump_uint(dump, at + of[JVM_BLOB_PROLOGUE_SIZE], 2);
    return true;
}

/* Appends "shop/Cart" as "shop.Cart", and a lambda's "Cart$$Lambda+0x7f12…" without its address. */
static bool append_symbol(Dump *dump, const uint64_t *of, uint64_t symbol, Text *name)
{
    char text[SYMBOL_MAX_BYTES + 1];
    size_t length = symbol ? dump_uint(dump, symbol + of[JVM_SYMBOL_LENGTH], 2) : 0;
    if (!length || length > SYMBOL_MAX_BYTES ||
        dump_read(dump, symbol + of[JVM_SYMBOL_TEXT], text, length) != length)
        return false;
    text[length] = '\0';
    for (size_t i = 0; i < length; i++) {
        if ((unsigned char)text[i] < ' ')
            return false;
        text[i] = (char)(text[i] == '/' ? '.' : text[i]);
    }
    text_append(name, text, (size_t)((strstr(text, "+0x") ?: text + length) - text));
    return true;
}

const char *java_method_name(Dump *dump, const JvmLayout *layout, uint64_t method, Arena *arena)
{
    const uint64_t *of = layout->of;
    uint64_t part = dump_word(dump, method + of[JVM_METHOD_CONSTANT_PART]);
    uint64_t pool = dump_word(dump, part + of[JVM_METHOD_POOL]);
    uint64_t class = dump_word(dump, pool + of[JVM_POOL_CLASS]);
    uint64_t index = dump_uint(dump, part + of[JVM_METHOD_NAME_INDEX], 2);
    AUTO_FREE Text name = {0};
    if (!append_symbol(dump, of, dump_word(dump, class + of[JVM_CLASS_NAME]), &name))
        return NULL;
    text_add(&name, ".");
    uint64_t slot = pool + of[JVM_POOL_HEADER_SIZE] + index * dump->arch->word;
    return append_symbol(dump, of, dump_word(dump, slot), &name) ? arena_strdup(arena, name.bytes)
                                                                 : NULL;
}
