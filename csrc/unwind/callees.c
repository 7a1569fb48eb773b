#include "unwind/callees.h"

#include "dump/dynamic.h"
#include "elf/relocations.h"

enum { LAZY_STUB_INSTRUCTIONS = 8 };

uint64_t stub_slot(Process *process, uint64_t address, const Instruction *jump)
{
    const Module *module = jump->is_through_got ? dump_module_at(process->dump, address) : NULL;
    uint64_t table = module ? dynamic_address(process->dump, module, DT_PLTGOT) : 0;
    return table ? (table + (uint64_t)jump->got_offset) & process->dump->code_mask : jump->slot;
}

/* False if there is no stub at `address`. `*slot` is 0 for one whose slot cannot be told. */
static bool read_stub(Process *process, uint64_t address, uint64_t *slot)
{
    uint64_t at = address;
    Instruction first = instruction_at(process, at);
    if (first.transfer == GOES_ON && first.length == 4 && !first.amount) /* a landing pad */
        first = instruction_at(process, at += first.length);
    /* The name comes last, since it costs a symbol table. A stub has none, except lld's on POWER.
     */
    if (first.transfer != JUMPS || first.target ||
        (!first.is_through_toc && process_name_at(process, address)))
        return false;
    *slot = stub_slot(process, at, &first);
    return true;
}

uint64_t destination_of(Process *process, const Instruction *transfer)
{
    Dump *dump = process->dump;
    uint64_t slot = transfer->slot;
    if (transfer->target && !read_stub(process, transfer->target, &slot))
        return transfer->target;
    /* A function pointer in a variable may have changed since the call. A PLT stub's slot, or a
     * read-only one, has not. */
    const Segment *segment = dump_segment_at(dump, slot);
    bool fixed =
        transfer->target || (dump_module_at(dump, slot) && segment && !(segment->flags & PF_W));
    return slot && fixed ? dump_code_pointer(dump, slot) : 0;
}

const char *import_called(Process *process, const Instruction *transfer)
{
    uint64_t slot = transfer->slot;
    if (transfer->target && !read_stub(process, transfer->target, &slot))
        return NULL;
    const Module *module = dump_module_at(process->dump, transfer->target ?: slot);
    const ElfFile *file = process_code_file(process, module);
    return file && slot ? elf_file_import(file, slot - module->start) : NULL;
}

uint64_t lazy_binder(Process *process, uint64_t destination)
{
    if (process_name_at(process, destination))
        return 0;
    /* The PLT pushes what the loader needs to know, and jumps through the table's third slot. */
    bool pushed = false;
    uint64_t at = destination;
    for (int i = 0; i < LAZY_STUB_INSTRUCTIONS; i++) {
        Instruction next = instruction_at(process, at);
        if (next.transfer == JUMPS && !next.target)
            return pushed ? dump_word(process->dump, stub_slot(process, at, &next)) : 0;
        if (next.transfer != JUMPS && next.transfer != GOES_ON)
            break;
        pushed |= next.amount < 0;
        at = next.target ?: at + next.length;
    }
    return 0;
}
