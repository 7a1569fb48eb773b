/* A thread's one list of frames. Those of other languages, its guests, stand just before the native
 * frame that runs them, their host. */
#pragma once

#include "model/report.h"

/* How a Python frame is marked in lists that have no languages, such as a known list's samples. Its
 * offset there is its line. */
#define PYTHON_MODULE "<python>"

/* Sets the guest's `host` and `turn`, from the index of its host in the thread's Stack. Call it for
 * the guests in their order, with a `cursor` that starts at 0. */
void place_guest(Frame *guest, size_t physical, Frames *natives, size_t *cursor);
/* Guests without a host go to the end. */
MUST_USE bool merge_guests(Frames *frames, const Frames *guests);

/* The JSON lists Python frames apart. These derive that list from the thread's frames, and put a
 * saved one back among them. */
MUST_USE bool derive_python_frames(ThreadReport *thread, Arena *arena);
MUST_USE bool merge_python_frames(ThreadReport *thread);

/* Whether it is in the program's own code. Shared code such as /src/shop/util.h counts, unless the
 * system has it. */
bool is_own_frame(const Frame *frame);
/* The frame to look at first: the innermost native one in the program's own code. May be NULL. */
const Frame *guilty_frame(const Frames *frames);
/* Whether any frame is more than machinery. */
bool has_kept_frame(const Frames *frames);
