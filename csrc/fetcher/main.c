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
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/map.h"
#include "base/progress.h"
#include "base/text.h"
#include "base/vec.h"
#include "fetcher/ranges.h"
#include "find/fetch_protocol.h"
#include "io/files.h"

/* docs/failures.md explains these. */
enum {
    CONNECT_S = 5,
    PATIENCE_S = 90,
    LEAST_PROGRESS = 16 << 10,
    RETRIES = 4,
    RETRIES_IF_REFUSED = 2,
    FIRST_PAUSE_MS = 200,
    LONGEST_PAUSE_MS = 30000,
};
enum { REPORT_INTERVAL_MS = 100, LONG_WAIT_MS = 1000 };

typedef struct {
    debuginfod_client *client;
    long connect_s, patience_s; /* 0 for no limit */
    long retries;
    bool has_limits; /* on a download's size or time, which only libdebuginfod applies */
} Fetcher;

/* One try at a request. */
typedef struct {
    const Fetcher *fetcher;
    const FetchRequest *request;
    uint64_t received, progressed_at, reported_at;
    Transfer transfer;
    FetchReply reply;
    long retries; /* how many its error allows */
} Try;

static bool engine_leaves_within(uint64_t milliseconds)
{
    return poll(&(struct pollfd){STDIN_FILENO, 0, 0}, 1, (int)milliseconds) != 0;
}

static bool go_on(void *context, uint64_t done, uint64_t total)
{
    Try *try = context;
    uint64_t now = monotonic_ms(), patience_ms = (uint64_t)try->fetcher->patience_s * 1000;
    if (done >= try->received + LEAST_PROGRESS) {
        try->received = done;
        try->progressed_at = now;
    }
    if (total && now - try->reported_at >= REPORT_INTERVAL_MS) {
        FetchReply reply = {FETCH_RUNNING, done, total};
        send(STDIN_FILENO, &reply, sizeof reply, MSG_NOSIGNAL | MSG_DONTWAIT);
        try->reported_at = now;
    }
    return !(patience_ms && now - try->progressed_at >= patience_ms) && !engine_leaves_within(0);
}

/* Waits for any other process that is fetching the same file, so that it is fetched once. */
static int lock_download(const FetchRequest *request)
{
    char path[PATH_MAX + 16];
    snprintf(path, sizeof path, "%.4095s/gdbext.lock", request->cache);
    int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    uint64_t key = hash_string(hash_string(request->artifact, request->build_id), request->server);
    uint64_t started = monotonic_ms();
    fcntl(fd, F_OFD_SETLKW,
          &(struct flock){.l_type = F_WRLCK, .l_start = (off_t)(key >> 2), .l_len = 1});
    /* After a long wait, either the file has arrived or the server hangs. Release the lock, so that
     * waiting processes time out together and not one after another. */
    if (monotonic_ms() - started > LONG_WAIT_MS)
        close_descriptor_at(&fd);
    return fd;
}

static bool ends_like_temporary(const char *name)
{
    size_t length = strlen(name), suffix = strlen(".XXXXXX");
    return length > suffix && name[length - suffix] == '.';
}

/* libdebuginfod marks a miss with an empty file, and takes any server error for a miss. How it
 * names a source file depends on its version. */
static void forget_misses(const FetchRequest *request)
{
    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", request->cache, request->build_id);
    DIR *folder = opendir(path);
    if (!folder)
        return;
    struct stat status;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        const char *name = entry->d_name;
        if (starts_with(name, artifact_name(request->artifact)) &&
            (!ends_like_temporary(name) || ends_like_temporary(request->source_path)) &&
            fstatat(dirfd(folder), name, &status, 0) == 0 && !status.st_size)
            unlinkat(dirfd(folder), name, 0);
    }
    closedir(folder);
}

__attribute__((format(printf, 4, 5))) static void conclude(Try *try, FetchState state, long retries,
                                                           const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(try->reply.text, sizeof try->reply.text, format, arguments);
    va_end(arguments);
    try->reply.state = state;
    try->retries = retries;
}

static void explain_cache_failure(Try *try, const char *cause)
{
    conclude(try, FETCH_FAILED, 0,
             "cannot write to %.2048s: %s; set DEBUGINFOD_CACHE_PATH to another folder",
             try->request->cache, cause);
}

static void explain_status(Try *try, long status)
{
    bool passes = status == 408 || status == 429 || (status >= 500 && status != 501);
    if (status == 404 || status == 410)
        conclude(try, FETCH_ABSENT, 0, "not found");
    else
        conclude(try, FETCH_FAILED, passes ? LONG_MAX : 0, "HTTP status %ld%s", status,
                 status == 401 || status == 403 ? "; check its token in GDBEXT_READ_TOKENS" : "");
}

/* For faults outside the transfer. `code` is libdebuginfod's errno. */
static void explain_code(Try *try, int code)
{
    if (code == EACCES || code == EROFS || code == ENOSPC || code == ENOTDIR || code == EDQUOT)
        explain_cache_failure(try, strerror(code));
    else if (code == EFBIG || code == ETIME)
        conclude(try, FETCH_FAILED, 0, "past the limit in %s",
                 code == EFBIG ? "DEBUGINFOD_MAXSIZE" : "DEBUGINFOD_MAXTIME");
    else /* ENOENT: another process has just marked a miss, or removed the folder */
        conclude(try, FETCH_FAILED, code == ENOENT ? LONG_MAX : 0, "%s", strerror(code));
}

static void explain_failure(Try *try, int code)
{
    const Transfer *transfer = &try->transfer;
    switch (transfer->result) {
    case TRANSFER_OK:
        if (code == ENOENT && !transfer->status) /* an empty file in a file:// store */
            conclude(try, FETCH_FAILED, 0, "sent an empty file");
        else if (code == ENOENT)
            conclude(try, FETCH_FAILED, 0, "HTTP status %ld without a file", transfer->status);
        else
            explain_code(try, code);
        break;
    case TRANSFER_NOT_MADE:
        explain_code(try, code);
        break;
    case TRANSFER_HTTP_ERROR:
        explain_status(try, transfer->status);
        break;
    case TRANSFER_NO_FILE:
        if (means_absent(transfer->file_error))
            conclude(try, FETCH_ABSENT, 0, "not found");
        else
            conclude(try, FETCH_FAILED, 0, "%s", strerror(transfer->file_error));
        break;
    case TRANSFER_WRITE_ERROR:
        explain_cache_failure(try, "its disk is full or has failed");
        break;
    case TRANSFER_WRONG_RANGE:
        conclude(try, FETCH_FAILED, 0, "did not send the range that was asked for");
        break;
    case TRANSFER_ABORTED:
    case TRANSFER_TIMED_OUT:
        conclude(try, FETCH_SILENT, 0, "no %s in %ld s; set DEBUGINFOD_TIMEOUT to wait longer",
                 transfer->result == TRANSFER_ABORTED ? "answer" : "connection",
                 transfer->result == TRANSFER_ABORTED ? try->fetcher->patience_s
                                                      : try->fetcher->connect_s);
        break;
    case TRANSFER_UNKNOWN_HOST:
    case TRANSFER_UNKNOWN_PROXY:
        conclude(try, FETCH_SILENT, 0, "%s", transfer->description);
        break;
    case TRANSFER_REFUSED:
        conclude(try, FETCH_SILENT, RETRIES_IF_REFUSED, "cannot connect");
        break;
    case TRANSFER_UNTRUSTED:
    case TRANSFER_BAD_AUTHORITY:
        conclude(try, FETCH_FAILED, 0,
                 "its certificate is not trusted; name its authority in SSL_CERT_FILE");
        break;
    case TRANSFER_BAD_PROTOCOL:
    case TRANSFER_BAD_URL:
    case TRANSFER_TOO_MANY_REDIRECTS:
        conclude(try, FETCH_FAILED, 0, "%s", transfer->description);
        break;
    default: /* such as a connection that was reset, or a file that was cut off */
        conclude(try, FETCH_FAILED, LONG_MAX, "%s", transfer->description);
    }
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

static void start_transfer(Try *try, bool is_probe)
{
    try->received = 0;
    try->progressed_at = monotonic_ms();
    try->transfer = (Transfer){try->fetcher->connect_s, go_on, try, is_probe};
}

static void try_whole(Try *try, bool is_probe)
{
    const FetchRequest *request = try->request;
    debuginfod_client *client = try->fetcher->client;
    setenv("DEBUGINFOD_URLS", request->server, 1);
    setenv("DEBUGINFOD_CACHE_PATH", request->cache, 1);
    char header[AUTHORIZATION_SIZE];
    if (authorization_of(request, header))
        debuginfod_add_http_header(client, header);
    bool verbose = getenv("DEBUGINFOD_VERBOSE") && !request->token[0];
    debuginfod_set_verbose_fd(client, verbose ? STDERR_FILENO : -1);

    start_transfer(try, is_probe);
    transfer_watch(&try->transfer);
    forget_misses(request);
    AUTO_FREE char *path = NULL;
    AUTO_CLOSE int result = find(client, request, &path);
    forget_misses(request);
    if (result >= 0 && path)
        conclude(try, FETCH_FOUND, 0, "%s", path);
    else
        explain_failure(try, result < 0 ? -result : ENOMEM);
}

static void try_pieces(Try *try)
{
    bool wants_ranges = try->request->range_count;
    char path[PATH_MAX];
    uint64_t probed_size = try->transfer.whole_size;
    start_transfer(try, false);
    if (wants_ranges ? fetch_ranges(try->request, &try->transfer, path)
                     : fetch_outlines(try->request, probed_size, &try->transfer, path))
        conclude(try, wants_ranges ? FETCH_FOUND : FETCH_FOUND_PIECES, 0, "%s", path);
    else
        explain_failure(try, ENOMEM);
}

/* Whatever is wrong with the pieces, the whole file gives the right answers. */
static void try_pieces_or_whole(Try *try)
{
    bool is_folder = starts_with(try->request->server, "file:");
    if (!is_folder)
        try_whole(try, true);
    if (is_folder || try->transfer.status == STATUS_PARTIAL) {
        try_pieces(try);
        if (try->reply.state == FETCH_FOUND_PIECES || try->reply.state == FETCH_SILENT)
            return;
    } else if (try->transfer.status != STATUS_BEYOND_END) {
        return;
    }
    try_whole(try, false);
}

static void try_once(Try *try)
{
    const FetchRequest *request = try->request;
    if (!make_folders(request->cache)) {
        explain_code(try, errno == ENOENT ? EACCES : errno);
        return;
    }
    AUTO_CLOSE int lock = request->range_count ? -1 : lock_download(request);
    uint64_t started = monotonic_ms();
    if (request->range_count)
        try_pieces(try);
    else if (request->takes_pieces && !try->fetcher->has_limits)
        try_pieces_or_whole(try);
    else
        try_whole(try, false);
    try->reply.waited_ms = monotonic_ms() - started;
}

static FetchReply fetch(const Fetcher *fetcher, const FetchRequest *request)
{
    uint64_t pause_ms = FIRST_PAUSE_MS;
    for (long retries = 0;; retries++, pause_ms = min_u64(2 * pause_ms, LONGEST_PAUSE_MS)) {
        Try try = {fetcher, request};
        try_once(&try);
        /* Jitter, so that clients that were refused together do not retry together. */
        uint64_t spread_ms = hash_word((uint64_t)getpid(), (uint64_t)retries) % (pause_ms / 4);
        uint64_t asked_ms = min_u64(try.transfer.retry_after_s, LONGEST_PAUSE_MS / 1000) * 1000;
        bool was_slow = try.reply.state == FETCH_SILENT && try.reply.waited_ms > LONG_WAIT_MS;
        if (request->only_once || was_slow || retries >= try.retries ||
            retries >= fetcher->retries ||
            engine_leaves_within(max_u64(pause_ms + spread_ms, asked_ms)))
            return try.reply;
    }
}

/* Reads a setting of libdebuginfod's and sets it to 0, so that this program applies it instead. */
static long take_setting(const char *variable, long otherwise)
{
    const char *text = getenv(variable);
    long value = text && *text ? strtol(text, NULL, 10) : otherwise;
    setenv(variable, "0", 1);
    return value > 0 ? (long)min_u64((uint64_t)value, INT_MAX / 1000) : 0;
}

static int keep_quiet(debuginfod_client *client, long done, long total)
{
    return 0;
}

static void wake_up(int number)
{
}

int main(void)
{
    /* The engine decides when to stop. It closes the socket, and ends any wait with SIGUSR1. */
    signal(SIGINT, SIG_IGN);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = wake_up}, NULL);
    sigset_t none; /* the thread that started this program may have blocked it */
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    bool has_timeout = getenv("DEBUGINFOD_TIMEOUT") != NULL;
    Fetcher fetcher = {.patience_s = take_setting("DEBUGINFOD_TIMEOUT", PATIENCE_S),
                       .retries = take_setting("DEBUGINFOD_RETRY_LIMIT", RETRIES)};
    fetcher.has_limits = getenv("DEBUGINFOD_MAXSIZE") || getenv("DEBUGINFOD_MAXTIME");
    fetcher.connect_s = has_timeout ? fetcher.patience_s : CONNECT_S;
    if (!(fetcher.client = debuginfod_begin())) {
        perror("gdbext-fetch: libdebuginfod");
        return 1;
    }
    debuginfod_set_progressfn(fetcher.client, keep_quiet); /* whatever DEBUGINFOD_PROGRESS says */
    for (FetchRequest request; recv(STDIN_FILENO, &request, sizeof request, 0) == sizeof request;) {
        FetchReply reply = fetch(&fetcher, &request);
        send(STDIN_FILENO, &reply, sizeof reply, MSG_NOSIGNAL);
    }
    return 0;
}
