/* The GDBEXT_* variables, copied at installation: a crash may have damaged the environment. */
#pragma once

#include <limits.h>
#include <stdbool.h>

enum { MOST_REPEATS = 1000 };

typedef struct {
    const char *cause, *advice;
} Complaint;

typedef struct {
    char dump_folder[PATH_MAX]; /* empty for no dumps */
    char reporter[PATH_MAX];    /* empty to search for it */
    int report_limit_s;         /* 0 for no report */
    int dump_repeats;           /* dumps to keep of one crash; 0 for all */
    bool sigterm, signal_stacks;
    Complaint complaint; /* about a variable that could not be used, or NULL */
} Settings;

void settings_read(Settings *settings);
