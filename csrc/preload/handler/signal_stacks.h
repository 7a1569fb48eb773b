/* Gives threads alternate signal stacks: a thread whose stack has overflowed has no other. */
#pragma once

/* From now on, new threads get one. These return 0, or an errno value. */
int signal_stacks_enable(void);
int signal_stacks_add_this_thread(void);
