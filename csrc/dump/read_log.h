/* Which memory was used while a dump was examined, so that a slim core can keep just that. */
#pragma once

#include "base/vec.h"

/* Zeroed, it is empty. Its ranges are in no order until read_log_finish. */
typedef struct {
    Ranges ranges;
    bool failed; /* memory ran out */
} ReadLog;

/* Does nothing if `log` is NULL. */
void read_log_add(ReadLog *log, uint64_t address, uint64_t size);
/* Sorts and merges. False if memory ran out, now or before. */
MUST_USE bool read_log_finish(ReadLog *log);
