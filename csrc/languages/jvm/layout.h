/* Where HotSpot keeps what is read of it. libjvm exports tables that say so, for jhsdb. */
#pragma once

#include "process/process.h"

typedef enum {
    JVM_HEAPS,    /* the address of a pointer to the list of code heaps */
    JVM_ONE_HEAP, /* in JDK 8, to the only one */
    JVM_LIST_LENGTH,
    JVM_LIST_ITEMS,
    JVM_HEAP_MEMORY,
    JVM_HEAP_MAP,
    JVM_HEAP_SHIFT,
    JVM_SPACE_LOW,
    JVM_SPACE_HIGH,
    JVM_BLOB_CODE,        /* a pointer, in JDK 9 to 22 */
    JVM_BLOB_CODE_OFFSET, /* in the others */
    JVM_BLOB_NAME,
    JVM_BLOB_FRAME_WORDS,
    JVM_BLOB_PROLOGUE_SIZE,
    JVM_BLOB_METHOD,
    JVM_METHOD_CONSTANT_PART,
    JVM_METHOD_POOL,
    JVM_METHOD_NAME_INDEX,
    JVM_POOL_CLASS,
    JVM_CLASS_NAME,
    JVM_SYMBOL_LENGTH,
    JVM_SYMBOL_TEXT,
    JVM_POOL_HEADER_SIZE,
    JVM_BLOCK_HEADER_SIZE,
    JVM_FACT_COUNT,
} JvmFact;

/* Offsets of fields, unless a fact's name or comment says otherwise. */
typedef struct {
    uint64_t of[JVM_FACT_COUNT];
    bool has[JVM_FACT_COUNT];
} JvmLayout;

/* False unless the tables have all that is needed. */
bool read_jvm_layout(Process *process, const Module *jvm, JvmLayout *layout);
