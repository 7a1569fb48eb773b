#include "preload/handler/index_rules.h"

#include "layout/arm_unwind.h"
#include "preload/handler/memory.h"

enum { ARM_PC = 15 };

static Reader readable(uintptr_t start, size_t size)
{
    return reader_over((const void *)start, memory_extent(start, size));
}

/* No header tells where the table is, but linkers put it in the index's segment. */
static UnwindIndex index_of(const Module *module, const ElfW(Phdr) * rows)
{
    UnwindIndex index = {.rows_address = module->bias + rows->p_vaddr};
    index.rows = readable(index.rows_address, rows->p_memsz);
    index.count = index.rows.size / UNWIND_ROW_SIZE;
    for (size_t i = 0; i < module->segment_count; i++) {
        const ElfW(Phdr) *load = &module->segments[i];
        if (load->p_type == PT_LOAD && rows->p_vaddr - load->p_vaddr < load->p_memsz) {
            index.table_address = module->bias + load->p_vaddr;
            index.table = readable(index.table_address, load->p_memsz);
        }
    }
    return index;
}

bool index_find_rules(const Module *module, uintptr_t address, Rules *rules)
{
    const ElfW(Phdr) *rows = module_segment(module, PT_ARM_EXIDX);
    UnwindIndex index = rows && !module->is_overwritten ? index_of(module, rows) : (UnwindIndex){0};
    IndexedFrame frame;
    if (!unwind_index_read(&index, address, &frame))
        return false;
    size_t row = unwind_index_rows_up_to(&index, address) - 1;
    *rules = (Rules){.cfa = {RULE_IS_REGISTER, frame.base, .value = (intptr_t)frame.callers_sp},
                     .return_register = frame.saved >> ARM_PC & 1 ? ARM_PC : ARCH_RA,
                     .indexed_start = unwind_index_address(&index, row * UNWIND_ROW_SIZE) & ~1U};
    for (size_t i = 0; i < ARM_REGISTERS; i++) {
        if (i < ARCH_REGISTERS && frame.saved >> i & 1)
            rules->registers[i] =
                (Rule){RULE_AT_OFFSET, .value = (intptr_t)(frame.saved_at[i] - frame.callers_sp)};
    }
    rules->registers[ARCH_SP] = (Rule){RULE_IS_OFFSET};
    return true;
}
