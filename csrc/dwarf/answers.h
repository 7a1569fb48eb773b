/* The results of DWARF lookups, and their encoding in the address cache. */
#pragma once

#include "base/arena.h"
#include "base/reader.h"
#include "base/text.h"

/* Raise it whenever the same debug file would give other answers, or they are encoded otherwise.
 * Those in the address cache and in published pieces are then no longer used. */
enum { ANSWERS_VERSION = 5 };

typedef struct {
    const char *function, *file; /* NULL if unknown */
    uint32_t line;               /* 0 if unknown */
    bool never_returns;
    const char *folder;  /* see namesakes.h; mostly NULL */
    uint32_t first_line; /* of the function; 0 if unknown */
} SourceFrame;

/* Innermost first; all but the last are inlined. There is always at least one. */
typedef struct {
    uint32_t count;
    /* NULL, unless identical functions may share this code. Then it is a NULL-terminated list of
     * their other names. */
    const char **twins;
    SourceFrame frames[];
} Location;

enum { TWINS_LISTED_MAX = 8 };

/* Code that several folded functions share, looked up as one particular function of them. */
typedef struct {
    const char *callee;       /* the identity of the function that is called there, or NULL */
    const Location *location; /* NULL unless the function that was asked for has this code */
} Visit;

/* gcc records where a tail call's jump ends, and clang where it starts. */
typedef struct {
    uint64_t offset;
    bool at_start;
} TailCall;

typedef struct {
    bool complete; /* the compiler promised that there are no others */
    uint32_t count;
    TailCall calls[];
} TailCalls;

/* Its frames are zeroed. NULL when memory runs out. */
Location *location_create(uint32_t count, Arena *arena);
void encode_location(Text *record, const Location *location);
/* Its strings point into the record. NULL if that is empty or damaged. */
const Location *decode_location(Reader record, Arena *arena);

/* Does nothing if the name is listed or the list is full. NULL only marks that twins may exist. */
void location_add_twin(Location *location, const char *name, Arena *arena);

void encode_visit(Text *record, const Visit *visit);
const Visit *decode_visit(Reader record, Arena *arena);

void encode_tail_calls(Text *record, bool complete, const TailCall *calls, size_t count);
const TailCalls *decode_tail_calls(Reader record, Arena *arena);
