/* Evaluates DWARF expressions that libdw has parsed, for call-frame rules and for locations. */
#pragma once

#include <elfutils/libdw.h>
#include <stdbool.h>

/* The frame in which an expression is evaluated. A callback returns false for an unknown value. */
typedef struct {
    void *context;
    bool (*read_register)(void *context, uint64_t number, uint64_t *value);
    bool (*read_memory)(void *context, uint64_t address, size_t size, uint64_t *value);
    unsigned word; /* bytes in an address */
    uint64_t cfa;
} ExpressionFrame;

typedef enum {
    EXPRESSION_ADDRESS, /* the result is where the value is stored */
    EXPRESSION_VALUE,   /* the result is the value: a register's, or DW_OP_stack_value */
    EXPRESSION_MEMORY_MISSING,
    EXPRESSION_UNUSABLE, /* malformed, or needs an unknown register or an unsupported operation */
} ExpressionResult;

ExpressionResult expression_evaluate(const ExpressionFrame *frame, const Dwarf_Op *ops,
                                     size_t count, uint64_t *result);
