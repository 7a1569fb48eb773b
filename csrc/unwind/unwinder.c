#include "unwind/unwinder.h"

/* What all threads together may spend; the first two only where there are no rules. */
enum { INSTRUCTION_BUDGET = 20 << 20, SCAN_BUDGET = 64 << 20, DUMP_FRAMES_MAX = 1 << 24 };

Unwinder unwinder_for(Process *process)
{
    return (Unwinder){process,
                      process->dump,
                      process->dump->arch,
                      .instruction_budget = INSTRUCTION_BUDGET,
                      .scan_budget = SCAN_BUDGET,
                      .frame_budget = DUMP_FRAMES_MAX};
}

void unwinder_free(Unwinder *unwinder)
{
    map_free(&unwinder->sites);
    map_free(&unwinder->walks);
    map_free(&unwinder->returns);
    map_free(&unwinder->tail_chains);
    map_free(&unwinder->exits);
    map_free(&unwinder->landmarks);
    map_free(&unwinder->callbacks);
    map_free(&unwinder->import_names);
    arena_free(&unwinder->arena);
}
