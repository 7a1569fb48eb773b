#include "cli/report.h"

#include "cli/latest.h"
#include "dump/open.h"
#include "render/json.h"
#include "render/modules.h"
#include "render/text.h"
#include "report/report.h"

/* A report, and the dump that its strings may belong to. */
typedef struct {
    Dump *dump;
    Analysis analysis;
} Made;

static void made_free(Made *made)
{
    analysis_free(&made->analysis);
    dump_close(made->dump);
}

static bool make(Job *job, ReportOptions options, Made *made, Error *error)
{
    Host *host = &job->host;
    const char *path = dump_of(job);
    if (!path && !host->has_target)
        return FAIL(error, ERROR_USAGE, "name a dump, or - for standard input");
    if (!path || job->arguments.full)
        return host->ask_python(job, NULL, &made->analysis.report, error);
    if (!(made->dump = dump_open(path, &host->progress, error)))
        return fail_about_dump(path, error);
    if (made->dump->is_saved_report)
        return host->ask_python(job, made->dump, &made->analysis.report, error);
    options.noise = job->noise;
    return report_make(&made->analysis, made->dump, &job->session, &options, &host->progress,
                       error);
}

static Status status_of(const Job *job, const Report *report)
{
    bool crashed = report->crash.kind != KIND_SNAPSHOT;
    return status_for(job->arguments.fail_on, crashed, crashed, !report->complete);
}

static bool take_latest(Job *job, int *core, Error *error)
{
    if (dump_of(job))
        return FAIL(error, ERROR_USAGE, "name a dump or give --latest, not both");
    if ((*core = open_latest_core(job->arguments.latest, &job->host, error)) < 0)
        return false;
    const char *path = arena_printf(&job->arena, "/proc/self/fd/%d", *core);
    return (path && VEC_PUSH(&job->arguments.operands, path)) || fail_memory(error);
}

bool run_report(Job *job, Error *error)
{
    Arguments *arguments = &job->arguments;
    if (wants_json(arguments))
        arguments->format = "json";
    AUTO_CLOSE int latest = -1;
    CLEANUP(made_free) Made made = {0};
    if ((arguments->latest && !take_latest(job, &latest, error)) ||
        !make(job, (ReportOptions){.with_environment = arguments->env}, &made, error))
        return false;
    Report *report = &made.analysis.report;
    if (same_text(arguments->format, "json")) {
        render_report_json(report, &job->result);
    } else {
        Excerpt excerpt = find_excerpt(report, &job->session, &job->host.progress);
        render_report(terminal_of(job), report, arguments->all, &excerpt);
    }
    job->status = status_of(job, report);
    return !job->host.reported || job->host.reported(job, error);
}

bool run_modules(Job *job, Error *error)
{
    bool needs_verdict = status_for(job->arguments.fail_on, true, true, true) != STATUS_DONE;
    CLEANUP(made_free) Made made = {0};
    if (!make(job, (ReportOptions){.all_modules = true, .only_modules = !needs_verdict}, &made,
              error))
        return false;
    if (same_text(job->arguments.format, "json"))
        render_modules_json(&made.analysis.report, &job->result);
    else
        render_modules(&job->result, &made.analysis.report);
    job->status = status_of(job, &made.analysis.report);
    return true;
}
