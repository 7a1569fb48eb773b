/* gdbext's crash handler. It prints the stack of a crash to standard error and, if GDBEXT_DUMP_DIR
 * is set, saves a slim core there. */
#ifndef GDBEXT_HANDLER_H
#define GDBEXT_HANDLER_H

#ifdef __cplusplus
extern "C" {
#endif

/* Report SIGTERM too. */
#define GDBEXT_HANDLER_SIGTERM 1u

/* Installs the handler in front of those that are there, reads the GDBEXT_* variables, and gives
 * the calling thread an alternate signal stack. Call it early in main; calling it again is
 * harmless. Returns 0, or an errno value: EINVAL for an unknown flag, or ENOMEM. */
__attribute__((visibility("default"))) int gdbext_handler_install(unsigned flags);

/* Gives the calling thread an alternate signal stack, without which its stack overflow cannot be
 * reported. Only threads that began before gdbext_handler_install need this, or all if the library
 * came by dlopen. The stack is freed at the thread's end. Returns 0, or an errno value. */
__attribute__((visibility("default"))) int gdbext_handler_protect_thread(void);

#ifdef __cplusplus
}
#endif

#endif
