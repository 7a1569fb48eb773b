#include "cause/fault.h"

#include <signal.h>

#include "cause/abort.h"
#include "cause/address.h"
#include "cause/instruction_set.h"
#include "cause/overflow.h"
#include "cause/pointer.h"
#include "cause/sanitizers.h"
#include "unwind/instruction.h"
#include "unwind/stopped.h"

enum { LONGEST_INSTRUCTION = 15, WIDEST_ACCESS = 512 };

static void conclude(Cause *cause, Kind kind, const char *message)
{
    cause->kind = kind;
    cause->message = message;
}

static bool is_protection_fault(const Signal *signal)
{
    return signal->has_details && signal->code == SI_KERNEL;
}

static bool has_recorded_address(const Signal *signal)
{
    /* x86's alignment check leaves it 0. */
    return signal->has_details && signal->code != SI_KERNEL &&
           !(signal->number == SIGBUS && signal->code == BUS_ADRALN && !signal->address);
}

/* qemu, a handler that raises the signal again, and a general protection fault all leave the
 * address out. The instruction still has it. */
static const Access *failed_access(Dump *dump, const Accesses *accesses, const Signal *signal)
{
    for (const Access *each = accesses->items; each < accesses->items + accesses->count; each++) {
        if (is_protection_fault(signal)
                ? is_refused_outright(dump, each)
                : signal->has_details || may_fail(dump, each, signal->number))
            return each;
    }
    return NULL;
}

bool could_have_faulted(Process *process, const Registers *registers, const Signal *signal)
{
    Accesses accesses = accesses_at(process, registers);
    if (in_system_call(process, registers))
        return false;
    if (!accesses.is_decoded || !dump_is_code(process->dump, registers->pc) ||
        signal->number == SIGILL)
        return true;
    Instruction instruction = instruction_at(process, registers->pc);
    Transfer transfer = instruction.transfer;
    if (signal->number == SIGTRAP)
        return transfer == TRAPS || breakpoint_before(process, registers->pc);
    if (signal->number == SIGFPE)
        return accesses.divides || accesses.is_float;
    /* A jump to a non-canonical address faults before it is taken. */
    bool is_indirect = transfer != GOES_ON && !instruction.target;
    bool returns_well =
        transfer == RETURNS && accesses.count &&
        dump_is_code(process->dump, dump_word(process->dump, accesses.items[0].address));
    if (!accesses.lists_all || accesses.privileged ||
        (is_indirect && !returns_well && process->dump->arch->canonical_bits))
        return true;
    for (size_t i = 0; i < accesses.count; i++) {
        const Access *access = &accesses.items[i];
        if (has_recorded_address(signal) ? signal->address - access->address < WIDEST_ACCESS
                                         : may_fail(process->dump, access, signal->number))
            return true;
    }
    return has_recorded_address(signal) && signal->address - registers->pc < LONGEST_INSTRUCTION;
}

static bool is_in(const Analysis *analysis, const char *functions)
{
    VEC_EACH (frame, &crashed_thread(analysis)->frames) {
        if (frame->physical == analysis->cause.frame &&
            in_word_list(functions, name_of_work(frame)))
            return true;
    }
    return false;
}

/* musl ends a failed check with hlt, or on some processors with a write to address 0. So does
 * glibc's abort if SIGABRT has no effect, as in a container's first process. */
static bool explain_deliberate_fault(Analysis *analysis, const Accesses *accesses)
{
    Cause *cause = &analysis->cause;
    bool traps = cause->signal.number == SIGTRAP;
    bool writes_null = analysis->process.dump->arch->aborts_by_null_store &&
                       (accesses->count ? !accesses->items[0].address
                                        : cause->has_address && !cause->signal.address);
    if (!accesses->halts && !writes_null && !traps &&
        !(is_protection_fault(&cause->signal) && !accesses->is_decoded))
        return false;
    if (is_in(analysis, "abort")) {
        int number = cause->signal.number;
        cause->signal.number = SIGABRT;
        explain_abort(analysis);
        cause->signal.number = number;
    } else if (is_in(analysis, "__stack_chk_fail __stack_chk_fail_local")) {
        conclude(cause, KIND_STACK_SMASHED, "the stack protector found its canary overwritten");
    } else if (!accesses->halts) {
        return false;
    } else if (is_in(analysis,
                     "get_meta get_nominal_size enframe nontrivial_free alloc_slot malloc "
                     "free realloc __libc_malloc_impl __libc_free __libc_realloc")) {
        conclude(cause, KIND_HEAP_CORRUPTION, "one of the allocator's checks failed");
    } else {
        conclude(cause, KIND_TRAP,
                 "a hlt instruction, which musl runs when it finds the heap or a canary damaged");
    }
    cause->has_address = false;
    return true;
}

static const char *describe_unknown_address(const Signal *signal, const Accesses *accesses,
                                            bool transfers)
{
    if (!is_protection_fault(signal))
        return signal->has_details ? "a misaligned access" : UNKNOWN_ACCESS;
    if (transfers)
        return "the target is non-canonical, so the processor did not record it";
    if (accesses->lists_all)
        return "the kernel gave no address, and the addresses that the instruction uses are valid; "
               "a signal frame may have been corrupt";
    return accesses->is_decoded
               ? "the address is non-canonical or misaligned, so the processor did not record it"
               : "the processor recorded no address: it is non-canonical or misaligned, or the "
                 "instruction is one such as hlt that a program may not run";
}

static void explain_lost_return(Analysis *analysis, bool in_code)
{
    const Dump *dump = analysis->process.dump;
    if (dump_is_corrupt(dump)) {
        analysis->cause.kind = KIND_BAD_ACCESS;
        return;
    }
    uint64_t pc = analysis->cause.registers->pc;
    bool among_modules = !in_code && !dump_segment_at(dump, pc) && dump->modules.count &&
                         pc > dump->modules.items[0].start && pc < dump_auxv(dump, AT_RANDOM);
    conclude(&analysis->cause, KIND_STACK_SMASHED,
             among_modules ? "a return address was overwritten, or the code there was unloaded"
                           : "a return address was overwritten");
}

static void explain_memory_fault(Analysis *analysis, const Accesses *accesses)
{
    Cause *cause = &analysis->cause;
    Signal *signal = &cause->signal;
    Dump *dump = analysis->process.dump;
    uint64_t pc = cause->registers->pc;
    /* A fault elsewhere shows that the pc was in code, even if the dump lacks the map. */
    bool in_code = dump_is_code(dump, pc) ||
                   (dump->lacks_map && cause->has_address &&
                    ((signal->address - pc) & dump->code_mask) > LONGEST_INSTRUCTION);
    Transfer transfer = in_code ? instruction_at(&analysis->process, pc).transfer : UNREADABLE;
    const Access *derived =
        in_code && !cause->has_address ? failed_access(dump, accesses, signal) : NULL;
    if (!cause->has_address && (derived || !in_code)) {
        signal->address = derived ? derived->address : pc;
        cause->has_address = true;
    }
    bool bad_target = !cause->has_address && accesses->is_decoded &&
                      (transfer == CALLS || transfer == JUMPS) &&
                      !instruction_at(&analysis->process, pc).target;
    bool refused = derived && is_refused_outright(dump, derived);
    cause->message = cause->has_address ? describe_address(analysis, derived)
                                        : describe_unknown_address(signal, accesses, bad_target);
    if (transfer == RETURNS && !derived && cause->has_address && signal->address >= NULL_REACH)
        conclude(
            cause, KIND_BAD_ACCESS,
            "a return found no stack: it was unmapped, or a saved frame pointer was overwritten");
    else if (crashed_thread(analysis)->stack->smashed == (ptrdiff_t)cause->frame &&
             (!in_code || transfer == RETURNS))
        explain_lost_return(analysis, in_code);
    else if (!in_code || (bad_target && signal->has_details))
        cause->kind = KIND_BAD_CALL;
    else if (!refused && explain_overflow(analysis, accesses))
        return;
    else if (signal->number == SIGBUS && !refused && !is_protection_fault(signal))
        cause->kind = KIND_BUS_ERROR;
    else
        cause->kind = cause->has_address && signal->address < NULL_REACH ? KIND_NULL_DEREFERENCE
                                                                         : KIND_BAD_ACCESS;
}

static void explain_arithmetic(Cause *cause, const Accesses *accesses)
{
    int code = cause->signal.has_details ? cause->signal.code : FAULT_CODE_UNKNOWN;
    if (code == FPE_FLTDIV)
        conclude(cause, KIND_DIVISION_BY_ZERO, "floating-point division by zero");
    else if (code == FPE_INTDIV || accesses->divides)
        conclude(cause, KIND_DIVISION_BY_ZERO,
                 "integer division by zero, or with a result too large, such as INT_MIN / -1");
    else if (code == FAULT_CODE_UNKNOWN && !accesses->is_float)
        conclude(cause, KIND_DIVISION_BY_ZERO,
                 "integer division by zero, or another arithmetic fault; the dump does not tell");
    else
        conclude(cause, KIND_TRAP, "a floating-point exception that the program had enabled");
}

static void explain_trap(Analysis *analysis)
{
    Cause *cause = &analysis->cause;
    const Signal *signal = &cause->signal;
    Transfer transfer = instruction_at(&analysis->process, cause->registers->pc).transfer;
    if (signal->number == SIGTRAP && signal->has_details &&
        (signal->code == TRAP_TRACE || signal->code == TRAP_HWBKPT))
        conclude(cause, KIND_TRAP, "a single step or a watchpoint, with no debugger attached");
    else if (signal->number == SIGTRAP || transfer == TRAPS)
        conclude(cause, KIND_TRAP,
                 trapping_check(analysis)
                     ?: "a trap instruction, such as __builtin_trap, a breakpoint or a check that "
                        "the compiler added");
    else if (transfer == UNREADABLE)
        conclude(cause, KIND_ILLEGAL_INSTRUCTION,
                 "a trap instruction, or one that this processor does not have; the file with its "
                 "code is missing");
    else
        conclude(cause, KIND_ILLEGAL_INSTRUCTION,
                 "this processor does not have the instruction, or does not let a program run it, "
                 "or the bytes are not a valid instruction");
    if (cause->kind == KIND_ILLEGAL_INSTRUCTION)
        explain_instruction_set(analysis);
}

void explain_fault(Analysis *analysis)
{
    Cause *cause = &analysis->cause;
    const Signal *signal = &cause->signal;
    Accesses accesses = accesses_at(&analysis->process, cause->registers);
    cause->has_address = has_recorded_address(signal);
    if (signal->number == SIGFPE) {
        explain_arithmetic(cause, &accesses);
    } else if (signal->number != SIGILL && explain_deliberate_fault(analysis, &accesses)) {
        return;
    } else if (signal->number == SIGILL || signal->number == SIGTRAP) {
        explain_trap(analysis);
    } else if (accesses.privileged && (!cause->has_address || !signal->address)) {
        conclude(cause, KIND_ILLEGAL_INSTRUCTION, "an instruction that only the kernel may run");
        cause->has_address = false;
    } else {
        explain_memory_fault(analysis, &accesses);
        if (is_pointer_fault(cause->kind) && !dump_is_corrupt(analysis->process.dump))
            explain_pointer(analysis, &accesses);
    }
}
