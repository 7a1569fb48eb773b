#include "dump/minidump_threads.h"

#include <signal.h>

enum { CONTEXT_READ = 512, THREAD_POINTER = 16, THREAD_CONTEXT = 40 };
/* Offsets within the exception stream. */
enum { SIGNAL = 8, CODE = 12, ADDRESS = 24, PARAMETER_COUNT = 32, SENDER = 40, CONTEXT = 160 };

static bool read_context(Dump *dump, Reader record, size_t field, Registers *registers)
{
    const Arch *arch = dump->arch;
    uint8_t bytes[CONTEXT_READ];
    reader_seek(&record, field);
    Reader context = minidump_bytes(dump, minidump_location(dump, &record), bytes, sizeof bytes);
    /* sentry-native leaves zeros for a thread that it could not stop. */
    return read_registers(arch, &arch->minidump.registers, context, registers) &&
           (registers->pc || registers->value[arch->sp]);
}

static Signal read_signal(const Minidump *file, Reader exception)
{
    enum { SENTRY_MARK = 0x40000000 };
    uint64_t number = read_uint_at(&exception, SIGNAL, 4) & ~(uint64_t)SENTRY_MARK;
    if (!number || number >= NSIG) /* the program asked for a dump */
        return (Signal){0};
    int code = (int)read_uint_at(&exception, CODE, 4), pid = file->dump->pid;
    uint64_t address = read_uint_at(&exception, ADDRESS, 8);
    bool by_crashpad = file->streams[STREAM_CRASHPAD].bytes != NULL;
    /* 0 is SI_USER, but also what the others write when they do not record the code. */
    if (file->dump->by_debugger || code < SI_ASYNCNL || code > SI_KERNEL || (code <= 0 && !pid) ||
        (!code && !by_crashpad))
        return (Signal){(int)number};
    if (code > 0)
        return (Signal){(int)number, true, code, .address = address};
    /* raise() uses tgkill. Its sender differs from `pid` if the writer is in another namespace. */
    if (code == SI_TKILL)
        return (Signal){(int)number, true, code, pid};
    /* Breakpad copies si_addr, which overlaps si_pid in siginfo_t. */
    bool has_sender = by_crashpad && read_uint_at(&exception, PARAMETER_COUNT, 4);
    return (Signal){(int)number, true, code,
                    (int)(has_sender ? read_uint_at(&exception, SENDER, 4) : address)};
}

bool minidump_read_threads(const Minidump *file, Error *error)
{
    Dump *dump = file->dump;
    Reader exception = file->streams[STREAM_EXCEPTION];
    Thread crashed = {.tid = (int)read_uint(&exception, 4), .syscall = -1};
    /* The list may have that thread as it was later, in the crash handler. */
    bool has_crashed = read_context(dump, exception, CONTEXT, &crashed.registers);
    if (exception.bytes && !has_crashed)
        return FAIL(error, ERROR_DAMAGED,
                    "is a minidump that lacks the registers of its crashed thread; it is "
                    "truncated or damaged, so copy it again");
    if (has_crashed && !dump_add_thread(dump, &crashed, error))
        return false;
    dump->signal = read_signal(file, exception);
    Reader list = minidump_list(file, STREAM_THREADS, THREAD_RECORD);
    for (Reader record; minidump_next(&list, THREAD_RECORD, &record);) {
        Thread thread = {.tid = (int)read_uint(&record, 4), .syscall = -1};
        if (file->streams[STREAM_CRASHPAD].bytes)
            thread.thread_pointer = read_uint_at(&record, THREAD_POINTER, 8);
        if (has_crashed && thread.tid == crashed.tid)
            dump->threads.items[0].thread_pointer = thread.thread_pointer;
        else if (read_context(dump, record, THREAD_CONTEXT, &thread.registers) &&
                 !dump_add_thread(dump, &thread, error))
            return false;
    }
    return dump->threads.count ||
           FAIL(error, ERROR_DAMAGED,
                "is a minidump without threads; it is truncated or damaged, so copy it again");
}
