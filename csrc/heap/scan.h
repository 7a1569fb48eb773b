/* Makes an outline from a process's memory, in one pass from the lowest address up.
 *
 * A compressed core is scanned while it is first decoded. Its arenas are recorded near its end, so
 * that scan has to guess where the regions are. If a guess proves wrong, the core is read again. */
#pragma once

#include "heap/damage.h"
#include "heap/outline.h"

/* Blocks that follow each other, in granules. */
typedef struct {
    uint64_t start, end;
    uint64_t mapped_size; /* of its only block, if that is a mapping of its own; else 0 */
} Run;

/* Where a walk met an impossible header, or a free chunk with bad links. */
typedef struct {
    Trail trail;
    Damage damage;
} Break;

typedef struct {
    Outline outline;
    VEC(Run) runs;
    VEC(Break) breaks;
    uint64_t more_breaks; /* than are kept */
    uint64_t unused;      /* bytes in top chunks */
    uint64_t unwalked;    /* bytes of the regions in which no block could be told */
    bool lacks_vtables;   /* there were more than can be told apart */
    struct Scanner *scanner;
} Scan;

/* Call on a zeroed Scan, between dump_open_bytes and dump_recognise. It is optional. */
void scan_while_loading(Scan *scan, Dump *dump);
MUST_USE bool scan_finish(Scan *scan, const GlibcHeap *heap, Error *error);
void scan_free(Scan *scan);

/* A block's first word as far as free lists need it: 0 unless it may be a link or a pointer. */
uint64_t scan_first_word(const Scan *scan, uint64_t block, uint64_t address);
