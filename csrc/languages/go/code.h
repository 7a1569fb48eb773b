/* What the unwinder has to know about an address in Go's code. Each is looked up once. */
#pragma once

#include "languages/go/state.h"

typedef enum {
    CODE_FOREIGN,
    CODE_ORDINARY,
    CODE_INJECTED,     /* a signal handler faked its call: it "returns" to the instruction itself */
    CODE_OUTERMOST,    /* it starts a thread or a goroutine, or has left a goroutine for good */
    CODE_SYSTEM_STACK, /* these two run a goroutine's work on its thread's stack */
    CODE_MORE_STACK,
    CODE_CALLS_C,
    CODE_CALLBACK,    /* it moves a call from C to the goroutine's stack */
    CODE_CALLED_BY_C, /* it has a frame as C functions do */
    CODE_HANDLER,     /* the kernel calls it for a signal */
    CODE_THREAD_START,
    CODE_SETS_SP, /* any other that changes sp by more than the table says */
} CodeKind;

typedef struct {
    const char *name; /* NULL if it is foreign */
    CodeKind kind;
    int32_t frame_size; /* -1 without a table */
    bool is_entry;
    bool has_awaited; /* its first argument is a channel or a lock, and can be read */
} GoCode;

const GoCode *go_code_at(Go *go, uint64_t pc, bool exact);
