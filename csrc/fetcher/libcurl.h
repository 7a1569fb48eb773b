/* From libcurl's ABI. Its headers belong to one TLS flavour, and libdebuginfod may use another. */
#pragma once

#include <dlfcn.h>
#include <stddef.h>

enum {
    OPTION_NO_PROGRESS = 43,
    OPTION_FAIL_ON_ERROR = 45,
    OPTION_FOLLOW_REDIRECTS = 52,
    OPTION_MOST_REDIRECTS = 68,
    OPTION_CONNECT_TIMEOUT = 78,
    OPTION_NO_SIGNALS = 99,
    OPTION_PROTOCOLS = 181,
    OPTION_PREFER_MULTIPLEXING = 237,
    OPTION_QUICK_EXIT = 322, /* do not wait for a hung DNS lookup after the timeout */
    OPTION_WRITE_DATA = 10001,
    OPTION_URL = 10002,
    OPTION_RANGE = 10007,
    OPTION_USER_AGENT = 10018,
    OPTION_HEADERS = 10023,
    OPTION_PROGRESS_DATA = 10057,
    OPTION_AUTHORITY_FILE = 10065,
    OPTION_AUTHORITY_FOLDER = 10097,
    OPTION_SHARE = 10100,
    OPTION_WRITE_FUNCTION = 20011,
    OPTION_PROGRESS_FUNCTION = 20219,
    MULTI_MOST_CONNECTIONS = 7,
    SHARE_ADD = 1,
    SHARED_TLS_SESSIONS = 4,
    SHARED_CONNECTIONS = 5,
    PROTOCOLS_HTTP_HTTPS_FILE = 1 | 2 | 1024,
    HEADERS_OF_REPLY = 1,
    LAST_REQUEST = -1,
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

typedef struct {
    char *name, *value;
} ReplyHeader; /* its first members */

/* The real function, in the libcurl that libdebuginfod has loaded. */
#define LIBCURL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

void *curl_easy_init(void);
void curl_easy_cleanup(void *handle);
int curl_easy_setopt(void *handle, int option, ...);
int curl_easy_getinfo(void *handle, int info, ...);
int curl_easy_header(void *handle, const char *name, size_t index, unsigned origin, int request,
                     ReplyHeader **header); /* from libcurl 7.84 */
const char *curl_easy_strerror(int result);
void *curl_multi_init(void);
int curl_multi_cleanup(void *multi);
int curl_multi_setopt(void *multi, int option, ...);
int curl_multi_remove_handle(void *multi, void *handle);
int curl_multi_perform(void *multi, int *running);
int curl_multi_wait(void *multi, void *more, unsigned more_count, int timeout_ms, int *ready);
void *curl_share_init(void);
int curl_share_setopt(void *share, int option, ...);
void *curl_slist_append(void *list, const char *text);
void curl_slist_free_all(void *list);
