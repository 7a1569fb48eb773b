#include "cause/instruction_set.h"

#include "unwind/instruction.h"

/* Bytes that are no code fit some set by chance: one in 16 random words is in SVE's range. */
static bool is_in_function(Process *process, uint64_t pc)
{
    Range extent;
    return process_extent_at(process, pc, &extent);
}

void explain_instruction_set(Analysis *analysis)
{
    Process *process = &analysis->process;
    const Dump *dump = process->dump;
    uint64_t pc = analysis->cause.registers->pc;
    if (!dump->arch->extension || !is_in_function(process, pc))
        return;
    /* gdb writes only those bits of XCR0 that it knows. */
    Features features = {dump_auxv(dump, AT_HWCAP), dump_auxv(dump, AT_HWCAP2),
                         dump->by_debugger ? 0 : dump->xcr0};
    uint8_t bytes[INSTRUCTION_WINDOW];
    Extension set = dump->arch->extension(dump->arch, code_window(process, pc, bytes), features);
    if (!set.name)
        return;
    analysis->report.crash.instruction_set = (InstructionSet){set.name, set.is_missing};
    analysis->cause.message =
        arena_printf(&analysis->report.arena, "the instruction belongs to %s%s", set.name,
                     set.is_missing ? ", which this processor lacks or the kernel has disabled"
                                    : "; the dump does not show why it was refused");
}
