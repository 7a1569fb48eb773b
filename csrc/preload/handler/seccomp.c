#include "preload/handler/seccomp.h"

#include <errno.h>
#include <sched.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "preload/handler/arch.h"
#include "preload/handler/memory.h"
#include "preload/handler/resets.h"
#include "preload/handler/system.h"

/* From linux/filter.h and linux/seccomp.h, which musl's compiler lacks. */
typedef struct {
    uint16_t code;
    uint8_t if_true, if_false;
    uint32_t constant;
} Instruction;

typedef struct {
    unsigned short length;
    const Instruction *instructions;
} Filter;

enum { STRICT_MODE = 1, FILTER_MODE = 2, RETURNS_ERROR = 0x50000, DATA_WORDS = 16 };
enum { LOAD = 0x20, AND = 0x54, JUMP = 0x05, RETURN = 0x06 };
enum { IF_EQUAL = 0x15, IF_ABOVE = 0x25, IF_AT_LEAST = 0x35, IF_ANY_BIT = 0x45 };

#ifdef SYS_mmap2
#define MAP_CALL SYS_mmap2
#else
#define MAP_CALL SYS_mmap
#endif

typedef struct {
    uint32_t number, arguments[3]; /* those that filters commonly look at */
} Call;

/* What the crashed thread itself calls. If the helper is killed, the program does not notice. */
static const Call CALLS_IN_A_CRASH[] = {
    {SYS_rt_sigprocmask},
    {SYS_rt_sigaction},
    {SYS_rt_sigreturn},
    {SYS_gettid},
    {SYS_getpid},
    {MAP_CALL},
    {SYS_madvise, {0, 0, MADV_DONTNEED}},
    {SYS_madvise, {0, 0, MADV_DONTDUMP}},
    {SYS_mprotect, {0, 0, PROT_READ | PROT_WRITE}},
    {SYS_munmap},
    {SYS_prctl, {PR_GET_NAME}},
    {SYS_clone, {CLONE_VM}},
    {SYS_wait4},
    {SYS_clock_gettime},
    {SYS_nanosleep},
    {SYS_rt_tgsigqueueinfo},
};

static atomic_bool is_likely, has_stepped_aside;

/* Whether the filter answers with a signal. False if it has instructions that few filters use. */
static bool is_fatal(const Filter *filter, const Call *call)
{
    uint32_t arch = ARCH_MACHINE | 1u << 30 | (uint32_t)(sizeof(long) == 8) << 31, value = 0;
    const uint32_t data[DATA_WORDS] = {
        call->number,
        arch, [4] = call->arguments[0], [6] = call->arguments[1], [8] = call->arguments[2]};
    for (uint64_t at = 0; at < filter->length; at++) {
        Instruction step = filter->instructions[at];
        uint32_t constant = step.constant;
        switch (step.code) {
        case LOAD:
            value = data[constant / sizeof *data % DATA_WORDS];
            break;
        case AND:
            value &= constant;
            break;
        case JUMP:
            at += constant;
            break;
        case IF_EQUAL:
            at += value == constant ? step.if_true : step.if_false;
            break;
        case IF_ABOVE:
            at += value > constant ? step.if_true : step.if_false;
            break;
        case IF_AT_LEAST:
            at += value >= constant ? step.if_true : step.if_false;
            break;
        case IF_ANY_BIT:
            at += value & constant ? step.if_true : step.if_false;
            break;
        default: /* Signed, the actions that kill and trap are the lowest. */
            return step.code == RETURN && (int32_t)constant < RETURNS_ERROR;
        }
    }
    return false;
}

/* Programs pass bad pointers on purpose, to find out whether the kernel has filters. */
static bool forbids_reporting(unsigned long mode, const Filter *filter)
{
    if (mode != FILTER_MODE || !filter || !memory_probe((uintptr_t)filter) ||
        !memory_probe((uintptr_t)filter->instructions))
        return mode == STRICT_MODE;
    for (size_t i = 0; i < sizeof CALLS_IN_A_CRASH / sizeof *CALLS_IN_A_CRASH; i++)
        if (is_fatal(filter, &CALLS_IN_A_CRASH[i]))
            return true;
    return false;
}

/* Reporting would end the process with SIGSYS, and its core would blame the filter. A filter of
 * another thread than the main one leaves the rest of the program free, so the handler stays. */
static void prepare_for(unsigned long mode, const Filter *filter)
{
    int saved_errno = errno;
    if (!has_stepped_aside && forbids_reporting(mode, filter) && system_tid() == system_pid()) {
        has_stepped_aside = true;
        resets_step_aside();
    }
    errno = saved_errno;
}

bool seccomp_is_likely(void)
{
    return is_likely;
}

EXPORTED int prctl(int option, ...)
{
    unsigned long values[4];
    va_list list;
    va_start(list, option);
    for (size_t i = 0; i < sizeof values / sizeof *values; i++)
        values[i] = va_arg(list, unsigned long);
    va_end(list);
    if (option == PR_SET_NO_NEW_PRIVS || option == PR_SET_SECCOMP)
        is_likely = true;
    if (option == PR_SET_SECCOMP)
        prepare_for(values[0], (const Filter *)values[1]);
    return (int)syscall(SYS_prctl, option, values[0], values[1], values[2], values[3]);
}
