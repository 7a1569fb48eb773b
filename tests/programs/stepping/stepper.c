/* stepper SEED SPACING COUNT PROGRAM [ARGUMENT...]
 *
 * Single-steps every thread of an x86-64 program from its entry point and tracks each true call
 * stack. About every SPACING instructions, and at some system calls, it forks the stopped thread
 * and has the kernel dump the copy. For each core N.core it adds a line to the file `truth`: N,
 * `main` or `worker`, then the pc and the return addresses, innermost first. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <elf.h>
#include <err.h>
#include <sched.h>
#include <signal.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/personality.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

enum { THREADS_MAX = 64, DEPTH_MAX = 4096, LONGEST_INSTRUCTION = 15, SYSCALL_SHARE = 16 };

typedef struct user_regs_struct Registers;

typedef struct {
    pid_t tid;
    Registers before;
    unsigned short random[3];
    size_t depth;
    struct {
        uint64_t slot, address;
    } calls[DEPTH_MAX];
} Thread;

static Thread threads[THREADS_MAX];

static uint64_t peek(pid_t tid, uint64_t address)
{
    return (uint64_t)ptrace(PTRACE_PEEKDATA, tid, address, 0);
}

static int resume(int request, pid_t tid, int signal)
{
    int status;
    if (ptrace(request, tid, 0, signal) != 0 || waitpid(tid, &status, __WALL) != tid)
        err(1, "cannot resume %d", tid);
    return status;
}

static uint64_t auxv_value(pid_t pid, uint64_t type)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/auxv", pid);
    FILE *file = fopen(path, "rb");
    uint64_t entry[2] = {0};
    while (fread(entry, sizeof entry, 1, file) == 1 && entry[0] != type) {
    }
    fclose(file);
    return entry[1];
}

/* With a hardware breakpoint, since the kernel would dump code that has been written to. */
static void run_to_entry(pid_t pid)
{
    ptrace(PTRACE_POKEUSER, pid, offsetof(struct user, u_debugreg[0]), auxv_value(pid, AT_ENTRY));
    ptrace(PTRACE_POKEUSER, pid, offsetof(struct user, u_debugreg[7]), 1);
    resume(PTRACE_CONT, pid, 0);
    ptrace(PTRACE_POKEUSER, pid, offsetof(struct user, u_debugreg[7]), 0);
}

/* The fork borrows a `syscall` instruction of the vDSO, so that no memory changes. */
static void dump_copy(pid_t tid, const Registers *stopped, int number)
{
    Registers forking = *stopped;
    for (forking.rip = auxv_value(tid, AT_SYSINFO_EHDR);
         (uint16_t)peek(tid, forking.rip) != 0x050f;)
        forking.rip++;
    forking.rax = SYS_clone;
    forking.rdi = CLONE_PARENT | SIGCHLD;
    forking.rsi = 0;
    ptrace(PTRACE_SETREGS, tid, 0, &forking);
    unsigned long copy;
    if (resume(PTRACE_SINGLESTEP, tid, 0) >> 16 != PTRACE_EVENT_FORK)
        errx(1, "cannot fork %d", tid);
    ptrace(PTRACE_GETEVENTMSG, tid, 0, &copy);
    resume(PTRACE_SINGLESTEP, tid, 0);
    ptrace(PTRACE_SETREGS, tid, 0, stopped);

    uint64_t none_blocked = 0;
    waitpid((pid_t)copy, NULL, __WALL);
    ptrace(PTRACE_SETREGS, copy, 0, stopped);
    ptrace(PTRACE_SETSIGMASK, copy, sizeof none_blocked, &none_blocked);
    resume(PTRACE_CONT, (pid_t)copy, SIGXCPU);
    char with_pid[32], name[32];
    snprintf(with_pid, sizeof with_pid, "core.%lu", copy);
    snprintf(name, sizeof name, "%d.core", number);
    if (rename("core", name) != 0 && rename(with_pid, name) != 0)
        err(1, "the kernel wrote no core here");
}

/* A call ends when its return address is off the stack, which also covers longjmp and throw. */
static void track(Thread *thread, const Registers *now)
{
    while (thread->depth && thread->calls[thread->depth - 1].slot < now->rsp)
        thread->depth--;
    uint64_t pushed = now->rsp == thread->before.rsp - 8 ? peek(thread->tid, now->rsp) : 0;
    if (pushed - thread->before.rip - 1 < LONGEST_INSTRUCTION && pushed != now->rip) {
        if (thread->depth == DEPTH_MAX)
            errx(1, "the stack is too deep");
        thread->calls[thread->depth].slot = now->rsp;
        thread->calls[thread->depth++].address = pushed;
    }
    thread->before = *now;
}

static Thread *thread_for(pid_t tid, int seed)
{
    Thread *thread = threads;
    while (thread->tid && thread->tid != tid)
        if (++thread == threads + THREADS_MAX)
            errx(1, "too many threads");
    if (!thread->tid) {
        thread->tid = tid;
        thread->random[1] = (unsigned short)(thread - threads);
        thread->random[2] = (unsigned short)seed;
    }
    return thread;
}

static pid_t start(char **argv)
{
    pid_t pid = fork();
    if (!pid) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){RLIM_INFINITY, RLIM_INFINITY});
        personality(ADDR_NO_RANDOMIZE);
        ptrace(PTRACE_TRACEME, 0, 0, 0);
        execv(argv[0], argv);
        err(1, "%s", argv[0]);
    }
    waitpid(pid, NULL, 0);
    ptrace(PTRACE_SETOPTIONS, pid, 0, PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK | PTRACE_O_EXITKILL);
    run_to_entry(pid);
    return pid;
}

int main(int argc, char **argv)
{
    int seed = atoi(argv[1]), spacing = atoi(argv[2]), count = atoi(argv[3]), number = 0, status;
    /* Waking a process on another core costs more than the step. */
    cpu_set_t here = {0};
    CPU_SET(sched_getcpu(), &here);
    sched_setaffinity(0, sizeof here, &here);
    pid_t pid = start(argv + 4);
    FILE *truth = fopen("truth", "w");
    ptrace(PTRACE_SINGLESTEP, pid, 0, 0);
    for (pid_t tid; number < count && (tid = waitpid(-1, &status, __WALL)) > 0;) {
        Registers now;
        if (WIFSTOPPED(status) && !(status >> 16) && ptrace(PTRACE_GETREGS, tid, 0, &now) == 0) {
            Thread *thread = thread_for(tid, seed);
            track(thread, &now);
            if (nrand48(thread->random) % ((long)now.orig_rax >= 0 ? SYSCALL_SHARE : spacing) ==
                0) {
                dump_copy(tid, &now, number);
                fprintf(truth, "%d %s %llx", number++, tid == pid ? "main" : "worker", now.rip);
                for (size_t i = thread->depth; i-- > 0;)
                    fprintf(truth, " %lx", thread->calls[i].address);
                fputc('\n', truth);
            }
        }
        ptrace(PTRACE_SINGLESTEP, tid, 0, 0);
    }
    return fclose(truth) != 0;
}
