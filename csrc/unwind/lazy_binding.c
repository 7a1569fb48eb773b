#include "unwind/lazy_binding.h"

#include "dump/dynamic.h"
#include "dump/runtimes.h"

enum { BINDER_REACH = 16 << 10, INDEX_MAX = 1 << 20 };
enum { LINK_MAP_DYNAMIC = 2, TABLE_LINK_MAP = 1, TABLE_RESERVED = 3 }; /* in words */

/* Below the return address the PLT pushes an index and its module's link map. Returns where that
 * function's slot in the offset table is, or 0 if they are not there. */
static uint64_t slot_being_bound(Dump *dump, uint64_t return_slot)
{
    uint64_t word = dump->arch->word;
    uint64_t index = dump_peek_word(dump, return_slot - word);
    uint64_t link_map = dump_peek_word(dump, return_slot - 2 * word);
    if (index >= INDEX_MAX || !dump_is_code(dump, dump_peek_word(dump, return_slot)))
        return 0;
    const Module *module =
        dump_module_at(dump, dump_peek_word(dump, link_map + LINK_MAP_DYNAMIC * word));
    uint64_t table = module ? dynamic_address(dump, module, DT_PLTGOT) : 0;
    if (!table || dump_word(dump, table + TABLE_LINK_MAP * word) != link_map ||
        is_loader(dump_module_at(dump, dump_peek_word(dump, return_slot))))
        return 0;
    read_log_add(dump->copied, link_map + LINK_MAP_DYNAMIC * word, word);
    return table + (TABLE_RESERVED + index) * word;
}

static bool is_unbound(Process *process, uint64_t slot)
{
    const Arch *arch = process->dump->arch;
    uint64_t value = dump_word(process->dump, slot);
    if (!process_lacks_code(process, value))
        return lazy_binder(process, value) != 0;
    /* It still points behind the jump in its own stub, where no function starts. */
    return value % arch->lazy_binding.stub_size == arch->lazy_binding.jump_size &&
           dump_module_at(process->dump, value) == dump_module_at(process->dump, slot);
}

static bool holds_word(Dump *dump, Range range, uint64_t value)
{
    while (range.start < range.end && dump_peek_word(dump, range.start) != value)
        range.start += dump->arch->word;
    return range.start < range.end;
}

bool step_out_of_binder(const Gap *gap, Cursor *caller)
{
    Process *process = gap->unwinder->process;
    Dump *dump = process->dump;
    const Registers *registers = &gap->frame->registers;
    uint64_t word = dump->arch->word;
    if (!dump->arch->lazy_binding.stub_size || !is_loader(gap->module))
        return false;
    uint64_t end = min_u64(gap->range.end, gap->range.start + BINDER_REACH);
    uint64_t by_register = 0, by_slot = 0, by_saved_register = 0, saved_count = 0;
    for (uint64_t slot = gap->range.start + 2 * word; slot < end && !by_register; slot += word) {
        uint64_t in_table = slot_being_bound(dump, slot), base = slot - 3 * word;
        if (!in_table)
            continue;
        /* Finished bindings leave the same words behind. In the live one, the resolver's frame
         * register points just below the link map, and the GOT slot is still unbound, unless
         * another thread has bound it. */
        if (base <= gap->range.start ||
            registers->value[dump->arch->lazy_binding.frame_register] == base)
            by_register = slot;
        else if (is_unbound(process, in_table))
            by_slot = by_slot ?: slot;
        else if (holds_word(dump, (Range){gap->range.start, base}, base) && ++saved_count)
            by_saved_register = slot;
    }
    uint64_t found = by_register ?: by_slot ?: saved_count == 1 ? by_saved_register : 0;
    if (!found)
        return false;
    *caller = cursor_at(gap->unwinder, dump_word(dump, found), found + word, TRUST_SCAN);
    caller->after_gap = true;
    return true;
}
