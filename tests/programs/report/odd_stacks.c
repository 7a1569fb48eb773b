/* Dies with the stack that its argument names. For x86-64. */
#define _GNU_SOURCE
#include <execinfo.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define APART __attribute__((noipa)) static

APART void fault(void)
{
    *(volatile int *)8 = 1;
}

/* Calls its first argument with the others, and has no frame pointer. */
static const char RELAY[] = "\x48\x83\xec\x18" /* sub $24, %rsp */
                            "\x48\x89\xf8"     /* mov %rdi, %rax */
                            "\x48\x89\xf7"     /* mov %rsi, %rdi */
                            "\x48\x89\xd6"     /* mov %rdx, %rsi */
                            "\xff\xd0"         /* call *%rax */
                            "\x48\x83\xc4\x18" /* add $24, %rsp */
                            "\xc3";

APART void *generate(char last_instruction)
{
    int access = PROT_READ | PROT_WRITE | PROT_EXEC;
    char *code = mmap(NULL, sizeof RELAY, access, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, RELAY, sizeof RELAY);
    code[sizeof RELAY - 2] = last_instruction;
    return code;
}

static void save_trace(int number)
{
    void *trace[32];
    backtrace(trace, 32);
    abort();
}

static void close_circle(int number, siginfo_t *details, void *saved)
{
    greg_t *registers = ((ucontext_t *)saved)->uc_mcontext.gregs;
    registers[REG_RIP] = (greg_t)fault;
    registers[REG_RSP] = (greg_t)saved - 8;
    abort();
}

/* Too large to scan across, and gcc realigns it with a copy of the return address. */
APART int realigned(int depth)
{
    _Alignas(128) volatile char aligned[300000];
    volatile char varying[depth + 1];
    aligned[0] = varying[0] = 1;
    if (!depth)
        fault();
    return realigned(depth - 1) + aligned[0];
}

APART int descend(int depth, int (*last)(int))
{
    volatile int local[8] = {depth};
    return (depth ? descend(depth - 1, last) : last(2)) + local[0];
}

APART void *return_address(void)
{
    return __builtin_return_address(0);
}

APART void *call_and_return(void *(*function)(void))
{
    return (char *)function() + 1;
}

/* As in an interpreter, the code shows no way from the entry to the call, or on to a return. The
 * locals look like a frame of call_and_return whose caller is `descend`'s first instruction. */
APART int interpret(int unused)
{
    void *volatile locals[] = {(char *)call_and_return(return_address) - 1, NULL, descend};
    void *volatile next = unused ? &&work : &&end;
    goto *next;
work:
    fault();
    goto *next;
end:
    abort();
}

APART void *run(void *job)
{
    ((void (*)(void))job)();
    return NULL;
}

int main(int argc, char **argv)
{
    const char *how = argv[1];
    if (strncmp(how, "generated", 9) == 0) {
        void (*relay)(void *, void *, void *) = generate(how[9] ? '\xcc' : '\xc3');
        relay(relay, relay, fault);
    }
    if (strcmp(how, "saved-trace") == 0) {
        pthread_t thread;
        signal(SIGSEGV, save_trace);
        pthread_create(&thread, NULL, run, fault);
        pthread_join(thread, NULL);
    }
    if (strcmp(how, "circle") == 0)
        sigaction(SIGSEGV,
                  &(struct sigaction){.sa_sigaction = close_circle, .sa_flags = SA_SIGINFO}, NULL);
    return descend(2, strcmp(how, "function-pointer") == 0 ? interpret : realigned) + 1;
}
