/* Signals from the processor: what the address and the instruction say. */
#include <inttypes.h>
#include <signal.h>

#include "analysis/cause.h"
#include "unwind/instruction.h"

enum { NULL_REACH = 64 << 10, STACK_REACH = 64 << 10 };

static const char *describe_address(Report *report, uint64_t address)
{
    const Dump *dump = report->process.dump;
    const Segment *segment = dump_segment_at(dump, address);
    const Mapping *mapping = dump_mapping_at(dump, address);
    const char *file = mapping ? base_name(mapping->path) : NULL;
    const char *place = "not mapped";
    if (address < NULL_REACH)
        place = "in the null page";
    else if (dump->arch->machine == EM_X86_64 && (uint64_t)sign_extend(address, 48) != address)
        place = "non-canonical, so it never was a pointer";
    else if (dump->lacks_map)
        place = report->cause.signal.number == SIGSEGV && report->cause.signal.code == SEGV_MAPERR
                    ? place
                    : "not accessible in this way";
    else if (report->cause.signal.number == SIGBUS && mapping)
        place = "past the end of the file";
    else if (segment && !segment->flags)
        place = "in a guard page or another mapping without access";
    else if (address == report->cause.registers->pc && (segment || mapping))
        place = "in memory that is not executable";
    else if (segment ? !(segment->flags & PF_W) : mapping != NULL)
        place = "in a read-only mapping";
    else if (segment)
        place = "writable, so it may be misaligned or protected by a key";
    return arena_printf(&report->arena, "address 0x%" PRIx64 " is %s%s%s%s", address, place,
                        file ? " (" : "", file ? file : "", file ? ")" : "");
}

static bool overflows_stack(const Report *report)
{
    const Dump *dump = report->process.dump;
    const Cause *cause = &report->cause;
    const Stack *frames = report->threads.items[0].stack;
    uint64_t sp = cause->registers->value[dump->arch->sp], address = cause->signal.address;
    /* A large frame can jump the guard page, so go by the stack that its caller is on. */
    uint64_t caller_sp =
        cause->frame + 1 < frames->frames.count ? frames->frames.items[cause->frame + 1].sp : sp;
    const Segment *stack = dump_stack_at(dump, max_u64(caller_sp, sp));
    if (!stack) /* Crashpad saves no stack once sp has left it */
        return dump->lacks_map && cause->has_address && address >= NULL_REACH &&
               address - sp + DUMP_PAGE < STACK_REACH;
    if (!cause->has_address)
        return sp < stack->start + (cause->signal.has_details ? 0 : DUMP_PAGE / 4);
    return address < stack->start && address >= NULL_REACH && address + STACK_REACH >= sp;
}

static void explain_memory_fault(Report *report)
{
    Cause *cause = &report->cause;
    const Stack *stack = report->threads.items[0].stack;
    uint64_t pc = cause->registers->pc;
    bool in_code = dump_is_code(report->process.dump, pc);
    Transfer transfer = in_code ? instruction_at(&report->process, pc).transfer : UNREADABLE;
    if (!in_code && !cause->has_address) {
        cause->signal.address = pc;
        cause->has_address = true;
    }
    /* qemu, a handler that raises the signal again, and the processor itself for an address that
     * is not canonical, all leave it out. The instruction still has it. */
    if (!cause->has_address)
        cause->has_address =
            data_address(&report->process, cause->registers, &cause->signal.address);
    if (cause->has_address)
        cause->message = describe_address(report, cause->signal.address);
    else if (cause->signal.has_details)
        cause->message =
            "the address is non-canonical or misaligned, so the processor did not record it";
    if (stack->smashed == (ptrdiff_t)cause->frame && (!in_code || transfer == RETURNS)) {
        cause->kind = KIND_STACK_SMASHED;
        cause->message = "a return address was overwritten";
    } else if (!in_code || (!cause->has_address && cause->signal.has_details &&
                            (transfer == CALLS || transfer == JUMPS))) {
        cause->kind = KIND_BAD_CALL;
    } else if (overflows_stack(report)) {
        cause->kind = KIND_STACK_OVERFLOW;
        cause->message =
            !cause->has_address
                ? "the stack pointer is at the stack's guard"
                : arena_printf(&report->arena, "address 0x%" PRIx64 " is in the stack's guard",
                               cause->signal.address);
    } else if (cause->signal.number == SIGBUS &&
               (cause->has_address || !cause->signal.has_details)) {
        cause->kind = KIND_BUS_ERROR;
    } else {
        cause->kind = cause->has_address && cause->signal.address < NULL_REACH
                          ? KIND_NULL_DEREFERENCE
                          : KIND_BAD_ACCESS;
    }
}

void explain_fault(Report *report)
{
    Cause *cause = &report->cause;
    const Signal *signal = &cause->signal;
    cause->has_address = signal->has_details && signal->code != SI_KERNEL;
    if (signal->number == SIGSEGV || signal->number == SIGBUS) {
        explain_memory_fault(report);
    } else if (signal->number == SIGFPE) {
        bool divides =
            !signal->has_details || signal->code == FPE_INTDIV || signal->code == FPE_FLTDIV;
        cause->kind = divides ? KIND_DIVISION_BY_ZERO : KIND_TRAP;
        cause->message = !divides ? "a floating-point exception that the program had enabled"
                         : signal->code == FPE_FLTDIV
                             ? "floating-point division by zero"
                             : "integer division by zero, or of the lowest integer by -1";
    } else if (signal->number == SIGTRAP ||
               instruction_at(&report->process, cause->registers->pc).transfer == TRAPS) {
        cause->kind = KIND_TRAP;
        cause->message =
            "a trap instruction, as from __builtin_trap or a check that the compiler added";
    } else {
        cause->kind = KIND_ILLEGAL_INSTRUCTION;
        cause->message = "this processor does not have the instruction, or it is not one";
    }
}
