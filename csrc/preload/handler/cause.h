/* What a crashed thread left in memory about why it died. */
#pragma once

#include "preload/handler/maps.h"

enum { LAYOUT_WORDS_MAX = 16 };

/* Addresses; 0 where there is none. */
typedef struct {
    uintptr_t abort_variable, abort_record, abort_text; /* glibc's __abort_msg, and beyond it */
    uintptr_t exception_slot, exception_header, exception_object;
    uintptr_t type_info, type_name, what;
    uintptr_t standard_base; /* the exception's std::exception */
    bool has_other_base;     /* before that one */
    /* The vtable pointers and offsets that lead to virtual bases. */
    uintptr_t layout_words[LAYOUT_WORDS_MAX];
    size_t layout_count;
} Cause;

enum { LONGEST_MESSAGE = 1 << 14 };

void cause_find(Maps *maps, uintptr_t thread_pointer, Cause *cause);

/* The thread-local storage that was laid out when the thread began. */
SlimRange cause_static_tls(const Maps *maps, uintptr_t thread_pointer);
/* The thread's table of pointers to each module's storage. */
SlimRange cause_tls_table(const Maps *maps, uintptr_t thread_pointer);
/* libc's struct pthread. */
SlimRange cause_thread_descriptor(uintptr_t thread_pointer);
