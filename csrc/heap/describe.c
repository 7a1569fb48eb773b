#include "heap/describe.h"

BlockReport describe_block(Classes *classes, const HeapBlock *block, uint64_t pointer)
{
    const Extent *own = &block->extent, *previous = &block->previous;
    BlockReport report = {block->state,
                          own->address,
                          (Long)own->size,
                          class_of(classes, own->first_word),
                          .damage = block->damage,
                          .previous = {previous->address, (Long)previous->size,
                                       class_of(classes, previous->first_word)},
                          .unsure = block->is_unsure};
    /* Where a block with an overwritten header ends is not known. */
    Long offset = (Long)(pointer - own->address);
    if (pointer && (!offset || block->state != BLOCK_DAMAGED))
        report.offset = arena_copy(classes->arena, &offset, sizeof offset);
    return report;
}
