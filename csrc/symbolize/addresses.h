/* addr2line's job: addresses in one file, or offsets in one build. */
#pragma once

#include "find/resolve.h"
#include "symbolize/place.h"

typedef struct {
    const char *executable; /* addresses are those of this ELF file, unless there is a build ID */
    BuildId build_id;       /* offsets count from the start of this module */
    bool is_expected;       /* the input is a list of them, whatever it looks like */
} AddressSpace;

/* Sets the binary and the location of each lookup, whose offset is one of the space's addresses. */
MUST_USE bool locate_addresses(Session *session, const AddressSpace *space, Lookup *lookups,
                               size_t count, Progress *progress, Error *error);

/* Whether these lines hold hexadecimal numbers and nothing else. One without 0x is not enough:
 * a log may start with a pid. */
bool is_address_list(const char *lines, size_t size);
/* Where text goes, a piece at a time. */
typedef struct {
    bool (*write)(void *context, const char *bytes, size_t size, Error *error);
    void *context;
} Sink;

/* Writes the lines, each address with its answer. Counts those that have none. */
MUST_USE bool annotate_addresses(Placer *placer, const AddressSpace *space, const char *lines,
                                 size_t size, Sink sink, size_t *unknown, Error *error);

/* Appends which build has no symbols, where they were looked for, and what to do. */
void describe_lack(const Binary *binary, Text *text);
/* Notes what failed in getting its symbols, and returns whether anything did. It may be NULL. */
bool tell_of_failure(Placer *placer, const Binary *binary);
