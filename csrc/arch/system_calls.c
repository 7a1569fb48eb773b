#include "arch/system_calls.h"

#include <errno.h>
#include <seccomp.h>

#include "arch/processors.h"
#include "base/attempt.h"

enum { X32_BIT = 0x40000000 };

uint32_t own_abi(const Arch *arch)
{
    return arch->machine | __AUDIT_ARCH_LE | (arch->word == 8 ? __AUDIT_ARCH_64BIT : 0);
}

NamedCall name_system_call(const Arch *arch, uint32_t abi, int number)
{
    const Arch *used = arch_for((uint16_t)abi, abi & __AUDIT_ARCH_64BIT ? 8 : 4) ?: &UNKNOWN_ARCH;
    NamedCall call = {.abi = used == arch ? NULL : used->name, .number = number};
    /* libseccomp gives negative numbers meanings of its own, and takes 0 for this machine's ABI. */
    if (number < 0 || used == &UNKNOWN_ARCH)
        return call;
    if (abi == SCMP_ARCH_X86_64 && (number & X32_BIT)) {
        abi = SCMP_ARCH_X32;
        call = (NamedCall){.abi = "x32", .number = number - X32_BIT};
    }
    errno = 0;
    call.name = seccomp_syscall_resolve_num_arch(abi, number);
    if (errno == ENOMEM)
        call.name = allocated(call.name);
    return call;
}
