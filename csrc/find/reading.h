/* Reading a build's DWARF, which downloads the pieces of it that are lacking. */
#pragma once

#include "find/session.h"

/* Whether reading may download, which only the thread that called the engine may do. */
bool binary_may_download(const Binary *binary);
/* binary_guard, for work that reads its DWARF or its pieces. False if a piece could not be had: the
 * work has then read zeros in its place, and its results must be dropped. */
bool binary_read(Binary *binary, void (*work)(void *context), void *context, Progress *progress);
/* Sets binary->dwarf, at the first call with DWARF at hand. Find the dwz file first.
 * `expected` has the sorted offsets that will be looked up. */
void binary_open_dwarf(Binary *binary, const Addresses *expected, Progress *progress);
