#pragma once

#include "model/analysis.h"

/* The message of the Rust panic on this thread's stack, or NULL. */
const char *panic_message(Process *process, const ThreadReport *thread, Arena *arena);
/* The same, given the frame that called the panic hook. */
const char *panic_payload_in(Process *process, Range frame, Arena *arena);
/* The column that the panic gives for its line in the program's own code, or 0. */
uint32_t panic_column(Process *process, const ThreadReport *thread);
