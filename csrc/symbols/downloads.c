#include "symbols/downloads.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/arena.h"
#include "base/map.h"
#include "base/text.h"

enum { WORKERS = 16, POLL_MS = 100, EXIT_GRACE_MS = 1500 };

struct Download {
    DownloadResult result;
    BuildId id;
    Artifact artifact;
    const char *source;
    DownloadCheck *check;
    size_t server; /* the one to ask now */
    bool running, finished;
    uint64_t done, total;
};

typedef struct {
    pid_t pid; /* 0 until it is started */
    int socket;
    Download *job;
} Worker;

struct Downloads {
    const DownloadOptions *options;
    Arena arena;
    const char **down; /* for each server: why it is not asked again, or NULL */
    Map by_key;
    VEC(Download *) all;
    size_t first_unfinished;
    Worker workers[WORKERS];
};

Downloads *downloads_create(const DownloadOptions *options)
{
    AUTO_FREE Downloads *downloads = options->servers.count ? calloc(1, sizeof *downloads) : NULL;
    if (!downloads)
        return NULL;
    downloads->options = options;
    downloads->down = arena_alloc(&downloads->arena, options->servers.count * sizeof(char *));
    return downloads->down ? TAKE(downloads) : NULL;
}

static bool start_worker(const Downloads *downloads, Worker *worker)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return false;
    AUTO_CLOSE int ours = ends[0], theirs = ends[1];
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, theirs, STDIN_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    char *argv[] = {(char *)downloads->options->fetcher, NULL};
    pid_t pid;
    errno = posix_spawn(&pid, argv[0], &actions, NULL, argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (errno)
        return false;
    *worker = (Worker){pid, take_descriptor(&ours), NULL};
    return true;
}

static void stop_workers(Worker *workers, size_t count)
{
    for (Worker *worker = workers; worker < workers + count; worker++) {
        if (worker->pid)
            close(worker->socket);
    }
    /* A busy one gets a moment to remove its half-written file. */
    uint64_t deadline = monotonic_ms() + EXIT_GRACE_MS;
    for (Worker *worker = workers; worker < workers + count; worker++) {
        while (worker->pid && waitpid(worker->pid, NULL, WNOHANG) == 0) {
            kill(worker->pid, worker->job && monotonic_ms() < deadline ? SIGUSR1 : SIGKILL);
            usleep(200);
        }
        *worker = (Worker){0};
    }
}

void downloads_destroy(Downloads *downloads)
{
    if (!downloads)
        return;
    stop_workers(downloads->workers, WORKERS);
    VEC_EACH (download, &downloads->all)
        VEC_FREE(&(*download)->result.failures);
    VEC_FREE(&downloads->all);
    map_free(&downloads->by_key);
    arena_free(&downloads->arena);
    free(downloads);
}

/* Reports get pasted into public logs, so a URL's user and password stay out of them. */
static const char *public_url(Downloads *downloads, size_t server)
{
    const char *url = downloads->options->servers.items[server].url;
    const char *host = strstr(url, "://");
    host = host ? host + 3 : url;
    const char *at = memrchr(host, '@', strcspn(host, "/"));
    return at ? arena_printf(&downloads->arena, "%.*s%s", (int)(host - url), url, at + 1) : url;
}

static void give_up_on_server(Downloads *downloads, Download *download, const char *why)
{
    const char *url = public_url(downloads, download->server);
    const char *note = url ? arena_printf(&downloads->arena, "%s (%s)", url, why) : NULL;
    if (note)
        (void)VEC_PUSH(&download->result.failures, note);
    download->running = false;
    download->done = download->total = 0;
    download->finished = ++download->server == downloads->options->servers.count;
}

static bool send_request(const Downloads *downloads, Worker *worker, Download *download)
{
    const Server *server = &downloads->options->servers.items[download->server];
    FetchRequest request = {.artifact = download->artifact};
    build_id_hex(&download->id, request.build_id);
    snprintf(request.server, sizeof request.server, "%s", server->url);
    snprintf(request.token, sizeof request.token, "%s", server->token ? server->token : "");
    snprintf(request.cache, sizeof request.cache, "%s", downloads->options->cache);
    snprintf(request.source_path, sizeof request.source_path, "%s",
             download->source ? download->source : "");
    if (!worker->pid && !start_worker(downloads, worker))
        return false;
    /* A worker that has died is noticed by the next poll. */
    send(worker->socket, &request, sizeof request, MSG_NOSIGNAL);
    worker->job = download;
    download->running = true;
    return true;
}

static void dispatch(Downloads *downloads, Download *download)
{
    for (Worker *worker = downloads->workers; !download->finished && !download->running;) {
        if (downloads->down[download->server])
            give_up_on_server(downloads, download, downloads->down[download->server]);
        else if (worker == downloads->workers + WORKERS)
            break;
        else if (worker->job)
            worker++;
        else if (!send_request(downloads, worker, download))
            downloads->down[download->server] =
                arena_printf(&downloads->arena, "cannot run %s: %s", downloads->options->fetcher,
                             strerror(errno))
                    ?: "out of memory";
    }
}

static void receive_reply(Downloads *downloads, Worker *worker)
{
    Download *download = worker->job;
    FetchReply reply;
    if (recv(worker->socket, &reply, sizeof reply, 0) != sizeof reply) {
        stop_workers(worker, 1);
        reply = (FetchReply){FETCH_SERVER_DOWN, .text = "gdbext-fetch failed; run `gdbext doctor`"};
    }
    if (reply.state == FETCH_RUNNING) {
        download->done = reply.done;
        download->total = reply.total;
        return;
    }
    worker->job = NULL;
    if (reply.state == FETCH_SERVER_DOWN)
        downloads->down[download->server] = arena_strdup(&downloads->arena, reply.text);
    if (reply.state != FETCH_FOUND) {
        give_up_on_server(downloads, download, reply.text);
    } else if (download->check && !download->check(reply.text, &download->id)) {
        unlink(reply.text); /* libdebuginfod would serve it again */
        give_up_on_server(downloads, download, "sent another file");
    } else {
        download->result.path = arena_strdup(&downloads->arena, reply.text);
        download->result.server = public_url(downloads, download->server);
        download->finished = true;
    }
}

static void dispatch_all(Downloads *downloads, Download *urgent)
{
    dispatch(downloads, urgent);
    for (size_t i = downloads->first_unfinished; i < downloads->all.count; i++) {
        dispatch(downloads, downloads->all.items[i]);
        if (i == downloads->first_unfinished && downloads->all.items[i]->finished)
            downloads->first_unfinished++;
    }
}

Download *download_start(Downloads *downloads, const BuildId *id, Artifact artifact,
                         const char *source, DownloadCheck *check)
{
    if (!downloads || !id->size)
        return NULL;
    uint64_t key =
        hash_bytes(hash_bytes(artifact, id->bytes, id->size), source, source ? strlen(source) : 0);
    Download *download = map_get(&downloads->by_key, key);
    if (download)
        return download;
    Download fresh = {.id = *id,
                      .artifact = artifact,
                      .check = check,
                      .source = arena_strdup(&downloads->arena, source)};
    download = arena_copy(&downloads->arena, &fresh, sizeof fresh);
    if (!download || !VEC_PUSH(&downloads->all, download))
        return NULL;
    map_put(&downloads->by_key, key, download);
    dispatch(downloads, download);
    return download;
}

const DownloadResult *download_wait(Downloads *downloads, Download *download, const char *label,
                                    Progress *progress)
{
    static const DownloadResult nothing;
    if (!download)
        return &nothing;
    char activity[256];
    snprintf(activity, sizeof activity, "Downloading the %s of %s",
             artifact_name(download->artifact), label);
    for (dispatch_all(downloads, download); !download->finished;
         dispatch_all(downloads, download)) {
        if (!progress_tick(progress, activity, download->done, download->total))
            break;
        struct pollfd sockets[WORKERS];
        for (size_t i = 0; i < WORKERS; i++) {
            const Worker *worker = &downloads->workers[i];
            sockets[i] = (struct pollfd){worker->job ? worker->socket : -1, POLLIN, 0};
        }
        poll(sockets, WORKERS, POLL_MS);
        for (size_t i = 0; i < WORKERS; i++) {
            if (sockets[i].revents)
                receive_reply(downloads, &downloads->workers[i]);
        }
    }
    return &download->result;
}
