#include "runtime/handler/redact.h"

#include <sys/auxv.h>

#include "runtime/handler/memory.h"

/* Not zero: a return address that an argument has overwritten must still look overwritten. */
enum { FILLER = 'x', RANDOM_SIZE = 16, MAX_PIECES = 3 << (PIECE_BITS - 2) };

/* 0 unless it begins and ends with text, which no pointer does. */
static uint64_t piece_at(uintptr_t address)
{
    uint64_t piece = 0;
    memory_read(address, &piece, sizeof piece);
    return piece >> 56 && piece & 0xff ? piece : 0;
}

static uint64_t *slot_of(Redactor *redactor, uint64_t piece)
{
    size_t index = piece * UINT64_C(0x9e3779b97f4a7c15) >> (64 - PIECE_BITS);
    while (redactor->pieces[index] && redactor->pieces[index] != piece)
        index = (index + 1) % (1 << PIECE_BITS);
    return &redactor->pieces[index];
}

void redactor_prepare(Redactor *redactor, const Maps *maps)
{
    /* The random bytes lie just below the strings, and are a secret themselves. */
    uintptr_t random = getauxval(AT_RANDOM), path = getauxval(AT_EXECFN);
    const SlimMapping *stack = maps_mapping(maps, random);
    if (!stack)
        return;
    redactor->blanks[0] = (SlimRange){random, path};
    redactor->blanks[1] = (SlimRange){path + memory_string_length(path, PATH_MAX), stack->end};
    redactor->searched = (SlimRange){stack->start, random};
    for (uintptr_t at = random + RANDOM_SIZE; at < stack->end && redactor->piece_count < MAX_PIECES;
         at++) {
        uint64_t piece = piece_at(at), *slot = slot_of(redactor, piece);
        if (piece && !*slot) {
            *slot = piece;
            redactor->piece_count++;
        }
    }
}

void redact(Redactor *redactor, uintptr_t address, uint8_t *copy, size_t size)
{
    if (address < redactor->searched.start)
        return;
    for (uintptr_t at = address & -sizeof(uint64_t);
         at < address + size && at < redactor->searched.end; at += sizeof(uint64_t)) {
        uint64_t piece = piece_at(at);
        if (!piece || !*slot_of(redactor, piece))
            continue;
        for (uintptr_t byte = at; byte < at + sizeof piece; byte++)
            if (byte - address < size)
                copy[byte - address] = FILLER;
    }
}
