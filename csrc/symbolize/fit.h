/* Whether a file is the one that a trace's addresses come from, where no build ID says so. */
#pragma once

#include "log/trace.h"
#include "process/process.h"

/* A file, loaded alone in an imagined process so that its code can be read. It must not move. */
typedef struct {
    Binary *binary;
    const ElfFile *file;
    Range code; /* offsets from the module's start, like the next two */
    uint64_t size, entry;
    bool is_fixed; /* not position-independent */
    Dump dump;
    Module module;
    Process process;
} Probe;

/* How unlikely an agreement is by chance, in bits. */
enum { BITS_OF_CALL = 4, BITS_OF_LINK = 8, BITS_OF_NAME = 12 };

typedef struct {
    bool refuted;
    unsigned bits;  /* from code alone */
    unsigned names; /* that agree; a signal's trampoline is as telling */
} Fit;

/* False if the build has no file. */
bool probe_open(Probe *probe, Binary *binary, Progress *progress);

/* Whether a frame's module and offset say where that module starts. */
bool tells_start(const LogFrame *frame);
/* Where the module starts according to the frame's own address and offset. False if this file
 * cannot start there. */
bool probe_start(const Probe *probe, const LogTrace *trace, const LogFrame *frame, uint64_t *start);
/* Tests every frame that would lie in the file if it began at `start`. `module` is the log's name
 * for it, or NULL. */
Fit probe_fit(Probe *probe, const LogTrace *trace, uint64_t start, const char *module);

bool probe_follows_call(Probe *probe, uint64_t offset);
/* Whether `offset` follows a direct call of the function that holds `callee`. */
bool probe_calls(Probe *probe, uint64_t offset, uint64_t callee);
bool probe_is_trampoline(Probe *probe, uint64_t offset);
bool probe_splits_instruction(Probe *probe, uint64_t offset);
/* Whether the symbol at an offset is the one that a log calls `name`. */
bool probe_has_name(Probe *probe, uint64_t offset, const char *name);
