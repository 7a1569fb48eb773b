#include "cause/blocked_call.h"

#include <errno.h>
#include <linux/net.h>

#include "dump/core_registers.h"
#include "unwind/instruction.h"

/* The kernel's own errors, from ERESTARTSYS to ERESTART_RESTARTBLOCK, for an interrupted call. */
enum { FIRST_RESTART_ERROR = 512, LAST_RESTART_ERROR = 516 };
/* The commands of fcntl that wait: F_SETLKW, F_SETLKW64 and F_OFD_SETLKW. */
enum { LOCK_WAIT = 7, LOCK_WAIT_64 = 14, OPEN_FILE_LOCK_WAIT = 38 };

static BlockingCall call_with_number(const Arch *arch, int64_t number)
{
    const BlockingNumbers *numbers = arch->syscall.blocking;
    for (size_t call = 0; numbers && number >= 0 && call < BLOCKING_CALLS; call++) {
        for (size_t i = 0; i < COUNT_OF((*numbers)[call]) && (*numbers)[call][i]; i++) {
            if ((*numbers)[call][i] - 1 == number)
                return (BlockingCall)call;
        }
    }
    return BLOCKS_NOT;
}

/* Whether the kernel has set the pc back, to make the call again. */
static bool is_restarting(Process *process, const Thread *thread)
{
    const Arch *arch = process->dump->arch;
    const Registers *registers = &thread->registers;
    if (registers->value[arch->syscall.number] != (uint64_t)thread->syscall)
        return false;
    if (register_known(registers, (unsigned)arch->syscall.return_address))
        return registers->value[arch->syscall.return_address] ==
               registers->pc + arch->syscall.instructions[0].size;
    return starts_system_call(process, registers->pc);
}

/* On AArch64 the number stays in x8 after the call, and qemu leaves a waiting thread's pc after the
 * instruction. A futex can be taken on trust there, because its word confirms the wait. */
static bool may_be_in_futex(Process *process, const Thread *thread)
{
    const Arch *arch = process->dump->arch;
    uint64_t pc = thread->registers.pc;
    return !arch->core.syscall_slot &&
           (ends_system_call(process, pc) || process_lacks_code(process, pc));
}

Blocked blocked_call_of(Process *process, const Thread *thread)
{
    const Arch *arch = process->dump->arch;
    const uint64_t *values = thread->registers.value;
    Blocked blocked = {call_with_number(arch, thread->syscall)};
    /* A call that seccomp refused never began. */
    if (!blocked.call ||
        (thread == process->dump->threads.items && process->dump->signal.number == SIGSYS))
        return (Blocked){BLOCKS_NOT};
    int64_t result = sign_extend(values[arch->result], 8U * arch->word);
    uint64_t first = 0;
    bool has_entry_state =
        arch->syscall.entry_state && thread->core_registers &&
        arch->syscall.entry_state(reader_over(thread->core_registers, core_registers_size(arch)),
                                  &result, &first);
    bool interrupted =
        result == -EINTR || (result <= -FIRST_RESTART_ERROR && result >= -LAST_RESTART_ERROR);
    if (interrupted && !arch->core.syscall_slot && !has_entry_state)
        interrupted = ends_system_call(process, thread->registers.pc);
    if (!interrupted && !is_restarting(process, thread) &&
        !(blocked.call == BLOCKS_IN_FUTEX && may_be_in_futex(process, thread)))
        return (Blocked){BLOCKS_NOT};
    blocked.lacks_first =
        interrupted && !has_entry_state && arch->syscall.arguments[0] == arch->result;
    for (size_t i = 0; i < SYSCALL_ARGUMENTS; i++)
        blocked.arguments[i] = values[arch->syscall.arguments[i]];
    if (has_entry_state)
        blocked.arguments[0] = first;
    return blocked;
}

static BlockingCall call_of_socketcall(uint64_t which)
{
    static const BlockingCall calls[] = {
        [SYS_CONNECT] = BLOCKS_IN_CONNECT, [SYS_ACCEPT] = BLOCKS_IN_ACCEPT,
        [SYS_ACCEPT4] = BLOCKS_IN_ACCEPT,  [SYS_SEND] = BLOCKS_IN_SEND,
        [SYS_SENDTO] = BLOCKS_IN_SEND,     [SYS_SENDMSG] = BLOCKS_IN_SEND,
        [SYS_RECV] = BLOCKS_IN_RECV,       [SYS_RECVFROM] = BLOCKS_IN_RECV,
        [SYS_RECVMSG] = BLOCKS_IN_RECV,
    };
    return which < COUNT_OF(calls) ? calls[which] : BLOCKS_NOT;
}

static bool has_timeout(BlockingCall call, const uint64_t *arguments)
{
    switch (call) {
    case BLOCKS_IN_POLL:
        return (int32_t)arguments[2] >= 0;
    case BLOCKS_IN_EPOLL_WAIT:
        return (int32_t)arguments[3] >= 0;
    case BLOCKS_IN_PPOLL:
        return arguments[2];
    case BLOCKS_IN_EPOLL_PWAIT2:
        return arguments[3];
    default:
        return call == BLOCKS_IN_SELECT && arguments[4];
    }
}

void describe_descriptor_wait(Dump *dump, const Thread *thread, const Blocked *blocked,
                              Arena *arena, Wait *wait)
{
    static const char *const names[BLOCKING_CALLS] = {
        [BLOCKS_IN_READ] = "read",          [BLOCKS_IN_WRITE] = "write",
        [BLOCKS_IN_RECV] = "recv",          [BLOCKS_IN_SEND] = "send",
        [BLOCKS_IN_ACCEPT] = "accept",      [BLOCKS_IN_CONNECT] = "connect",
        [BLOCKS_IN_FLOCK] = "flock",        [BLOCKS_IN_FCNTL] = "fcntl",
        [BLOCKS_IN_POLL] = "poll",          [BLOCKS_IN_PPOLL] = "poll",
        [BLOCKS_IN_SELECT] = "select",      [BLOCKS_IN_EPOLL_WAIT] = "epoll",
        [BLOCKS_IN_EPOLL_PWAIT2] = "epoll",
    };
    const uint64_t *arguments = blocked->arguments;
    bool is_socketcall = blocked->call == BLOCKS_IN_SOCKETCALL;
    BlockingCall call = is_socketcall ? call_of_socketcall(arguments[0]) : blocked->call;
    bool polls = call == BLOCKS_IN_POLL || call == BLOCKS_IN_PPOLL;
    uint32_t second = (uint32_t)arguments[1];
    /* poll and select without descriptors only sleep. */
    if (!names[call] || (polls && !second) || (call == BLOCKS_IN_SELECT && !arguments[0]) ||
        (call == BLOCKS_IN_FCNTL && second != LOCK_WAIT && second != LOCK_WAIT_64 &&
         second != OPEN_FILE_LOCK_WAIT))
        return;
    *wait =
        (Wait){.kind = WAIT_DESCRIPTOR, .call = names[call], .timed = has_timeout(call, arguments)};
    uint64_t number = arguments[0];
    if (blocked->lacks_first || call == BLOCKS_IN_SELECT || (polls && second > 1) ||
        ((polls || is_socketcall) && !dump_read_uint(dump, arguments[is_socketcall], 4, &number)))
        return;
    Integer descriptor = (int32_t)number;
    if (descriptor >= 0)
        wait->descriptor = arena_copy(arena, &descriptor, sizeof descriptor);
    if (!polls && !is_socketcall && *thread->note.descriptor_type)
        wait->descriptor_type = thread->note.descriptor_type;
}
