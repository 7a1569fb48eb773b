#include "find/downloads.h"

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
#include "elf/outline.h"

enum { WORKERS = 16, POLL_MS = 100, EXIT_GRACE_MS = 1500 };
/* A server that timed out is skipped for this many times the wait: 50 s after a wait of 5 s. */
enum { REST_FACTOR = 10, SHORTEST_RESTED_WAIT_MS = 100 };

static const uint64_t NO_ROUND = UINT64_MAX;

struct Download {
    DownloadResult result;
    Arena arena;    /* for the result */
    uint64_t round; /* in which it was last asked for */
    BuildId id;
    Artifact artifact;
    const char *source;
    DownloadCheck *check;
    bool takes_pieces;
    Ranges ranges; /* of its pieces, if it asks for those */
    size_t server; /* the one to ask now */
    bool running, finished;
    uint64_t done, total;
};

typedef struct {
    pid_t pid; /* 0 until it is started */
    int socket;
    Download *job;
} Worker;

typedef struct {
    const char *public_url;
    bool is_ailing; /* its last request failed, so the next is not retried */
    uint64_t resting_until_ms;
    char why_resting[128];
} ServerState;

struct Downloads {
    const DownloadOptions *options;
    Arena arena;
    ServerState *servers;
    uint64_t round;
    Map by_key;
    VEC(Download *) queue;
    size_t first_unfinished;
    Worker workers[WORKERS];
};

/* Reports get pasted into public logs, so a URL's user and password stay out of them. */
static const char *public_url(const char *url, Arena *arena)
{
    const char *host = strstr(url, "://");
    host = host ? host + 3 : url;
    const char *at = memrchr(host, '@', strcspn(host, "/"));
    return at ? arena_printf(arena, "%.*s%s", (int)(host - url), url, at + 1) : url;
}

Downloads *downloads_create(const DownloadOptions *options)
{
    size_t count = options->servers.count;
    Downloads *downloads = count ? allocated(calloc(1, sizeof *downloads)) : NULL;
    if (!downloads)
        return NULL;
    downloads->options = options;
    bool ready = (downloads->servers = arena_alloc(&downloads->arena, count * sizeof(ServerState)));
    for (size_t i = 0; ready && i < count; i++)
        ready = (downloads->servers[i].public_url =
                     public_url(options->servers.items[i].url, &downloads->arena));
    if (!ready)
        downloads_destroy(TAKE(downloads));
    return downloads;
}

void downloads_renew(Downloads *downloads)
{
    if (downloads)
        downloads->round++;
}

bool is_download(const DownloadOptions *options, const char *path)
{
    return options->cache && starts_with(path, options->cache) &&
           path[strlen(options->cache)] == '/';
}

void download_discard(const Downloads *downloads, const char *path)
{
    if (downloads && path && is_download(downloads->options, path))
        unlink(path);
}

static bool start_worker(const Downloads *downloads, Worker *worker)
{
    /* Under qemu, posix_spawn would report a missing file only as the helper's exit. */
    if (access(downloads->options->fetcher, X_OK) != 0)
        return false;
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
    /* A busy worker gets a moment to remove its partial download. */
    uint64_t deadline = monotonic_ms() + EXIT_GRACE_MS;
    for (Worker *worker = workers; worker < workers + count; worker++) {
        while (worker->pid && waitpid(worker->pid, NULL, WNOHANG) == 0) {
            kill(worker->pid, worker->job && monotonic_ms() < deadline ? SIGUSR1 : SIGKILL);
            usleep(200);
        }
        *worker = (Worker){0};
    }
}

static void clear_result(Download *download)
{
    VEC_FREE(&download->result.tried);
    VEC_FREE(&download->ranges);
    arena_free(&download->arena);
    download->result = (DownloadResult){0};
}

void downloads_destroy(Downloads *downloads)
{
    if (!downloads)
        return;
    stop_workers(downloads->workers, WORKERS);
    MAP_EACH (slot, &downloads->by_key)
        clear_result(slot->value);
    VEC_FREE(&downloads->queue);
    map_free(&downloads->by_key);
    arena_free(&downloads->arena);
    free(downloads);
}

static void try_next_server(Downloads *downloads, Download *download, FetchState state,
                            const char *why)
{
    const char *note = arena_printf(&download->arena, "%s (%s)",
                                    downloads->servers[download->server].public_url, why);
    if (note)
        VEC_ADD(&download->result.tried, note);
    if (state != FETCH_ABSENT && !download->result.failure)
        download->result.failure = note;
    download->running = false;
    download->done = download->total = 0;
    download->finished = ++download->server == downloads->options->servers.count;
}

static bool send_request(const Downloads *downloads, Worker *worker, Download *download)
{
    const Server *server = &downloads->options->servers.items[download->server];
    FetchRequest request = {download->artifact, downloads->servers[download->server].is_ailing};
    request.takes_pieces = download->takes_pieces;
    VEC_EACH (range, &download->ranges)
        request.ranges[request.range_count++] = *range;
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
        const ServerState *server = &downloads->servers[download->server];
        if (monotonic_ms() < server->resting_until_ms) {
            try_next_server(downloads, download, FETCH_SILENT, server->why_resting);
        } else if (worker == downloads->workers + WORKERS) {
            break;
        } else if (worker->job) {
            worker++;
        } else if (!send_request(downloads, worker, download)) {
            char why[PATH_MAX];
            snprintf(why, sizeof why, "cannot run %s: %s%s", downloads->options->fetcher,
                     strerror(errno),
                     errno == ENOENT ? "; to download, install gdbext's wheel or Debian package"
                                     : "");
            try_next_server(downloads, download, FETCH_FAILED, why);
        }
    }
}

static void judge_server(ServerState *server, const FetchReply *reply)
{
    server->is_ailing = reply->state == FETCH_FAILED || reply->state == FETCH_SILENT;
    if (reply->state == FETCH_SILENT && reply->waited_ms >= SHORTEST_RESTED_WAIT_MS) {
        server->resting_until_ms = monotonic_ms() + REST_FACTOR * reply->waited_ms;
        snprintf(server->why_resting, sizeof server->why_resting, "%.127s", reply->text);
    }
}

/* Without a Content-Length, a truncated transfer looks complete, so inspect the file. */
static const char *why_refused(const char *path)
{
    struct stat status;
    CLEANUP(close_elf_file_at) ElfFile *file = elf_file_open(path);
    AUTO_CLOSE int fd = file ? -1 : open_regular(AT_FDCWD, path, &status);
    return fd >= 0 && is_elf_wreck(fd) ? "sent a file that is cut short or damaged"
                                       : "sent another file";
}

static bool write_outlines(const Download *download, const char *path)
{
    CLEANUP(close_pieces_at) Pieces *pieces = pieces_open(path, true);
    return pieces && build_id_equal(&pieces->id, &download->id) &&
           outline_write(pieces, PART_NAMES) &&
           (download->artifact != ARTIFACT_EXECUTABLE || outline_write(pieces, PART_CODE));
}

/* Replaces the path of the pieces by that of the outline. If they are of no use, the same server is
 * asked for the whole file. */
static bool take_pieces(const Downloads *downloads, Download *download, char path[PATH_MAX])
{
    PartKind kind = download->artifact == ARTIFACT_EXECUTABLE ? PART_CODE : PART_NAMES;
    if (write_outlines(download, path))
        return outline_path(downloads->options->cache, &download->id, kind, path);
    if (!attempt_failed())
        unlink(path);
    download->takes_pieces = download->running = false;
    return false;
}

static void receive_reply(Downloads *downloads, Worker *worker)
{
    Download *download = worker->job;
    FetchReply reply;
    if (recv(worker->socket, &reply, sizeof reply, 0) != sizeof reply) {
        stop_workers(worker, 1);
        reply = (FetchReply){FETCH_FAILED, .text = "gdbext-fetch failed; run `gdbext doctor`"};
    }
    if (reply.state == FETCH_RUNNING) {
        download->done = reply.done;
        download->total = reply.total;
        return;
    }
    worker->job = NULL;
    judge_server(&downloads->servers[download->server], &reply);
    if (reply.state == FETCH_FOUND_PIECES && !take_pieces(downloads, download, reply.text))
        return;
    if (reply.state != FETCH_FOUND && reply.state != FETCH_FOUND_PIECES) {
        try_next_server(downloads, download, reply.state, reply.text);
    } else if (download->check && !download->check(reply.text, &download->id)) {
        const char *why = why_refused(reply.text);
        if (!attempt_failed())
            unlink(reply.text); /* libdebuginfod would serve it again */
        try_next_server(downloads, download, FETCH_FAILED, why);
    } else {
        download->result.path = arena_strdup(&download->arena, reply.text);
        download->result.server = downloads->servers[download->server].public_url;
        download->result.failure = NULL;
        download->result.in_pieces = reply.state == FETCH_FOUND_PIECES;
        download->finished = true;
    }
}

static void dispatch_all(Downloads *downloads, Download *urgent)
{
    dispatch(downloads, urgent);
    for (size_t i = downloads->first_unfinished; i < downloads->queue.count; i++) {
        dispatch(downloads, downloads->queue.items[i]);
        if (i == downloads->first_unfinished && downloads->queue.items[i]->finished)
            downloads->first_unfinished++;
    }
    if (downloads->first_unfinished == downloads->queue.count)
        downloads->first_unfinished = downloads->queue.count = 0;
}

/* A later round tries again after a failure, or if the file was deleted. "Not found" is kept. */
static bool is_outdated(const Downloads *downloads, const Download *download)
{
    const DownloadResult *result = &download->result;
    return download->finished && download->round != downloads->round &&
           (result->failure || (result->path && access(result->path, F_OK) != 0));
}

static uint64_t key_of_download(const Download *wanted)
{
    uint64_t kind = 2 * wanted->artifact + wanted->takes_pieces;
    return hash_string(hash_bytes(kind, wanted->id.bytes, wanted->id.size), wanted->source);
}

/* A new one counts as finished, in no round. */
static Download *find_or_add(Downloads *downloads, Download wanted)
{
    uint64_t key = key_of_download(&wanted);
    Download *download = map_get(&downloads->by_key, key);
    if (download)
        return download;
    wanted.source = arena_strdup(&downloads->arena, wanted.source);
    wanted.finished = true;
    wanted.round = NO_ROUND;
    return map_add_copy(&downloads->by_key, key, &wanted, sizeof wanted, &downloads->arena);
}

static bool enqueue(Downloads *downloads, Download *download, size_t server)
{
    if (!VEC_PUSH(&downloads->queue, download))
        return false;
    download->round = downloads->round;
    download->server = server;
    download->finished = download->running = false;
    dispatch(downloads, download);
    return true;
}

static Download *start_once(Downloads *downloads, Download wanted)
{
    Download *download = downloads && wanted.id.size ? find_or_add(downloads, wanted) : NULL;
    if (!download || (download->round != NO_ROUND && !is_outdated(downloads, download)))
        return download;
    clear_result(download);
    download->takes_pieces = wanted.takes_pieces;
    return enqueue(downloads, download, 0) ? download : NULL;
}

Download *download_start(Downloads *downloads, const BuildId *id, Artifact artifact,
                         const char *source, DownloadCheck *check)
{
    return start_once(
        downloads, (Download){.id = *id, .artifact = artifact, .source = source, .check = check});
}

static bool file_has_build_id(const char *path, const BuildId *id)
{
    CLEANUP(close_elf_file_at) ElfFile *file = elf_file_open(path);
    return file && build_id_equal(&file->build_id, id);
}

Download *download_build(Downloads *downloads, const BuildId *id, Artifact artifact)
{
    bool takes_pieces = downloads && !downloads->options->wants_whole_files;
    return start_once(downloads, (Download){.id = *id,
                                            .artifact = artifact,
                                            .check = file_has_build_id,
                                            .takes_pieces = takes_pieces});
}

/* The one that sent the last ranges or the outline, if this session has asked for them. */
static size_t server_of_pieces(const Downloads *downloads, const Download *ranges)
{
    if (ranges->result.path)
        return ranges->server;
    for (Artifact artifact = ARTIFACT_EXECUTABLE; artifact <= ARTIFACT_DEBUGINFO; artifact++) {
        Download wanted = {.id = ranges->id, .artifact = artifact, .takes_pieces = true};
        const Download *outline = map_get(&downloads->by_key, key_of_download(&wanted));
        if (outline && outline->result.in_pieces)
            return outline->server;
    }
    return 0;
}

const DownloadResult *download_ranges(Downloads *downloads, const BuildId *id, const Ranges *ranges,
                                      const char *label, Progress *progress)
{
    Download *download = find_or_add(
        downloads,
        (Download){.id = *id, .artifact = ARTIFACT_DEBUGINFO, .source = PIECES_IN_STORE});
    /* An earlier call may have been cancelled. */
    const DownloadResult *result = download_wait(downloads, download, label, progress);
    for (size_t next = 0; download && download->finished && next < ranges->count;) {
        size_t server = server_of_pieces(downloads, download);
        clear_result(download);
        while (next < ranges->count && download->ranges.count < FETCH_RANGES_MAX)
            if (!VEC_PUSH(&download->ranges, ranges->items[next++]))
                return result;
        if (!enqueue(downloads, download, server) ||
            !download_wait(downloads, download, label, progress)->path)
            break;
    }
    return result;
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
