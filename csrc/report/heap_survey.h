/* Puts together what `gdbext heap` says. Call survey_free whatever these return. */
#pragma once

#include "heap/census.h"

typedef struct {
    uint64_t pointer;
    BlockReport block; /* its state is 0 if the heap does not tell */
} Answer;

/* Zeroed, it is ready for scan_while_loading or survey_open. */
typedef struct {
    Process process;
    GlibcHeap heap;
    Scan scan;
    Classes classes;
    Census census;
    VEC(BlockReport) damage;
    VEC(Answer) answers;
    Report owner; /* of the warnings and of all text */
} Survey;

/* Fails, saying why, unless the dump has a heap of glibc's. */
MUST_USE bool survey_open(Survey *survey, Dump *dump, Session *session, Progress *progress,
                          Error *error);
MUST_USE bool survey_all(Survey *survey, Error *error);
MUST_USE bool survey_address(Survey *survey, uint64_t address, Error *error);
void survey_free(Survey *survey);
