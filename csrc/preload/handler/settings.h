/* The GDBEXT_* variables, copied at installation: a crash may have damaged the environment. */
#pragma once

#include <limits.h>
#include <stdbool.h>

typedef struct {
    const char *cause, *advice;
} Complaint;

typedef struct {
    char dump_folder[PATH_MAX]; /* empty for no dumps */
    char reporter[PATH_MAX];    /* empty to search for it */
    int report_limit_s;         /* 0 for no report */
    bool sigterm;
    Complaint complaint; /* about a variable that could not be used, or NULL */
} Settings;

void settings_read(Settings *settings);
