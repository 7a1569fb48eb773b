/* Gives each thread its ring and shadow stack, reusing those of threads that have ended. */
#pragma once

#include "preload/tracer/tracer.h"

Thread *gdbext_attach_thread(void); /* NULL if this call cannot be traced */
bool gdbext_grow_frames(Thread *thread);
