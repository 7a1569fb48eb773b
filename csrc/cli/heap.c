#include "cli/heap.h"

#include "dump/open.h"
#include "render/heap.h"

/* A survey, and the dump that it reads until it is freed. */
typedef struct {
    Dump *dump;
    Survey survey;
} Made;

static void made_free(Made *made)
{
    survey_free(&made->survey);
    dump_close(made->dump);
}

static bool open_file(Job *job, const char *path, Made *made, Error *error)
{
    if (!(made->dump = dump_open_bytes(path, &job->host.progress, error)))
        return false;
    if (!job->arguments.addresses.count)
        scan_while_loading(&made->survey.scan, made->dump);
    return dump_recognise(made->dump, error);
}

static bool examine(Job *job, Made *made, Error *error)
{
    if (!survey_open(&made->survey, made->dump, &job->session, &job->host.progress, error))
        return false;
    VEC_EACH (address, &job->arguments.addresses) {
        if (!survey_address(&made->survey, strtoull(*address, NULL, 16), error))
            return false;
    }
    return job->arguments.addresses.count || survey_all(&made->survey, error);
}

bool run_heap(Job *job, Error *error)
{
    const Arguments *arguments = &job->arguments;
    const char *path = dump_of(job);
    CLEANUP(made_free) Made made = {0};
    if (!path && !job->host.has_target)
        return FAIL(error, ERROR_USAGE, "name a core, or - for standard input");
    if (!path && !job->host.open_target(job, &path, &made.dump, error))
        return false;
    if ((path && !open_file(job, path, &made, error)) || !examine(job, &made, error)) {
        /* gdb's path may be only that of a descriptor. */
        const char *name = !dump_of(job) && made.dump ? made.dump->file_name : NULL;
        return fail_about_dump(name ?: path ?: "the process", error);
    }
    if (wants_json(arguments))
        render_heap_json(&made.survey, &job->result);
    else
        render_heap(terminal_of(job), &made.survey, arguments->all);
    return true;
}
