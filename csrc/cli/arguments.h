/* The options of the commands that run in C, declared once. Python builds gdb's commands, the help,
 * the completions and the man page from this, and takes the options that its own commands share. */
#pragma once

#include "settings/environment.h"

typedef enum { STATUS_DONE, STATUS_ERROR, STATUS_USAGE, STATUS_INCOMPLETE, STATUS_CRASH } Status;

/* Strings are NULL unless they were given. */
typedef struct {
    Strings operands, addresses;
    SymbolPlaces places;
    const char *config, *format, *output, *fail_on, *latest, *build_id, *crash;
    bool all, full, env, help;
} Arguments;

typedef enum { NO_VALUE, ONE_VALUE, REQUIRED_VALUE, OPTIONAL_VALUE, MANY_VALUES } Takes;

typedef struct {
    const char *name;
    Takes takes;
    size_t offset;     /* in Arguments */
    const char *value; /* its name in the help */
    const char *help;
    char letter;
    /* NULL if the value is good, or else what a good one is. May be NULL. */
    const char *(*complaint)(const char *value);
    const char *choices[3];
} Option;

typedef struct {
    const char *description;
    Option operand;
    const Option *options[16];
} Syntax;

extern const Syntax REPORT_SYNTAX, MODULES_SYNTAX, SYMBOLIZE_SYNTAX, SLIM_SYNTAX, HEAP_SYNTAX,
    SLIM_PROCESS_SYNTAX;

#define OPTION_EACH(option, syntax)                                                                \
    for (const Option *const *option = (syntax)->options; *(option); (option)++)

/* Up to 16 hex digits, with or without 0x. */
bool is_address(const char *word);
/* By --format, or else by the name that -o gives. */
bool wants_json(const Arguments *arguments);
/* What --fail-on makes of a result, or STATUS_USAGE if its value is wrong. */
Status status_for(const char *fail_on, bool crash, bool is_new, bool incomplete);
