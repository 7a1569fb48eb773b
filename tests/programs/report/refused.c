/* Makes a system call that its own seccomp filter refuses, in the way that its argument names. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { I386_GETPID = 20, X32_GETPID = 0x40000000 + 39, UNASSIGNED = 4000 };

static void refuse(unsigned number, unsigned action)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, action),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, rules});
}

static int aborts;

static void give_up(int number, siginfo_t *info, void *context)
{
    if (aborts)
        abort();
    raise(number);
    _exit(1);
}

int main(int count, char **argv)
{
    const char *how = argv[1];
    if (strcmp(how, "sent") == 0)
        return raise(SIGSYS);
    if (strcmp(how, "i386") == 0) {
        refuse(I386_GETPID, SECCOMP_RET_KILL_PROCESS);
        __asm__ volatile("int $0x80" : : "a"(I386_GETPID));
    }
    unsigned number = strcmp(how, "x32") == 0          ? X32_GETPID
                      : strcmp(how, "unassigned") == 0 ? UNASSIGNED
                                                       : SYS_socket;
    aborts = strcmp(how, "trap-abort") == 0;
    struct sigaction action = {.sa_sigaction = give_up,
                               .sa_flags = SA_SIGINFO | SA_RESETHAND | SA_NODEFER};
    if (strstr(how, "trap-"))
        sigaction(SIGSYS, &action, NULL);
    refuse(number, strstr(how, "trap") ? SECCOMP_RET_TRAP | 7 : SECCOMP_RET_KILL_PROCESS);
    return syscall(number, 0, 0, 0) != 0;
}
