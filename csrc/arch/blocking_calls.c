#include "arch/blocking_calls.h"

const BlockingNumbers GENERIC_BLOCKING = {
    [BLOCKS_IN_FUTEX] = {NR(98)},
    [BLOCKS_IN_RESTART] = {NR(128)},
    [BLOCKS_IN_READ] = {NR(63), NR(65)},
    [BLOCKS_IN_WRITE] = {NR(64), NR(66)},
    [BLOCKS_IN_RECV] = {NR(207), NR(212), NR(243)},
    [BLOCKS_IN_SEND] = {NR(206), NR(211), NR(269)},
    [BLOCKS_IN_ACCEPT] = {NR(202), NR(242)},
    [BLOCKS_IN_CONNECT] = {NR(203)},
    [BLOCKS_IN_FLOCK] = {NR(32)},
    [BLOCKS_IN_FCNTL] = {NR(25)},
    [BLOCKS_IN_PPOLL] = {NR(73)},
    [BLOCKS_IN_SELECT] = {NR(72)},
    [BLOCKS_IN_EPOLL_WAIT] = {NR(22)},
    [BLOCKS_IN_EPOLL_PWAIT2] = {NR(441)},
};
