/* gdbext-fetch: runs libdebuginfod for the engine, which talks to it on standard input.
 *
 * libdebuginfod takes its servers from the environment and asks them all at once, with the same
 * headers. In a process of its own it can be given one server at a time, so a token goes to one
 * server and a dead server is known by name. It also keeps libcurl out of gdb, and removes a
 * half-written download even when gdb is killed. */
#include <dirent.h>
#include <elfutils/debuginfod.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/map.h"
#include "base/parallel.h"
#include "base/progress.h"
#include "base/vec.h"
#include "io/files.h"
#include "symbols/fetch_protocol.h"

enum { DEFAULT_PATIENCE_S = 5, LEAST_PROGRESS = 16 << 10, REPORT_INTERVAL_MS = 100 };

typedef struct {
    uint64_t patience_ms, progressed_at, reported_at;
    long received;
    bool stalled;
    const FetchRequest *request;
    int ended;         /* an event for the watchdog */
    atomic_flag taken; /* by libdebuginfod's first sign of life or by the watchdog, never both */
    bool library_is_alive;
} Transfer;

/* From here on the watchdog stays out. If it came first, it is replacing this process. */
static void take_from_watchdog(Transfer *transfer)
{
    while (!transfer->library_is_alive && atomic_flag_test_and_set(&transfer->taken))
        pause();
    transfer->library_is_alive = true;
}

static int on_progress(debuginfod_client *client, long done, long total)
{
    Transfer *transfer = debuginfod_get_user_data(client);
    take_from_watchdog(transfer);
    uint64_t now = monotonic_ms();
    if (labs(done - transfer->received) >= LEAST_PROGRESS) {
        transfer->received = done;
        transfer->progressed_at = now;
    }
    if (total > 0 && now - transfer->reported_at >= REPORT_INTERVAL_MS) {
        FetchReply reply = {FETCH_RUNNING, (uint64_t)done, (uint64_t)total};
        send(STDIN_FILENO, &reply, sizeof reply, MSG_NOSIGNAL | MSG_DONTWAIT);
        transfer->reported_at = now;
    }
    transfer->stalled =
        transfer->patience_ms && now - transfer->progressed_at >= transfer->patience_ms;
    bool engine_gone = poll(&(struct pollfd){STDIN_FILENO, 0, 0}, 1, 0) > 0;
    return transfer->stalled || engine_gone;
}

/* Waits for any other process that is fetching the same file, so that it is fetched once. */
static int lock_download(const FetchRequest *request)
{
    char path[PATH_MAX + 16];
    snprintf(path, sizeof path, "%s/gdbext.lock", request->cache);
    int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    uint64_t key = hash_bytes(request->artifact, request->build_id, strlen(request->build_id));
    fcntl(fd, F_OFD_SETLKW,
          &(struct flock){.l_type = F_WRLCK, .l_start = (off_t)(key >> 2), .l_len = 1});
    return fd;
}

/* libdebuginfod marks a miss with an empty file, and takes any server error for a miss. */
static void forget_miss(const FetchRequest *request)
{
    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s/%s/%s", request->cache, request->build_id,
             artifact_name(request->artifact));
    struct stat status;
    if (stat(path, &status) == 0 && !status.st_size)
        unlink(path);
}

/* Only the verbose log tells one HTTP status from another. */
static long logged_status(int log)
{
    static const char lead[] = "returned error: ";
    char text[16 << 10] = "";
    const char *found = pread(log, text, sizeof text - 1, 0) > 0 ? strstr(text, lead) : NULL;
    return found ? strtol(found + strlen(lead), NULL, 10) : 0;
}

static FetchReply explain_failure(int code, long status, const Transfer *transfer,
                                  const FetchRequest *request)
{
    FetchReply reply = {.state = FETCH_MISSING};
    if (transfer->stalled || code == ETIME) {
        reply.state = FETCH_SERVER_DOWN;
        snprintf(reply.text, sizeof reply.text,
                 "no answer in %d s; set DEBUGINFOD_TIMEOUT to wait longer",
                 (int)(transfer->patience_ms / 1000));
    } else if (status && status != 404) {
        snprintf(reply.text, sizeof reply.text, "HTTP status %ld%s", status,
                 status == 401 || status == 403 ? "; check its token in GDBEXT_READ_TOKENS" : "");
    } else if (code == ENOENT) {
        snprintf(reply.text, sizeof reply.text, "not found");
    } else if (code == EACCES || code == EROFS || code == ENOSPC || code == ENOTDIR) {
        snprintf(reply.text, sizeof reply.text,
                 "cannot write to %.2048s: %s; set DEBUGINFOD_CACHE_PATH to another folder",
                 request->cache, strerror(code));
    } else {
        if (code == ECONNREFUSED || code == EHOSTUNREACH)
            reply.state = FETCH_SERVER_DOWN;
        snprintf(reply.text, sizeof reply.text, "%s", strerror(code));
    }
    return reply;
}

static void remove_unfinished(const FetchRequest *request)
{
    char path[2 * PATH_MAX], pattern[32];
    snprintf(path, sizeof path, "%s/%s", request->cache, request->build_id);
    snprintf(pattern, sizeof pattern, "%s*.??????", artifact_name(request->artifact));
    DIR *folder = opendir(path);
    if (!folder)
        return;
    struct stat status;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        if (fnmatch(pattern, entry->d_name, 0) == 0 &&
            fstatat(dirfd(folder), entry->d_name, &status, 0) == 0 && !status.st_size)
            unlinkat(dirfd(folder), entry->d_name, 0);
    }
    closedir(folder);
}

static void set_timeout(uint64_t seconds)
{
    char text[24];
    snprintf(text, sizeof text, "%d", (int)min_u64(seconds, INT_MAX));
    setenv("DEBUGINFOD_TIMEOUT", text, 1);
}

/* Newer libdebuginfods call on_progress only once a server has answered, and until then cannot be
 * cancelled. So this thread answers for a silent server, and starts the program afresh. */
static void *watch_for_silence(void *argument)
{
    Transfer *transfer = argument;
    struct pollfd events[] = {{STDIN_FILENO, 0, 0}, {transfer->ended, POLLIN, 0}};
    poll(events, 2, transfer->patience_ms ? (int)min_u64(transfer->patience_ms, INT_MAX) : -1);
    if (atomic_flag_test_and_set(&transfer->taken))
        return NULL;
    remove_unfinished(transfer->request);
    transfer->stalled = true;
    FetchReply reply = explain_failure(ETIME, 0, transfer, transfer->request);
    if (send(STDIN_FILENO, &reply, sizeof reply, MSG_NOSIGNAL) > 0) {
        close_range(STDERR_FILENO + 1, ~0U, CLOSE_RANGE_CLOEXEC);
        set_timeout(transfer->patience_ms / 1000);
        execl("/proc/self/exe", "gdbext-fetch", NULL);
    }
    _exit(0);
}

static int find(debuginfod_client *client, const FetchRequest *request, char **path)
{
    const unsigned char *id = (const unsigned char *)request->build_id;
    if (request->artifact == ARTIFACT_SOURCE)
        return debuginfod_find_source(client, id, 0, request->source_path, path);
    return request->artifact == ARTIFACT_EXECUTABLE
               ? debuginfod_find_executable(client, id, 0, path)
               : debuginfod_find_debuginfo(client, id, 0, path);
}

static FetchReply fetch(debuginfod_client *client, const FetchRequest *request, uint64_t patience_s)
{
    Transfer transfer = {
        .patience_ms = patience_s * 1000, .request = request, .taken = ATOMIC_FLAG_INIT};
    if (!make_folders(request->cache))
        return explain_failure(errno == ENOENT ? EACCES : errno, 0, &transfer, request);
    setenv("DEBUGINFOD_URLS", request->server, 1);
    setenv("DEBUGINFOD_CACHE_PATH", request->cache, 1);
    debuginfod_set_user_data(client, &transfer);
    if (request->token[0]) {
        char header[sizeof request->token + 32];
        snprintf(header, sizeof header, "Authorization: Bearer %s", request->token);
        debuginfod_add_http_header(client, header);
    }
    AUTO_CLOSE int log = memfd_create("log", MFD_CLOEXEC);
    bool verbose = getenv("DEBUGINFOD_VERBOSE") && !request->token[0];
    debuginfod_set_verbose_fd(client, verbose ? STDERR_FILENO : log);

    AUTO_CLOSE int lock = lock_download(request);
    transfer.progressed_at = monotonic_ms();
    forget_miss(request);
    AUTO_FREE char *path = NULL;
    AUTO_CLOSE int ended = transfer.ended = eventfd(0, EFD_CLOEXEC);
    pthread_t watchdog;
    bool watched = ended >= 0 && start_thread(&watchdog, watch_for_silence, &transfer);
    AUTO_CLOSE int result = find(client, request, &path);
    take_from_watchdog(&transfer);
    if (watched) {
        eventfd_write(ended, 1);
        pthread_join(watchdog, NULL);
    }
    forget_miss(request);
    if (result < 0)
        return explain_failure(-result, logged_status(log), &transfer, request);
    FetchReply reply = {.state = FETCH_FOUND};
    snprintf(reply.text, sizeof reply.text, "%s", path);
    return reply;
}

static void wake_up(int number)
{
}

int main(void)
{
    /* The engine decides when to stop. It closes the socket, and ends any wait with SIGUSR1. */
    signal(SIGINT, SIG_IGN);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = wake_up}, NULL);
    sigset_t none; /* the watchdog's exec passes on its mask */
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    const char *timeout = getenv("DEBUGINFOD_TIMEOUT");
    long wanted = timeout ? strtol(timeout, NULL, 10) : DEFAULT_PATIENCE_S;
    uint64_t patience_s = wanted > 0 ? min_u64((uint64_t)wanted, INT_MAX) : 0;
    /* libdebuginfod would ask again when its own wait ends, so ours must end first. */
    if (timeout)
        set_timeout(2 * patience_s);
    debuginfod_client *client = debuginfod_begin();
    if (!client) {
        perror("gdbext-fetch: libdebuginfod");
        return 1;
    }
    debuginfod_set_progressfn(client, on_progress);
    for (FetchRequest request; recv(STDIN_FILENO, &request, sizeof request, 0) == sizeof request;) {
        FetchReply reply = fetch(client, &request, patience_s);
        send(STDIN_FILENO, &reply, sizeof reply, MSG_NOSIGNAL);
    }
    return 0;
}
