#include "cli/commands.h"

#include <stdio.h>

#include "cli/heap.h"
#include "cli/output.h"
#include "cli/parse.h"
#include "cli/progress_line.h"
#include "cli/report.h"
#include "cli/slim.h"
#include "cli/symbolize.h"
#include "layout/slim_core.h"
#include "settings/config.h"

static const Command COMMANDS[] = {
    {"report", &REPORT_SYNTAX, run_report},
    {"modules", &MODULES_SYNTAX, run_modules},
    {"symbolize", &SYMBOLIZE_SYNTAX, run_symbolize},
    {"slim", &SLIM_SYNTAX, run_slim},
    {SLIM_PROCESS_COMMAND, &SLIM_PROCESS_SYNTAX, run_slim_process},
    {"heap", &HEAP_SYNTAX, run_heap},
};

const Command *command_named(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(COMMANDS); i++) {
        if (same_text(COMMANDS[i].name, name))
            return &COMMANDS[i];
    }
    return NULL;
}

static bool prepare(const Command *command, Job *job, Error *error)
{
    const Arguments *arguments = &job->arguments;
    AUTO_VEC Strings inputs = {0};
    VEC_EACH (operand, &arguments->operands)
        VEC_ADD(&inputs, *operand);
    VEC_EACH (place, &arguments->places.symbols)
        VEC_ADD(&inputs, *place);
    VEC_ADD(&inputs, arguments->config ?: "");
    if (command->work == run_symbolize && !arguments->operands.count)
        VEC_ADD(&inputs, "-");
    if (!check_output(arguments->output, &inputs, command->work == run_slim, error) ||
        !load_noise(arguments->config, &job->noise, &job->arena, error) ||
        !session_configure(&job->session, &arguments->places, error) ||
        !session_open_archives(&job->session, &job->host.progress, error) || attempt_failed())
        return false;
    job->session.options.downloads.fetcher = job->host.fetcher;
    session_start(&job->session);
    return true;
}

static bool deliver(Job *job, Error *error)
{
    const char *output = job->arguments.output;
    if (job->partial_file && rename(job->partial_file, job->final_file) != 0)
        return fail_output(output, error);
    job->partial_file = NULL;
    if (job->remark)
        job->host.say(job->host.context, job->remark);
    if (!job->result.size)
        return true;
    return is_standard_stream(output) ? job->host.write(job, &job->result, error)
                                      : write_output(output, &job->result, error);
}

bool command_run(const Command *command, Job *job, Error *error)
{
    Attempt attempt;
    attempt_begin(&attempt);
    bool done = prepare(command, job, error) && command->work(job, error);
    done &= attempt_end(&attempt, error);
    show_progress(NULL, 0, 0);
    done = done && deliver(job, error);
    if (job->partial_file)
        unlink(job->partial_file);
    return done;
}

void job_free(Job *job)
{
    free(job->result.bytes);
    noise_free(&job->noise);
    session_end(&job->session);
    arguments_free(&job->arguments);
    arena_free(&job->arena);
}
