/* Watches `prctl` for a seccomp filter, which need not allow calls that the program never makes. */
#pragma once

#include <stdbool.h>

/* Whether the program has set a filter, or "no new privileges", as libseccomp does before one. */
bool seccomp_is_likely(void);
