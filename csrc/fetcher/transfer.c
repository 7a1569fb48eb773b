#include "fetcher/transfer.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"

/* From libcurl's ABI. Its headers belong to one TLS flavour, and libdebuginfod may use another. */
enum {
    OPTION_NO_PROGRESS = 43,
    OPTION_CONNECT_TIMEOUT = 78,
    OPTION_QUICK_EXIT = 322, /* do not wait for a hung DNS lookup after the timeout */
    OPTION_PROGRESS_DATA = 10057,
    OPTION_AUTHORITY_FILE = 10065,
    OPTION_AUTHORITY_FOLDER = 10097,
    OPTION_PROGRESS_FUNCTION = 20219,
    INFO_URL = 0x100001,
    INFO_STATUS = 0x200002,
    INFO_RETRY_AFTER = 0x600039,
};

typedef struct {
    int kind; /* always "done" */
    void *handle;
    union {
        void *other;
        int result;
    };
} Message;

#define EXPORTED __attribute__((visibility("default")))
#define LIBCURL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

EXPORTED int curl_multi_add_handle(void *multi, void *handle);
EXPORTED Message *curl_multi_info_read(void *multi, int *left);
int curl_easy_setopt(void *handle, int option, ...);
int curl_easy_getinfo(void *handle, int info, ...);
const char *curl_easy_strerror(int result);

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

int curl_multi_add_handle(void *multi, void *handle)
{
    __typeof__(curl_easy_setopt) *set = LIBCURL(curl_easy_setopt);
    set(handle, OPTION_CONNECT_TIMEOUT, watched->connect_s);
    set(handle, OPTION_QUICK_EXIT, 1L);
    set(handle, OPTION_NO_PROGRESS, 0L);
    set(handle, OPTION_PROGRESS_FUNCTION, on_progress);
    set(handle, OPTION_PROGRESS_DATA, watched);
    set_from_environment(handle, OPTION_AUTHORITY_FILE, "SSL_CERT_FILE");
    set_from_environment(handle, OPTION_AUTHORITY_FOLDER, "SSL_CERT_DIR");
    return LIBCURL(curl_multi_add_handle)(multi, handle);
}

Message *curl_multi_info_read(void *multi, int *left)
{
    Message *message = LIBCURL(curl_multi_info_read)(multi, left);
    if (!message)
        return NULL;
    __typeof__(curl_easy_getinfo) *get = LIBCURL(curl_easy_getinfo);
    int64_t retry_after = 0;
    const char *url = NULL;
    get(message->handle, INFO_STATUS, &watched->status);
    get(message->handle, INFO_RETRY_AFTER, &retry_after);
    get(message->handle, INFO_URL, &url);
    watched->result = message->result;
    watched->description = LIBCURL(curl_easy_strerror)(message->result);
    watched->retry_after_s = retry_after > 0 ? (uint64_t)retry_after : 0;
    if (url && starts_with(url, "file://"))
        watched->file_error = access(url + strlen("file://"), R_OK) == 0 ? EIO : errno;
    return message;
}
