/* The kinds of crash. */
#pragma once

#include <stdbool.h>

typedef enum {
    KIND_NULL_DEREFERENCE,
    KIND_BAD_ACCESS,
    KIND_BAD_CALL,
    KIND_STACK_OVERFLOW,
    KIND_STACK_SMASHED,
    KIND_HEAP_CORRUPTION,
    KIND_ASSERTION,
    KIND_UNCAUGHT_EXCEPTION,
    KIND_PURE_VIRTUAL_CALL,
    KIND_PANIC,
    KIND_DIVISION_BY_ZERO,
    KIND_ILLEGAL_INSTRUCTION,
    KIND_BUS_ERROR,
    KIND_TRAP,
    KIND_DEADLOCK,
    KIND_ABORT,
    KIND_KILLED,
    KIND_SNAPSHOT,
} Kind;

const char *kind_name(Kind kind);
bool kind_parse(const char *name, Kind *kind);
/* What one bug keeps from run to run: a dangling pointer can give several kinds. */
const char *kind_class(Kind kind);
