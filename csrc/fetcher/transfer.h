/* Observes and configures libdebuginfod's libcurl transfer. libdebuginfod reports most errors as
 * "not found", has one timeout for connecting and answering, and has no option for a certificate
 * authority. So this program intercepts two of libcurl's functions. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

#include "fetcher/libcurl.h"

enum { STATUS_PARTIAL = 206, STATUS_BEYOND_END = 416 };

/* libcurl's results, as far as they are told apart. Its ABI fixes the numbers. */
typedef enum {
    TRANSFER_NOT_MADE = -1,
    TRANSFER_OK = 0,
    TRANSFER_BAD_PROTOCOL = 1,
    TRANSFER_BAD_URL = 3,
    TRANSFER_UNKNOWN_PROXY = 5,
    TRANSFER_UNKNOWN_HOST = 6,
    TRANSFER_REFUSED = 7,
    TRANSFER_HTTP_ERROR = 22,
    TRANSFER_WRITE_ERROR = 23,
    TRANSFER_TIMED_OUT = 28,
    TRANSFER_WRONG_RANGE = 33,
    TRANSFER_NO_FILE = 37,
    TRANSFER_ABORTED = 42,
    TRANSFER_TOO_MANY_REDIRECTS = 47,
    TRANSFER_UNTRUSTED = 60,
    TRANSFER_BAD_AUTHORITY = 77,
} TransferResult;

typedef struct {
    long connect_s; /* 0 for libcurl's own limit */
    /* Called at least once a second, also before any answer. Returns false to abort. */
    bool (*go_on)(void *context, uint64_t done, uint64_t total);
    void *context;
    /* Asks only for a byte that a file has if it is large enough for pieces. A server that knows no
     * ranges sends the whole file at once. */
    bool is_probe;

    TransferResult result;
    const char *description; /* of the result */
    long status;             /* HTTP's, or 0 */
    uint64_t retry_after_s;
    uint64_t whole_size; /* of the file that a range came from, or 0 if that is not known */
    int file_error;      /* with TRANSFER_NO_FILE: an errno */
} Transfer;

/* Applies to libdebuginfod's next query. */
void transfer_watch(Transfer *transfer);

/* For this program's own requests. */
void transfer_configure(const Transfer *transfer, void *handle);
void transfer_record(Transfer *transfer, const Message *message);

/* The two that are intercepted. */
#define EXPORTED __attribute__((visibility("default")))
EXPORTED int curl_multi_add_handle(void *multi, void *handle);
EXPORTED Message *curl_multi_info_read(void *multi, int *left);
