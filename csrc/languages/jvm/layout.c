#include "languages/jvm/layout.h"

#include <stdio.h>

#include "base/text.h"

enum { ENTRIES_MAX = 4096, NAME_MAX_BYTES = 64 };

/* Without a field, it is the size of the type. */
static const struct {
    JvmFact fact;
    const char *types, *field;
} SOURCES[] = {
    {JVM_HEAPS, "CodeCache", "_heaps"},
    {JVM_ONE_HEAP, "CodeCache", "_heap"},
    {JVM_LIST_LENGTH, "GrowableArrayBase GenericGrowableArray", "_len"},
    {JVM_LIST_ITEMS, "GrowableArray<int>", "_data"},
    {JVM_HEAP_MEMORY, "CodeHeap", "_memory"},
    {JVM_HEAP_MAP, "CodeHeap", "_segmap"},
    {JVM_HEAP_SHIFT, "CodeHeap", "_log2_segment_size"},
    {JVM_SPACE_LOW, "VirtualSpace", "_low"},
    {JVM_SPACE_HIGH, "VirtualSpace", "_high"},
    {JVM_BLOB_CODE, "CodeBlob", "_code_begin"},
    {JVM_BLOB_CODE_OFFSET, "CodeBlob", "_code_offset"},
    {JVM_BLOB_NAME, "CodeBlob", "_name"},
    {JVM_BLOB_FRAME_WORDS, "CodeBlob", "_frame_size"},
    {JVM_BLOB_PROLOGUE_SIZE, "CodeBlob", "_frame_complete_offset"},
    {JVM_BLOB_METHOD, "nmethod CompiledMethod", "_method"},
    {JVM_METHOD_CONSTANT_PART, "Method", "_constMethod"},
    {JVM_METHOD_POOL, "ConstMethod", "_constants"},
    {JVM_METHOD_NAME_INDEX, "ConstMethod", "_name_index"},
    {JVM_POOL_CLASS, "ConstantPool", "_pool_holder"},
    {JVM_CLASS_NAME, "Klass", "_name"},
    {JVM_SYMBOL_LENGTH, "Symbol", "_length"},
    {JVM_SYMBOL_TEXT, "Symbol", "_body"},
    {JVM_POOL_HEADER_SIZE, "ConstantPool"},
    {JVM_BLOCK_HEADER_SIZE, "HeapBlock"},
};

static uint64_t exported(Process *process, const Module *jvm, const char *table, const char *part)
{
    char name[NAME_MAX_BYTES];
    snprintf(name, sizeof name, "gHotSpotVM%s%s", table, part);
    uint64_t address = process_symbol(process, jvm, name);
    return address ? process_word(process, address) : 0;
}

static const char *name_at(Process *process, uint64_t slot, Arena *arena)
{
    return process_string(process, process_word(process, slot), NAME_MAX_BYTES, arena);
}

static void note_fact(JvmLayout *layout, const char *type, const char *field, uint64_t value)
{
    for (size_t i = 0; i < COUNT_OF(SOURCES); i++) {
        if ((field ? same_text(field, SOURCES[i].field) : !SOURCES[i].field) &&
            in_word_list(SOURCES[i].types, type)) {
            layout->of[SOURCES[i].fact] = value;
            layout->has[SOURCES[i].fact] = true;
        }
    }
}

/* `table` is "Struct", whose entries are fields, or "Type". A static field has an address, and any
 * other an offset. */
static void read_table(Process *process, const Module *jvm, const char *table, JvmLayout *layout)
{
    CLEANUP(arena_free) Arena names = {0};
    bool has_fields = same_text(table, "Struct");
    uint64_t entry = exported(process, jvm, table, "s");
    uint64_t stride = exported(process, jvm, table, "EntryArrayStride");
    uint64_t type_at = exported(process, jvm, table, "EntryTypeNameOffset");
    uint64_t field_at = has_fields ? exported(process, jvm, table, "EntryFieldNameOffset") : 0;
    uint64_t address_at = has_fields ? exported(process, jvm, table, "EntryAddressOffset") : 0;
    uint64_t value_at =
        exported(process, jvm, table, has_fields ? "EntryOffsetOffset" : "EntrySizeOffset");
    for (size_t count = 0; entry && stride && count < ENTRIES_MAX; count++, entry += stride) {
        const char *type = name_at(process, entry + type_at, &names);
        const char *field = has_fields ? name_at(process, entry + field_at, &names) : NULL;
        if (!type || (has_fields && !field))
            return;
        uint64_t address = has_fields ? process_word(process, entry + address_at) : 0;
        note_fact(layout, type, field, address ?: process_word(process, entry + value_at));
    }
}

bool read_jvm_layout(Process *process, const Module *jvm, JvmLayout *layout)
{
    read_table(process, jvm, "Struct", layout);
    read_table(process, jvm, "Type", layout);
    const bool *has = layout->has;
    for (JvmFact fact = 0; fact < JVM_FACT_COUNT; fact++) {
        bool is_one_of_two = fact == JVM_HEAPS || fact == JVM_ONE_HEAP || fact == JVM_BLOB_CODE ||
                             fact == JVM_BLOB_CODE_OFFSET;
        if (!has[fact] && !is_one_of_two)
            return false;
    }
    return (has[JVM_HEAPS] || has[JVM_ONE_HEAP]) &&
           (has[JVM_BLOB_CODE] || has[JVM_BLOB_CODE_OFFSET]);
}
