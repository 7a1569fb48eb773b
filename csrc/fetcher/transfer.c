#include "fetcher/transfer.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "pieces/format.h"

static Transfer *watched;

void transfer_watch(Transfer *transfer)
{
    watched = transfer;
    transfer->result = TRANSFER_NOT_MADE;
}

static int on_progress(void *context, int64_t total, int64_t done, int64_t to_send, int64_t sent)
{
    const Transfer *transfer = context;
    return !transfer->go_on(transfer->context, (uint64_t)done, (uint64_t)total);
}

static void set_from_environment(void *handle, int option, const char *variable)
{
    const char *value = getenv(variable);
    if (value && *value)
        LIBCURL(curl_easy_setopt)(handle, option, value);
}

/* So that the requests for pieces use the connections of libdebuginfod's, and the reverse. */
static void *shared_connections(void)
{
    static void *share;
    if (!share && (share = LIBCURL(curl_share_init)())) {
        LIBCURL(curl_share_setopt)(share, SHARE_ADD, SHARED_CONNECTIONS);
        LIBCURL(curl_share_setopt)(share, SHARE_ADD, SHARED_TLS_SESSIONS);
    }
    return share;
}

void transfer_configure(const Transfer *transfer, void *handle)
{
    __typeof__(curl_easy_setopt) *set = LIBCURL(curl_easy_setopt);
    set(handle, OPTION_CONNECT_TIMEOUT, transfer->connect_s);
    set(handle, OPTION_QUICK_EXIT, 1L);
    set(handle, OPTION_SHARE, shared_connections());
    set_from_environment(handle, OPTION_AUTHORITY_FILE, "SSL_CERT_FILE");
    set_from_environment(handle, OPTION_AUTHORITY_FOLDER, "SSL_CERT_DIR");
}

static uint64_t whole_size_in_reply(void *handle)
{
    __typeof__(curl_easy_header) *find = LIBCURL(curl_easy_header);
    ReplyHeader *header;
    bool found =
        find && find(handle, "Content-Range", 0, HEADERS_OF_REPLY, LAST_REQUEST, &header) == 0;
    const char *slash = found ? strchr(header->value, '/') : NULL;
    return slash ? strtoull(slash + 1, NULL, 10) : 0;
}

void transfer_record(Transfer *transfer, const Message *message)
{
    __typeof__(curl_easy_getinfo) *get = LIBCURL(curl_easy_getinfo);
    int64_t retry_after = 0;
    const char *url = NULL;
    get(message->handle, INFO_STATUS, &transfer->status);
    get(message->handle, INFO_RETRY_AFTER, &retry_after);
    get(message->handle, INFO_URL, &url);
    transfer->result = message->result;
    transfer->description = LIBCURL(curl_easy_strerror)(message->result);
    transfer->retry_after_s = retry_after > 0 ? (uint64_t)retry_after : 0;
    transfer->whole_size = whole_size_in_reply(message->handle);
    if (url && starts_with(url, "file://"))
        transfer->file_error = access(url + strlen("file://"), R_OK) == 0 ? EIO : errno;
}

int curl_multi_add_handle(void *multi, void *handle)
{
    __typeof__(curl_easy_setopt) *set = LIBCURL(curl_easy_setopt);
    transfer_configure(watched, handle);
    set(handle, OPTION_NO_PROGRESS, 0L);
    set(handle, OPTION_PROGRESS_FUNCTION, on_progress);
    set(handle, OPTION_PROGRESS_DATA, watched);
    if (watched->is_probe) {
        char range[32];
        snprintf(range, sizeof range, "%d-%d", PIECES_FROM - 1, PIECES_FROM - 1);
        set(handle, OPTION_RANGE, range);
    }
    return LIBCURL(curl_multi_add_handle)(multi, handle);
}

Message *curl_multi_info_read(void *multi, int *left)
{
    Message *message = LIBCURL(curl_multi_info_read)(multi, left);
    if (message)
        transfer_record(watched, message);
    if (message && watched->is_probe && watched->status == STATUS_PARTIAL)
        message->result = TRANSFER_HTTP_ERROR; /* so that libdebuginfod keeps nothing */
    return message;
}
