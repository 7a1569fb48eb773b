/* The `gdbext` executable. It runs the commands of commands.c itself, and starts Python for others.
 */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/auxv.h>

#include "archive/library.h"
#include "cli/commands.h"
#include "cli/listing.h"
#include "cli/output.h"
#include "cli/parse.h"
#include "cli/progress_line.h"
#include "cli/standalone.h"
#include "dump/open.h"
#include "io/files.h"
#include "render/terminal.h"

/* Where pip puts them, from this file's own directory; see setup.py. */
#define PYTHON_FRONT ".gdbext-python"
#define FETCHER "../libexec/gdbext/gdbext-fetch"
#define LIBARCHIVE "../libexec/gdbext/libgdbext-archive.so"

static volatile sig_atomic_t is_interrupted;

static void say(void *context, const char *line)
{
    AUTO_FREE Text text = {0};
    show_progress(NULL, 0, 0);
    paint((Terminal){&text}, PLAIN, line);
    fprintf(stderr, "%s\n", text.failed ? OUT_OF_MEMORY : text_string(&text));
}

/* pipx links to the executable from elsewhere. */
static const char *beside_executable(const char *name, char path[PATH_MAX])
{
    static char own[PATH_MAX];
    if (!*own && !realpath((const char *)getauxval(AT_EXECFN), own))
        own[0] = '\0';
    snprintf(path, PATH_MAX, "%.*s%s", folder_length(own), own, name);
    return *own ? path : "";
}

/* Python ignores these signals before any of its code can look, and `gdbext run` has to give the
 * program the dispositions that it would have had: systemd starts services with SIGPIPE ignored. */
static void note_ignored_signals(void)
{
    struct sigaction pipe, size;
    sigaction(SIGPIPE, NULL, &pipe);
    sigaction(SIGXFSZ, NULL, &size);
    char names[32];
    snprintf(names, sizeof names, "%s %s", pipe.sa_handler == SIG_IGN ? "SIGPIPE" : "",
             size.sa_handler == SIG_IGN ? "SIGXFSZ" : "");
    setenv("_GDBEXT_IGNORED", names, true);
}

static bool start_python(char **words, Error *error)
{
    char path[PATH_MAX];
    if (IS_STANDALONE)
        return FAIL(error, ERROR_SYSTEM,
                    "this static build has only " STANDALONE_COMMANDS
                    ", without --full and saved reports; for everything else, " FULL_INSTALLATION);
    if (words[1] && same_text(words[1], "run"))
        note_ignored_signals();
    execv(beside_executable(PYTHON_FRONT, path), words);
    return FAIL(error, ERROR_SYSTEM,
                "this needs Python, but %s cannot be run: %s; link to the installed gdbext instead "
                "of copying it, or install it again",
                path, strerror(errno));
}

static bool show_help(char **words, const char *called_as, const Syntax *syntax, Error *error)
{
    if (!IS_STANDALONE)
        return start_python(words, error);
    AUTO_FREE Text help = {0};
    standalone_help(called_as, syntax, &help);
    return write_output(NULL, &help, error);
}

static bool ask_python(Job *job, const Dump *saved, Report *report, Error *error)
{
    char **words = job->host.context;
    if (!saved || !saved->was_piped)
        return start_python(words, error);
    /* The pipe has been read, so Python gets its content as standard input. */
    AUTO_FREE Text content = {0};
    dump_content(saved, &content);
    int copy = open_in_memory("report");
    if (attempt_failed() || !write_at(copy, 0, content.bytes, content.size) ||
        dup2(copy, STDIN_FILENO) < 0)
        return fail_memory(error);
    for (char **word = words; *word; word++)
        *word = *word == dump_of(job) ? "-" : *word;
    return start_python(words, error);
}

static bool write_result(Job *job, const Text *result, Error *error)
{
    return write_output(NULL, result, error);
}

static void on_interrupt(int number)
{
    is_interrupted = true;
}

static bool update(void *job, const char *activity, uint64_t done, uint64_t total)
{
    if (!((Job *)job)->host.is_streaming)
        show_progress(activity, done, total);
    return !is_interrupted;
}

static void set_up_process(void)
{
    /* A closed one would go to the next file that is opened. This way, using it still fails. */
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", fd ? O_RDONLY : O_WRONLY) < 0)
            _exit(STATUS_ERROR);
    }
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    struct sigaction before;
    sigaction(SIGINT, &(struct sigaction){.sa_handler = on_interrupt}, &before);
    if (before.sa_handler == SIG_IGN) /* as in a background job */
        sigaction(SIGINT, &before, NULL);
}

static bool run(const Command *command, char **argv, const char *called_as, Job *job, Error *error)
{
    static char libarchive[PATH_MAX];
    char fetcher[PATH_MAX];
    set_up_process();
    job->host = (Host){argv,
                       beside_executable(FETCHER, fetcher),
                       wants_colour(),
                       output_width(),
                       .progress = {update, job},
                       write_result,
                       say,
                       ask_python};
    libarchive_set_path(beside_executable(LIBARCHIVE, libarchive));
    AUTO_VEC Strings words = {0};
    for (char **word = argv + 1; *word; word++) {
        if (!VEC_PUSH(&words, words.count ? *word : called_as))
            return fail_memory(error);
    }
    if (!parse_arguments(command->syntax, &words, &job->arguments, error))
        return false;
    /* `pip install -e` installs no libexec/, but the package has a fetcher of its own. */
    bool lacks_fetcher =
        !IS_STANDALONE && !job->arguments.places.offline && access(fetcher, F_OK) != 0;
    if (job->arguments.help)
        return show_help(argv, called_as, command->syntax, error);
    return job->arguments.full || lacks_fetcher ? start_python(argv, error)
                                                : command_run(command, job, error);
}

static bool run_other(char **argv, Job *job, Error *error)
{
    if (IS_STANDALONE || !is_plain_listing(argv + 1))
        return start_python(argv, error);
    set_up_process();
    job->host.is_streaming = true;
    return run_plain_listing(argv + 1, &(Progress){update, job}, error);
}

/* The kernel frees the rest faster than job_free would. */
static int finish(Job *job, Status status)
{
    downloads_destroy(job->session.downloads);
    return (int)status;
}

int main(int argc, char **argv)
{
    static Job job;
    const Command *command = argc > 1 ? command_named(argv[1]) : NULL;
    char called_as[32];
    snprintf(called_as, sizeof called_as, "gdbext%s%s", command ? " " : "",
             command ? command->name : "");
    static const char version[] = "gdbext " GDBEXT_VERSION "\n";
    Error error = {0};
    if (command ? run(command, argv, called_as, &job, &error)
        : argc > 1 && same_text(argv[1], "--version")
            ? write_output(NULL, &(Text){(char *)version, sizeof version - 1}, &error)
        : argc == 1 || in_word_list("-h --help", argv[1]) ? show_help(argv, called_as, NULL, &error)
                                                          : run_other(argv, &job, &error))
        return finish(&job, job.status);
    char line[sizeof called_as + sizeof error.message + 2];
    snprintf(line, sizeof line, "%s: %s", called_as,
             is_interrupted ? "interrupted" : error.message);
    if (error.code != ERROR_UNREAD)
        say(NULL, line);
    return finish(&job, error.code == ERROR_USAGE ? STATUS_USAGE : STATUS_ERROR);
}
