/* Where each version of Go's runtime keeps what a report needs. scripts/go_layouts.py prints the
 * table, and checks the constants. */
#pragma once

#include <stdint.h>

/* Words of runtime.g that no version has moved. */
enum { G_STACK_LOW, G_STACK_HIGH, G_PANIC = 4, G_M = 6, G_SAVED_SP, G_SAVED_PC, G_SELF };
/* Words after another field. */
enum {
    SYSCALL_PC_AFTER_SP = 1,
    ADDRESS_AFTER_CODE = 1,
    START_AFTER_CREATOR = 2,
    LINK_AFTER_VALUE = 2
};

/* Offsets in bytes, each with the runtime's name for it. */
typedef struct {
    uint8_t minor, word;
    uint16_t saved_link;  /* g.sched.lr */
    uint16_t syscall_sp;  /* g.syscallsp */
    uint16_t status;      /* g.atomicstatus */
    uint16_t id;          /* g.goid */
    uint16_t wait_reason; /* g.waitreason */
    uint16_t locked_m;    /* g.lockedm */
    uint16_t signal;      /* g.sig */
    uint16_t signal_code; /* g.sigcode0 */
    uint16_t creator;     /* g.gopc */
    uint16_t tid;         /* m.procid */
    uint16_t panic_value; /* _panic.arg */
} GoLayout;

const GoLayout *go_layout_for(unsigned minor, unsigned word); /* or NULL */
