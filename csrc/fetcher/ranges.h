/* Fetches ranges of a build's pieces into the download cache, side by side. libdebuginfod has no
 * call for that, so this uses its libcurl, with the same headers and settings. */
#pragma once

#include "fetcher/transfer.h"
#include "find/fetch_protocol.h"

/* Both leave the copy's path in `path`. If they fail, the transfer says why. */

/* The request's ranges. */
bool fetch_ranges(const FetchRequest *request, Transfer *transfer, char path[PATH_MAX]);
/* The tables and the outlines that stand for the request's artifact. Also false if the pieces are
 * of another version, are cut short, lack that outline, or were made from a file of another size
 * than `whole_size`. That is 0 if it is not known. */
bool fetch_outlines(const FetchRequest *request, uint64_t whole_size, Transfer *transfer,
                    char path[PATH_MAX]);
