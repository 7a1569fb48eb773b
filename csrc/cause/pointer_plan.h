/* What the code and the debug information say about the pointer that one instruction uses. It holds
 * nothing of any process, so the address cache keeps it, and so does a slim core's stand-in. */
#pragma once

#include "arch/operands.h"
#include "process/process.h"

enum { PLAN_TEXT_SIZE = 200, PLAN_LINKS = 4, PLAN_WITNESSES = 3 };
/* In place of a register: ask about the instruction's own operand. */
enum { OWN_OPERAND = -1 };
/* Added to a register: ask where the value is that it had when the function was entered. */
enum { ON_ENTRY = 64 };

/* A pointer: the one that is used, or one that the link before it was loaded through. */
typedef struct {
    char expression[PLAN_TEXT_SIZE]; /* empty if it has no name */
    int64_t offset; /* from its value to the address that was used, but for an index */
    uint8_t is_indexed;
    uint8_t witness_count;
    Sum witnesses[PLAN_WITNESSES]; /* each gives its value from the registers */
    uint8_t is_spilled, is_argument;
    uint8_t argument;        /* the register in which it came to this function */
    int64_t argument_offset; /* its value less that register's */
    Sum slot;                /* where the frame keeps it during a call */
} PlanLink;

/* Plain bytes, with no flag or enumeration that damage could make invalid. */
typedef struct {
    Sum address;
    uint8_t is_known, accesses, writes, repeats, size;
    uint8_t transfers;  /* a call or jump to the address, or to what is stored there */
    uint8_t is_virtual; /* a step of a virtual call on `target` */
    uint8_t link_count;
    int64_t array_start, element_size; /* of the first link's index; the size is 0 if unknown */
    char target[PLAN_TEXT_SIZE];       /* what is at the address */
    char index[PLAN_TEXT_SIZE];
    uint8_t names_are_internal; /* they are a library's, so a caller's are better */
    uint8_t is_parameter;       /* the first link is one, perhaps of an inlined call */
    PlanLink links[PLAN_LINKS];
} PointerPlan;

/* `number` is a register to take for a pointer at `pc`, or OWN_OPERAND. With `with_names`, DWARF is
 * read, and `*function` becomes the one whose names the plan has, or NULL. */
bool plan_pointer(Process *process, uint64_t pc, int number, bool with_names, PointerPlan *plan,
                  const char **function);
