#include "fetcher/ranges.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "fetcher/libcurl.h"
#include "io/files.h"
#include "pieces/format.h"

enum { CONNECTIONS = 8, REDIRECTS = 30, WAIT_MS = 100 };

typedef struct {
    void *handle;
    Range left;
    int fd;
    TransferResult fault; /* why it refused what arrived */
} Part;

typedef struct {
    const FetchRequest *request;
    Transfer *transfer;
    Text url;
    void *headers;
    int fd;
} Source;

static size_t on_data(const char *bytes, size_t one, size_t size, void *context)
{
    Part *part = context;
    long status = 0; /* as it stays for file:// */
    LIBCURL(curl_easy_getinfo)(part->handle, INFO_STATUS, &status);
    if ((status && status != STATUS_PARTIAL) || size > part->left.end - part->left.start)
        part->fault = TRANSFER_WRONG_RANGE;
    else if (!write_at(part->fd, part->left.start, bytes, size))
        part->fault = TRANSFER_WRITE_ERROR;
    else
        part->left.start += size;
    return part->fault ? 0 : size;
}

static bool start_part(const Source *source, void *multi, Part *part)
{
    __typeof__(curl_easy_setopt) *set = LIBCURL(curl_easy_setopt);
    void *handle = part->handle = LIBCURL(curl_easy_init)();
    char range[48];
    snprintf(range, sizeof range, "%" PRIu64 "-%" PRIu64, part->left.start, part->left.end - 1);
    if (!handle)
        return false;
    transfer_configure(source->transfer, handle);
    set(handle, OPTION_URL, source->url.bytes);
    set(handle, OPTION_RANGE, range);
    set(handle, OPTION_HEADERS, source->headers);
    set(handle, OPTION_USER_AGENT, "gdbext");
    set(handle, OPTION_PROTOCOLS, (long)PROTOCOLS_HTTP_HTTPS_FILE);
    set(handle, OPTION_FOLLOW_REDIRECTS, 1L);
    set(handle, OPTION_MOST_REDIRECTS, (long)REDIRECTS);
    set(handle, OPTION_FAIL_ON_ERROR, 1L);
    set(handle, OPTION_NO_SIGNALS, 1L);
    set(handle, OPTION_PREFER_MULTIPLEXING, (long)starts_with(source->url.bytes, "https:"));
    set(handle, OPTION_WRITE_FUNCTION, on_data);
    set(handle, OPTION_WRITE_DATA, part);
    return LIBCURL(curl_multi_add_handle)(multi, handle) == 0;
}

/* False at the first part that has failed. */
static bool take_results(Transfer *transfer, void *multi, const Part *parts)
{
    int left;
    for (const Message *message; (message = LIBCURL(curl_multi_info_read)(multi, &left));) {
        const Part *part = parts;
        while (part->handle != message->handle)
            part++;
        transfer_record(transfer, message);
        if (part->fault || (!transfer->result && part->left.start < part->left.end))
            transfer->result = part->fault ?: TRANSFER_WRONG_RANGE;
        if (transfer->result)
            return false;
    }
    return true;
}

static bool await_parts(Transfer *transfer, void *multi, const Part *parts, size_t count)
{
    for (uint64_t total = 0;;) {
        int running;
        if (LIBCURL(curl_multi_perform)(multi, &running) != 0) {
            transfer->result = TRANSFER_NOT_MADE;
            return false;
        }
        if (!take_results(transfer, multi, parts))
            return false;
        if (!running)
            return true;
        uint64_t left = 0;
        for (size_t i = 0; i < count; i++)
            left += parts[i].left.end - parts[i].left.start;
        total = max_u64(total, left);
        if (!transfer->go_on(transfer->context, total - left, total)) {
            transfer->result = TRANSFER_ABORTED;
            return false;
        }
        LIBCURL(curl_multi_wait)(multi, NULL, 0, WAIT_MS, NULL);
    }
}

static bool fetch_parts(const Source *source, const Range *ranges, size_t count)
{
    Part parts[FETCH_RANGES_MAX] = {0};
    void *multi = LIBCURL(curl_multi_init)();
    bool is_done = multi;
    source->transfer->result = TRANSFER_NOT_MADE;
    LIBCURL(curl_multi_setopt)(multi, MULTI_MOST_CONNECTIONS, (long)CONNECTIONS);
    for (size_t i = 0; is_done && i < count; i++) {
        parts[i] = (Part){.fd = source->fd, .left = ranges[i]};
        is_done = start_part(source, multi, &parts[i]);
    }
    is_done = is_done && await_parts(source->transfer, multi, parts, count);
    for (size_t i = 0; i < count && parts[i].handle; i++) {
        LIBCURL(curl_multi_remove_handle)(multi, parts[i].handle);
        LIBCURL(curl_easy_cleanup)(parts[i].handle);
    }
    LIBCURL(curl_multi_cleanup)(multi);
    return is_done;
}

static void add_header(Source *source, const char *header)
{
    source->headers = LIBCURL(curl_slist_append)(source->headers, header) ?: source->headers;
}

/* libdebuginfod sends these with each request. */
static void add_headers_file(Source *source)
{
    const char *path = getenv("DEBUGINFOD_HEADERS_FILE");
    FILE *file = path ? fopen(path, "re") : NULL;
    if (!file)
        return;
    AUTO_FREE char *line = NULL;
    for (size_t room = 0; getline(&line, &room, file) > 0;) {
        line[strcspn(line, "\r\n")] = '\0';
        if (strstr(line, ": "))
            add_header(source, line);
    }
    fclose(file);
}

static void source_close(Source *source)
{
    free(source->url.bytes);
    LIBCURL(curl_slist_free_all)(source->headers);
    close_descriptor_at(&source->fd);
}

/* Other processes may write the same bytes to the same places meanwhile. */
static bool source_open(Source *source, char path[PATH_MAX])
{
    const FetchRequest *request = source->request;
    char header[AUTHORIZATION_SIZE];
    text_printf(&source->url, "%s%sbuildid/%s/" PIECES_IN_STORE, request->server,
                ends_with(request->server, "/") ? "" : "/", request->build_id);
    if (authorization_of(request, header))
        add_header(source, header);
    add_headers_file(source);
    int length = snprintf(path, PATH_MAX, "%s/%s", request->cache, request->build_id);
    if (length + sizeof "/" PIECES_IN_CACHE <= PATH_MAX && make_folders(path)) {
        memcpy(path + length, "/" PIECES_IN_CACHE, sizeof "/" PIECES_IN_CACHE);
        source->fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    }
    source->transfer->result = TRANSFER_WRITE_ERROR;
    return source->fd >= 0 && !source->url.failed;
}

bool fetch_ranges(const FetchRequest *request, Transfer *transfer, char path[PATH_MAX])
{
    CLEANUP(source_close) Source source = {request, transfer, .fd = -1};
    return source_open(&source, path) &&
           fetch_parts(&source, request->ranges, request->range_count);
}

static bool may_be(uint64_t size, uint64_t expected)
{
    return !size || size == expected;
}

bool fetch_outlines(const FetchRequest *request, uint64_t whole_size, Transfer *transfer,
                    char path[PATH_MAX])
{
    CLEANUP(source_close) Source source = {request, transfer, .fd = -1};
    PiecesHeader header;
    bool wants_code = request->artifact == ARTIFACT_EXECUTABLE;
    if (!source_open(&source, path))
        return false;
    if (!fetch_parts(&source, &(Range){0, sizeof header}, 1) ||
        read_at(source.fd, 0, &header, sizeof header) != sizeof header ||
        !is_known_format(&header) || !may_be(transfer->whole_size, header.size) ||
        !may_be(whole_size, wants_code ? header.code_size : header.debug_size)) {
        if (lseek(source.fd, 0, SEEK_END) <= (off_t)sizeof header)
            unlink(path);
        return false;
    }
    Range rest = {sizeof header, wants_code ? header.code_end : header.names_end};
    return rest.start < rest.end && (!wants_code || header.code_size) &&
           fetch_parts(&source, &rest, 1);
}
