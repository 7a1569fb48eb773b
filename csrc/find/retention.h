/* Which builds a session keeps from one job to the next. Only session.c uses it. */
#pragma once

#include "find/binary.h"
#include "find/downloads.h"

/* Two measures, since a mapped file may be touched in full or hardly at all. */
typedef struct {
    uint64_t allocated, mapped;
} Weight;

typedef struct {
    Map by_identity;
    uint64_t job;     /* binaries of earlier jobs are idle: nothing points to them */
    uint64_t attempt; /* a binary's files are checked when an attempt first uses it */
    Weight largest_job;
} Retention;

/* NULL if there is none, or if a file of it has changed since. */
Binary *retention_find(Retention *retention, uint64_t identity);
/* Takes the binary over, even if it fails. */
MUST_USE bool retention_add(Retention *retention, uint64_t identity, Binary *binary);

/* Drops idle builds until they use little more memory than the largest job did. */
void retention_make_room(Retention *retention);
/* Fails the attempt if a file that it has used was written to meanwhile. */
void retention_verify(const Retention *retention);
/* Also deletes their damaged downloads. */
void retention_drop_failed(Retention *retention, const Downloads *downloads);
void retention_drop_all(Retention *retention);
