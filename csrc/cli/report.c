#include "cli/report.h"

#include "cli/latest.h"
#include "dump/crash_log.h"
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

static bool wants_all_crashes(const Job *job)
{
    return same_text(job->arguments.crash, "all");
}

static bool choose_crash(const Job *job, Dump *dump, Error *error)
{
    const char *wanted = job->arguments.crash;
    size_t count = dump->crashes.count ?: 1;
    if (!wanted)
        return true;
    size_t number = same_text(wanted, "last") ? count : strtoul(wanted, NULL, 10) ?: 1;
    if (number > count)
        return FAIL(error, ERROR_USAGE, "has %zu crash%s; give --crash a number up to that", count,
                    count == 1 ? "" : "es");
    if (dump->log)
        crash_log_choose(dump, number - 1);
    return true;
}

static bool make(Job *job, ReportOptions options, Made *made, Error *error)
{
    Host *host = &job->host;
    const char *path = dump_of(job);
    if (!path && !host->has_target)
        return FAIL(error, ERROR_USAGE, "name a dump, or - for standard input");
    if (job->arguments.full && job->arguments.crash)
        return FAIL(error, ERROR_USAGE,
                    "--crash is for logs, which have no variables; leave out --full");
    if (!path || job->arguments.full)
        return host->ask_python(job, NULL, &made->analysis.report, error);
    if (!(made->dump = dump_open(path, &host->progress, error)) ||
        !choose_crash(job, made->dump, error))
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

static void render(Job *job, Report *report)
{
    if (same_text(job->arguments.format, "json")) {
        render_report_json(report, &job->result);
    } else {
        Excerpt excerpt = find_excerpt(report, &job->session, &job->host.progress);
        render_report(terminal_of(job), report, job->arguments.all, &excerpt);
    }
    job->status = (Status)max_u64(job->status, status_of(job, report));
}

/* `made` has the first. As JSON, they are an array. */
static bool render_all_crashes(Job *job, Made *made, ReportOptions options, Error *error)
{
    bool as_json = same_text(job->arguments.format, "json");
    size_t count = made->dump && made->dump->log ? made->dump->crashes.count : 1;
    options.noise = job->noise;
    for (size_t i = 0; i < count; i++) {
        if (i) {
            analysis_free(&made->analysis);
            crash_log_choose(made->dump, i);
            if (!report_make(&made->analysis, made->dump, &job->session, &options,
                             &job->host.progress, error))
                return false;
        }
        if (as_json)
            text_add(&job->result, i ? ",\n" : "[\n");
        else
            text_printf(&job->result, "%sCrash %zu of %zu\n", i ? "\n" : "", i + 1, count);
        render(job, &made->analysis.report);
    }
    text_add(&job->result, as_json ? "]\n" : "");
    return true;
}

bool run_report(Job *job, Error *error)
{
    Arguments *arguments = &job->arguments;
    if (wants_json(arguments))
        arguments->format = "json";
    AUTO_CLOSE int latest = -1;
    CLEANUP(made_free) Made made = {0};
    ReportOptions options = {.with_environment = arguments->env};
    if ((arguments->latest && !take_latest(job, &latest, error)) ||
        !make(job, options, &made, error))
        return false;
    if (!wants_all_crashes(job))
        render(job, &made.analysis.report);
    else if (!render_all_crashes(job, &made, options, error))
        return false;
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
