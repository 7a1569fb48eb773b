/* The one symboliser: from a build and an offset to functions, files and lines. Results live as
 * long as their Binary. */
#pragma once

#include "find/locate.h"
#include "find/search.h"

typedef struct {
    Binary *binary;
    uint64_t offset;          /* within an instruction: for a return address, one byte before it */
    const Location *location; /* the result; never NULL */
} Lookup;

/* Downloads what is lacking, then resolves all builds side by side. Repeats cost nothing. False if
 * it was cancelled or ran out of memory. */
MUST_USE bool resolve_all(Lookup *lookups, size_t count, Progress *progress, Error *error);

const Location *resolve_one(Binary *binary, uint64_t offset, Progress *progress);
/* The tail calls of the function at `offset`, or NULL unless its debug information lists them all.
 */
const TailCalls *resolve_tail_calls(Binary *binary, uint64_t offset, Progress *progress);

/* `function` is an identity from an earlier visit's `callee`, or NULL for the function that
 * resolve_one gives. Never returns NULL. */
const Visit *resolve_visit(Binary *binary, uint64_t offset, const char *function,
                           Progress *progress);

/* Appends a record about an operand. False if a later run might know better. It runs within
 * attempt_guard, with the build's DWARF open if `with_dwarf` asks for that. */
typedef bool OperandAnalysis(void *context, Binary *binary, Text *record);
/* That record, from the cache if possible. `variant` tells the questions about one offset apart. */
Reader resolve_operand(Binary *binary, uint64_t offset, uint64_t variant, bool with_dwarf,
                       OperandAnalysis *analyse, void *context, Progress *progress);

/* The keys of binary->answers, as the address cache and stand-ins store them. */
typedef enum { ASK_FRAMES, ASK_TAIL_CALLS, ASK_VISIT, ASK_OPERAND } Question;

/* A visit's key is a hash, with this bit set. */
static const uint64_t VISIT_BIT = (uint64_t)1 << 63;
/* So is that of an instruction's operand, with this bit set and the visit's clear. */
static const uint64_t OPERAND_BIT = (uint64_t)1 << 62;

static inline uint64_t key_of(Question question, uint64_t offset)
{
    /* Clamped so that both bits stay clear; no real code has such an offset. */
    return min_u64(offset, (OPERAND_BIT - 1) >> 1) << 1 | question;
}

static inline Question question_of_key(uint64_t key)
{
    return key & VISIT_BIT ? ASK_VISIT : key & OPERAND_BIT ? ASK_OPERAND : (Question)(key & 1);
}

static inline uint64_t offset_of_key(uint64_t key)
{
    return key >> 1;
}

/* `record` (answers.h) must live as long as the binary. */
void resolve_store(Binary *binary, uint64_t key, Reader record);
