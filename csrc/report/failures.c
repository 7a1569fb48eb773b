#include "report/failures.h"

#include "find/companions.h"
#include "find/failures.h"
#include "fingerprint/roles.h"

/* Never the stand-in that process_binary may give. */
static const Binary *real_binary(const Process *process, const Module *module)
{
    return process->binaries[module - process->dump->modules.items];
}

Failure failure_of(const Process *process, const Module *module)
{
    const Binary *binary = real_binary(process, module);
    /* A module that nothing was asked of cannot have changed the result. */
    Failure failure = binary && binary->is_needed
                          ? binary_failure(binary, !process->dump->lacks_stacks)
                          : (Failure){0};
    /* libc's symbols are hardly in the lost+found of a folder under --symbols. */
    return failure.is_guess && is_system_module(module) ? (Failure){0} : failure;
}

typedef bool FrameTest(const Process *process, const Frame *frame, const Module *module,
                       uint64_t offset);

static bool decides_in_thread(const Analysis *analysis, const ThreadReport *thread,
                              const Module *module, FrameTest *test)
{
    VEC_EACH (frame, &thread->frames) {
        if (is_guest(frame))
            continue;
        uint64_t address = frame_address(&thread->stack->frames.items[frame->physical]);
        if (frame->role != ROLE_HANDLER &&
            dump_module_at(analysis->process.dump, address) == module &&
            test(&analysis->process, frame, module, address - module->start))
            return true;
        /* Any function of a runaway recursion may count. */
        if (frame->role == ROLE_USER && analysis->cause.kind != KIND_STACK_OVERFLOW)
            break;
    }
    return false;
}

/* Whether a frame of the module passes the test, among those that the id may be made of. */
static bool decides(const Analysis *analysis, const Module *module, FrameTest *test)
{
    VEC_EACH (index, &analysis->deciding) {
        if (*index &&
            decides_in_thread(analysis, &analysis->report.threads.items[*index], module, test))
            return true;
    }
    return decides_in_thread(analysis, crashed_thread(analysis), module, test);
}

static bool counts_by_name(const Process *process, const Frame *frame, const Module *module,
                           uint64_t offset)
{
    return frame->role == ROLE_USER || frame->role == ROLE_SHARED;
}

static bool lacks_inlined_calls(const Process *process, const Frame *frame, const Module *module,
                                uint64_t offset)
{
    return (counts_by_name(process, frame, module, offset) || !is_system_module(module)) &&
           lacks_split_unit(process_binary(process, module), offset);
}

static bool is_interpreter(const Process *process, const Frame *frame, const Module *module,
                           uint64_t offset)
{
    return frame->role == ROLE_INTERPRETER;
}

static bool has_code(const Process *process, const Module *module)
{
    return real_binary(process, module)->code || process_stand_in(process, module);
}

/* An id is the same with and without the debug information of libc and its like. That of libsqlite3
 * matters only to a crash inside it. */
static bool puts_id_in_doubt(const Analysis *analysis, const Module *module)
{
    bool unwinds = has_code(&analysis->process, module) || analysis->process.dump->lacks_stacks;
    return !unwinds || !is_system_module(module) || decides(analysis, module, counts_by_name);
}

/* The report is then as good as one made with no server. A disk that fails is another matter, and
 * so is a crash inside the interpreter, whose DWARF names the bad pointer. */
static bool is_harmless(const Analysis *analysis, const Module *module, Failure failure)
{
    const Process *process = &analysis->process;
    return has_code(process, module) && !puts_id_in_doubt(analysis, module) &&
           !decides(analysis, module, is_interpreter) &&
           !binary_is_damaged(real_binary(process, module)) && !(failure.may_pass && failure.cause);
}

void judge_failures(Analysis *analysis)
{
    const Process *process = &analysis->process;
    VEC_EACH (module, &process->dump->modules) {
        const Binary *binary = real_binary(process, module);
        if (binary && binary->lacking.count && decides(analysis, module, lacks_inlined_calls))
            analysis->report.complete = false;
        Failure failure = failure_of(process, module);
        if (!failure.place)
            continue;
        AUTO_FREE Text text = {0};
        describe_failure(binary, failure, &text);
        const char *warning = arena_strdup(&analysis->report.arena, text_string(&text));
        analysis->report.complete &= is_harmless(analysis, module, failure);
        if (!warning || !VEC_PUSH(&analysis->report.warnings, warning))
            return;
        if (puts_id_in_doubt(analysis, module))
            VEC_ADD(&analysis->report.failures, warning);
    }
}

bool rule_out_passing_failures(const Analysis *analysis, Error *error)
{
    const Process *process = &analysis->process;
    for (size_t i = 0; i < process->dump->modules.count; i++) {
        const Module *module = &process->dump->modules.items[i];
        Failure failure = failure_of(process, module);
        if (failure.may_pass && !is_harmless(analysis, module, failure))
            return fail_for(process->binaries[i], failure, error);
    }
    return true;
}
