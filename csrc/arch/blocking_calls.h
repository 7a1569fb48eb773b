/* The system calls in which a thread waits for a lock or a descriptor. */
#pragma once

#include <stdint.h>

/* Variants that differ only in arguments that gdbext does not read share a value. */
typedef enum {
    BLOCKS_NOT,
    BLOCKS_IN_FUTEX,
    BLOCKS_IN_RESTART, /* restart_syscall */
    BLOCKS_IN_READ,
    BLOCKS_IN_WRITE,
    BLOCKS_IN_RECV,
    BLOCKS_IN_SEND,
    BLOCKS_IN_ACCEPT,
    BLOCKS_IN_CONNECT,
    BLOCKS_IN_FLOCK,
    BLOCKS_IN_FCNTL,
    BLOCKS_IN_POLL,
    BLOCKS_IN_PPOLL,
    BLOCKS_IN_SELECT,
    BLOCKS_IN_EPOLL_WAIT,
    BLOCKS_IN_EPOLL_PWAIT2,
    BLOCKS_IN_SOCKETCALL,
    BLOCKING_CALLS,
} BlockingCall;

/* For each BlockingCall, the numbers of its variants, each plus 1 since x86-64's read is 0. */
typedef uint16_t BlockingNumbers[BLOCKING_CALLS][4];
#define NR(number) ((number) + 1)

/* The kernel's generic numbers, which newer processors share. */
extern const BlockingNumbers GENERIC_BLOCKING;
#define GENERIC_SENDING                                                                            \
    {                                                                                              \
        129, 130, 131, 135, 138, 240                                                               \
    }
