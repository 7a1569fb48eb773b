/* HotSpot's generated code, which it keeps in "blobs", and the names of Java methods. */
#pragma once

#include "languages/jvm/layout.h"

typedef struct {
    const char *name;    /* of its kind, such as "nmethod", "Interpreter" or "StubRoutines (1)" */
    uint64_t method;     /* that it was compiled from, or 0 */
    uint64_t frame_size; /* with the return address; 0 if it has no fixed one */
    uint64_t body;       /* from this address on, its frame is complete */
} Blob;

bool find_blob(Process *process, const JvmLayout *layout, uint64_t address, Arena *arena,
               Blob *blob);
/* As in "shop.Cart.total". NULL unless there is a method at that address. */
const char *java_method_name(Dump *dump, const JvmLayout *layout, uint64_t method, Arena *arena);
