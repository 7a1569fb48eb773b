#include "model/kind.h"

#include "base/cleanup.h"
#include "base/text.h"

static const struct {
    const char *name, *class;
} KINDS[] = {
    [KIND_NULL_DEREFERENCE] = {"null-dereference", "memory"},
    [KIND_BAD_ACCESS] = {"bad-access", "memory"},
    [KIND_BAD_CALL] = {"bad-call", "memory"},
    [KIND_STACK_OVERFLOW] = {"stack-overflow", "overflow"},
    [KIND_STACK_SMASHED] = {"stack-smashed", "smash"},
    [KIND_HEAP_CORRUPTION] = {"heap-corruption", "heap"},
    [KIND_ASSERTION] = {"assertion", "assertion"},
    [KIND_UNCAUGHT_EXCEPTION] = {"uncaught-exception", "exception"},
    [KIND_PURE_VIRTUAL_CALL] = {"pure-virtual-call", "pure-virtual"},
    [KIND_PANIC] = {"panic", "panic"},
    [KIND_DIVISION_BY_ZERO] = {"division-by-zero", "arithmetic"},
    [KIND_ILLEGAL_INSTRUCTION] = {"illegal-instruction", "trap"},
    [KIND_BUS_ERROR] = {"bus-error", "memory"},
    [KIND_TRAP] = {"trap", "trap"},
    [KIND_DEADLOCK] = {"deadlock", "deadlock"},
    [KIND_ABORT] = {"abort", "abort"},
    [KIND_KILLED] = {"killed", "killed"},
    [KIND_SNAPSHOT] = {"snapshot", "snapshot"},
};

const char *kind_name(Kind kind)
{
    return KINDS[kind].name;
}

bool kind_parse(const char *name, Kind *kind)
{
    for (size_t i = 0; i < COUNT_OF(KINDS); i++) {
        if (same_text(KINDS[i].name, name)) {
            *kind = (Kind)i;
            return true;
        }
    }
    return false;
}

const char *kind_class(Kind kind)
{
    return KINDS[kind].class;
}
