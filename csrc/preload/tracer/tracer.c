#include "preload/tracer/tracer.h"

#define STRING_OF(text) #text
#define STRING(macro) STRING_OF(macro)

__attribute__((used)) RingRoot gdbext_ring_root;
THREAD_LOCAL Thread *gdbext_thread;

// clang-format off
__asm__(".pushsection .note.gdbext, \"a\", %note\n"
        ".balign 4\n"
        ".long 2f - 1f, 4, " STRING(RING_NOTE_TYPE) "\n"
        "1: .asciz \"" RING_NOTE_OWNER "\"\n"
        "2: .balign 4\n"
        ".long gdbext_ring_root - .\n"
        ".popsection");
// clang-format on
