#include "preload/handler/settings.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/auxv.h>
#include <unistd.h>

enum {
    DEFAULT_REPORT_S = 10,
    LONGEST_REPORT_S = 3600,
    DEFAULT_REPEATS = 10,
    ROOM_FOR_FILE_NAME = 128
};

/* A set-user-ID program must not write files or run programs that its caller names. */
static const char *variable(const char *name)
{
    const char *value = secure_getenv(name);
    return value ? value : "";
}

/* The program may change directory before it crashes. */
static bool copy_absolute(char path[PATH_MAX], const char *value)
{
    *path = '\0';
    size_t length = 0;
    if (*value && *value != '/' && getcwd(path, PATH_MAX - 1)) {
        length = strlen(path);
        path[length++] = '/';
    }
    bool fits = length + strlen(value) < PATH_MAX - ROOM_FOR_FILE_NAME;
    if (fits)
        memcpy(path + length, value, strlen(value) + 1);
    else
        *path = '\0';
    return fits;
}

static bool is_on(const char *value)
{
    return *value && strcmp(value, "0") != 0 && strcasecmp(value, "no") != 0 &&
           strcasecmp(value, "false") != 0 && strcasecmp(value, "off") != 0;
}

/* Leaves `*number` as it is unless the variable is set. False if its value is not allowed. */
static bool read_number(const char *name, unsigned long most, int *number)
{
    const char *value = variable(name);
    char *rest;
    unsigned long found = strtoul(value, &rest, 10);
    if (*value && !*rest && found <= most)
        *number = (int)found;
    return !*rest && found <= most;
}

void settings_read(Settings *settings)
{
    settings->complaint = (Complaint){0};
    if (!copy_absolute(settings->dump_folder, variable("GDBEXT_DUMP_DIR")))
        settings->complaint =
            (Complaint){"GDBEXT_DUMP_DIR is too long, so no dump is saved", "shorten it"};
    if (!copy_absolute(settings->reporter, variable("GDBEXT_REPORTER")))
        settings->complaint =
            (Complaint){"GDBEXT_REPORTER is too long, and is ignored", "shorten it"};
    settings->sigterm = is_on(variable("GDBEXT_SIGTERM"));
    const char *stacks = variable("GDBEXT_SIGNAL_STACKS");
    settings->signal_stacks = !*stacks || is_on(stacks);

    settings->report_limit_s = getauxval(AT_SECURE) ? 0 : DEFAULT_REPORT_S;
    if (!read_number("GDBEXT_REPORT_TIMEOUT", LONGEST_REPORT_S, &settings->report_limit_s))
        settings->complaint =
            (Complaint){"GDBEXT_REPORT_TIMEOUT is ignored", "give it 0 to 3600 whole seconds"};
    settings->dump_repeats = DEFAULT_REPEATS;
    if (!read_number("GDBEXT_DUMP_REPEATS", MOST_REPEATS, &settings->dump_repeats))
        settings->complaint =
            (Complaint){"GDBEXT_DUMP_REPEATS is ignored", "give it 2 to 1000, or 0 to keep all"};
    settings->dump_repeats += settings->dump_repeats == 1; /* the first and the latest */
}
