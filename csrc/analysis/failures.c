#include "analysis/failures.h"

#include "symbols/failures.h"

static bool is_system(const Module *module)
{
    return in_system_library(
        &(Frame){.module = module->name, .module_path = module->path ?: module->found_path});
}

static Failure failure_of(const Process *process, const Module *module)
{
    const Binary *binary = process->binaries[module - process->dump->modules.items];
    /* A module that nothing was asked of cannot have changed the result. */
    Failure failure =
        binary && binary->is_needed ? binary_failure(binary, !process->dump->log) : (Failure){0};
    /* libc's symbols are hardly in the lost+found of a folder under --symbols. */
    return failure.is_guess && is_system(module) ? (Failure){0} : failure;
}

void judge_failures(Report *report)
{
    const Process *process = &report->process;
    VEC_EACH (module, &process->dump->modules) {
        const Binary *binary = process->binaries[module - process->dump->modules.items];
        Failure failure = failure_of(process, module);
        if (!failure.place)
            continue;
        AUTO_FREE Text text = {0};
        describe_failure(binary, failure, &text);
        const char *warning = arena_strdup(&report->arena, text_string(&text));
        report->complete = false;
        if (!warning || !VEC_PUSH(&report->warnings, warning))
            return;
        /* A fingerprint is the same with and without the debug information of libc and its like. */
        bool unwinds = binary->code || process_stand_in(process, module) || process->dump->log;
        if (!unwinds || !is_system(module))
            VEC_ADD(&report->failures, warning);
    }
}

bool rule_out_passing_failures(const Process *process, Error *error)
{
    for (size_t i = 0; i < process->dump->modules.count; i++) {
        Failure failure = failure_of(process, &process->dump->modules.items[i]);
        if (failure.may_pass)
            return fail_for(process->binaries[i], failure, error);
    }
    return true;
}
