#include "preload/handler/redact.h"

#include <sys/auxv.h>

#include "preload/handler/memory.h"

static uint64_t piece_at(uintptr_t address)
{
    uint64_t piece = 0;
    memory_read(address, &piece, sizeof piece);
    return piece;
}

static SlimRange *stack_around(Redactor *redactor, const Maps *maps, uintptr_t address)
{
    const SlimMapping *mapping = maps_mapping(maps, address);
    return mapping ? &redactor->stacks[mapping - maps->mappings] : NULL;
}

void redactor_add_stack(Redactor *redactor, const Maps *maps, SlimRange stack)
{
    SlimRange *known = stack_around(redactor, maps, stack.start);
    if (known && (!known->end || stack.start < known->start))
        known->start = stack.start;
    if (known && stack.end > known->end)
        known->end = stack.end;
}

void redactor_prepare(Redactor *redactor, const Maps *maps)
{
    uintptr_t random = getauxval(AT_RANDOM), path = getauxval(AT_EXECFN);
    const SlimMapping *stack = maps_mapping(maps, random);
    if (!stack)
        return;
    redactor->blanks[0] = (SlimRange){random, path};
    redactor->blanks[1] = (SlimRange){path + memory_string_length(path, PATH_MAX), stack->end};
    *stack_around(redactor, maps, random) = (SlimRange){stack->start, random};
    for (uintptr_t at = random + AT_RANDOM_SIZE; at < stack->end; at++)
        if (!text_pieces_add(&redactor->pieces, piece_at(at)))
            break;
}

void redact(Redactor *redactor, const Maps *maps, uintptr_t address, uint8_t *copy, size_t size)
{
    const SlimRange *stack = stack_around(redactor, maps, address);
    if (!stack)
        return;
    for (uintptr_t at = (address > stack->start ? address : stack->start) & -sizeof(uint64_t);
         at < address + size && at < stack->end; at += sizeof(uint64_t)) {
        uint64_t piece = piece_at(at);
        if (!text_pieces_has(&redactor->pieces, piece))
            continue;
        for (uintptr_t byte = at; byte < at + sizeof piece; byte++)
            if (byte - address < size)
                copy[byte - address] = PIECE_FILLER;
    }
}
