/* What Rust's default panic hook prints. */
#pragma once

#include "log/open_traces.h"

bool read_rust_line(Scanner *scanner);
/* Whether a panic only follows from another thread's, as that of `join().unwrap()` does. */
bool passes_on_panic(const LogTrace *trace);
