/* Reads a module's .eh_frame in memory. The compiler's own unwinder will not do in a crash: it may
 * take the loader's lock or call malloc, and it faults on a damaged stack. */
#pragma once

#include "preload/handler/arch.h"
#include "preload/handler/module.h"

typedef enum {
    RULE_SAME,
    RULE_UNDEFINED,
    RULE_AT_OFFSET, /* from the CFA */
    RULE_IS_OFFSET,
    RULE_IS_REGISTER, /* plus the offset */
    RULE_AT_EXPRESSION,
    RULE_IS_EXPRESSION,
} RuleKind;

typedef struct {
    uint8_t kind;    /* a RuleKind */
    uint8_t number;  /* of the register */
    uint16_t length; /* of the expression */
    intptr_t value;  /* the offset, or the expression's address */
} Rule;

/* How to find a frame's canonical frame address (CFA), and its caller's registers. */
typedef struct {
    Rule cfa, registers[ARCH_REGISTERS];
    uint8_t return_register;
    bool signal_frame;
    uintptr_t indexed_start; /* of the function, if the rules hold only at its calls */
} Rules;

enum { MAX_REMEMBERED_RULES = 8 };

/* Too large for a signal handler's stack. */
typedef struct {
    Rules initial, remembered[MAX_REMEMBERED_RULES];
} CfiScratch;

bool cfi_find_rules(Module *module, uintptr_t address, CfiScratch *scratch, Rules *rules);
/* `known` has a bit for each register that has a value. False if the rule gives none. */
bool cfi_apply(const Rule *rule, const Registers *registers, uint32_t known, uintptr_t cfa,
               uintptr_t *value);
