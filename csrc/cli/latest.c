#include "cli/latest.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include "io/files.h"
#include "io/paths.h"

enum {
    COMM_MAX = 15, /* the kernel keeps only so many bytes of a process's name */
    STORING_PATIENCE_MS = 20000,
    POLL_US = 250000,
};
static const char CRASH_START[] = "           PID: ";

typedef struct {
    Arena arena;
    const char *match;     /* may be NULL */
    const char *long_name; /* if `match` has only its start */
    const char *failure;   /* what coredumpctl said, if its last run failed */
    char *crash;           /* what `info` says of the newest one */
    bool is_storing;       /* a crash that may be newer */
} Query;

static void query_free(Query *query)
{
    arena_free(&query->arena);
}

static char *content_of(int fd, Arena *arena)
{
    AUTO_FREE Text text = {0};
    if (lseek(fd, 0, SEEK_SET) != 0 || !read_to_end(fd, SIZE_MAX, &text))
        attempt_fail_errno("read", "the answer of coredumpctl");
    return arena_strdup(arena, text_string(&text));
}

/* `option` and `further_match` may be NULL. */
static bool ask(Query *query, const char *option, const char *verb, const char *further_match,
                int output, Error *error)
{
    const char *given[] = {"coredumpctl", "--no-pager", option,       verb,
                           "--",          query->match, further_match};
    const char *words[COUNT_OF(given) + 1] = {0}, **word = words;
    for (size_t i = 0; i < COUNT_OF(given); i++)
        word += (*word = given[i]) != NULL;
    AUTO_VEC Strings variables = {0};
    VEC_ADD(&variables, "SYSTEMD_COLORS=0");
    for (char **variable = environ; *variable; variable++)
        VEC_ADD(&variables, *variable);
    AUTO_CLOSE int complaints = open_in_memory("complaints");
    if (!VEC_PUSH(&variables, NULL) || output < 0 || complaints < 0)
        return fail_memory(error);
    CLEANUP(posix_spawn_file_actions_destroy) posix_spawn_file_actions_t files;
    pid_t child;
    int status, code = posix_spawn_file_actions_init(&files)
        ?: posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO)
        ?: posix_spawn_file_actions_adddup2(&files, complaints, STDERR_FILENO)
        ?: posix_spawnp(&child, words[0], &files, NULL, (char **)words, (char **)variables.items);
    if (code == ENOENT)
        return FAIL(error, ERROR_SETTING, "--latest needs coredumpctl; install systemd-coredump");
    if (code || TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0)
        return FAIL(error, ERROR_SYSTEM, "cannot run coredumpctl: %s; %s", strerror(code ?: errno),
                    next_step(code ?: errno, NULL));
    char *said = content_of(complaints, &query->arena);
    for (size_t length = said ? strlen(said) : 0; length && strchr(". \n", said[length - 1]);)
        said[--length] = '\0';
    const char *last_line = said && strrchr(said, '\n') ? strrchr(said, '\n') + 1 : said;
    query->failure = !status                   ? NULL
                     : last_line && *last_line ? last_line
                                               : "it failed without a message";
    return true;
}

/* The rest of the line of a field, such as `Storage: `; or an empty string. */
static char *field_of(Query *query, const char *crash, const char *label)
{
    static char none[1];
    const char *at = strstr(crash, label);
    at += at ? strlen(label) : 0;
    return at ? arena_strndup(&query->arena, at, strcspn(at, "\n")) ?: none : none;
}

static bool names_program(const char *line, const char *name)
{
    for (const char *at = line; (at = strstr(at, name)); at++) {
        if ((at == line || strchr(" /\"", at[-1])) && strchr(" \"", at[strlen(name)]))
            return true;
    }
    return false;
}

static bool find_newest(Query *query, Error *error)
{
    AUTO_CLOSE int output = open_in_memory("answer");
    if (!ask(query, query->long_name ? NULL : "-1", "info", NULL, output, error))
        return false;
    char *answer = content_of(output, &query->arena);
    if (!answer)
        return fail_memory(error);
    query->is_storing = strstr(field_of(query, answer, "-- Notice: "), "systemd-coredump@");
    query->crash = query->long_name ? NULL : answer;
    /* Long names that start alike, such as order-processing-eu and -us, share their short one. */
    for (char *crash = answer; query->long_name && (crash = strstr(crash, CRASH_START)); crash++) {
        char *end = strstr(crash + 1, CRASH_START) ?: strchr(crash, '\0');
        char *own = arena_strndup(&query->arena, crash, (size_t)(end - crash));
        if (own && (names_program(field_of(query, own, " Executable: "), query->long_name) ||
                    names_program(field_of(query, own, " Command Line: "), query->long_name)))
            query->crash = own;
    }
    query->failure = query->failure ?: query->crash ? NULL : "No match found";
    return true;
}

static bool has_answered(const Query *query, Error *error)
{
    return !query->failure ||
           FAIL(error, ERROR_SETTING, "coredumpctl: %s; see `coredumpctl list`", query->failure);
}

static int open_core(Query *query, Error *error)
{
    /* The stored file is smaller and has the attributes, but may be gone or another user's. */
    char *stored = field_of(query, query->crash, " Storage: "), *state = strrchr(stored, '(');
    if (state && state > stored && ends_with(state, ")") && !strchr(state, '/'))
        state[-1] = '\0';
    AUTO_CLOSE int core = *stored == '/' ? open(stored, O_RDONLY | O_CLOEXEC) : -1;
    if (core >= 0)
        return take_descriptor(&core);
    long pid = strtol(field_of(query, query->crash, " PID: "), NULL, 10);
    const char *this_one = pid ? arena_printf(&query->arena, "COREDUMP_PID=%ld", pid) : NULL;
    /* Without --quiet, a notice could end up in the core. */
    bool dumped = (core = open_scratch(error)) >= 0 &&
                  ask(query, "--quiet", "dump", this_one, core, error) &&
                  has_answered(query, error);
    return dumped ? take_descriptor(&core) : -1;
}

int open_latest_core(const char *match, Host *host, Error *error)
{
    CLEANUP(query_free) Query query = {.match = *match ? match : NULL};
    size_t field = strspn(match, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_");
    if (strchr(match, '/') && !(field && match[field] == '=')) {
        AUTO_FREE char *real = resolve_path(match);
        query.match = arena_printf(&query.arena, "COREDUMP_EXE=%s", real ?: absolute_path(match, &query.arena) ?: match);
    } else if (!strchr(match, '=') && strlen(match) > COMM_MAX) {
        query.long_name = match;
        query.match = arena_printf(&query.arena, "COREDUMP_COMM=%.*s", COMM_MAX, match);
    }
    bool asked = find_newest(&query, error);
    if (asked && query.is_storing)
        host->say(host->context, "systemd is still storing a crash; waiting for it.");
    uint64_t deadline = monotonic_ms() + STORING_PATIENCE_MS;
    while (asked && query.is_storing && monotonic_ms() < deadline) {
        usleep(POLL_US);
        asked = (progress_tick(&host->progress, "", 0, 0) || fail_cancelled(error)) &&
                find_newest(&query, error);
    }
    if (asked && query.is_storing)
        host->say(
            host->context,
            "systemd is still storing a crash, which may be newer than this one; run again later.");
    return asked && has_answered(&query, error) ? open_core(&query, error) : -1;
}
