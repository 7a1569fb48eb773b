#include "cause/block_note.h"

void block_write(const BlockReport *block, Text *note)
{
    if (!block->state)
        return;
    const uint64_t numbers[] = {block->state,
                                block->address,
                                (uint64_t)block->size,
                                block->offset ? (uint64_t)*block->offset : UINT64_MAX,
                                block->damage,
                                block->previous.address,
                                (uint64_t)block->previous.size};
    text_append(note, numbers, sizeof numbers);
    text_append(note, block->class ?: "", strlen(block->class ?: "") + 1);
    text_append(note, block->previous.class ?: "", strlen(block->previous.class ?: "") + 1);
}

static const char *take_name(Reader *note)
{
    const char *name = read_string(note);
    return name && *name ? name : NULL;
}

BlockReport block_read(Reader note, Arena *arena)
{
    uint64_t state = read_uint(&note, 8);
    BlockReport block = {(BlockState)state, read_uint(&note, 8)};
    block.size = read_int(&note, 8);
    Long offset = read_int(&note, 8);
    uint64_t damage = read_uint(&note, 8);
    block.damage = (Damage)damage;
    block.previous.address = read_uint(&note, 8);
    block.previous.size = read_int(&note, 8);
    block.class = take_name(&note);
    block.previous.class = take_name(&note);
    if (note.failed || !state || state >= BlockState_type.word_count ||
        damage >= Damage_type.word_count)
        return (BlockReport){0};
    block.offset = offset < 0 ? NULL : arena_copy(arena, &offset, sizeof offset);
    return block;
}
