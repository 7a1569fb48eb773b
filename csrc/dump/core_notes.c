#include "dump/core_notes.h"

#include <signal.h>

#include "base/text.h"
#include "dump/core_registers.h"
#include "dump/foreign.h"
#include "dump/slim_note.h"
#include "layout/slim_core.h"

enum { COMMAND_SIZE = 16, XCR0_IN_XSTATE = 464 };

static bool parse_status(Dump *dump, Reader note, Error *error)
{
    const Arch *arch = dump->arch;
    /* elf_prstatus: pr_cursig, pr_sighold, pr_pid and pr_reg. */
    uint64_t word = arch->word;
    int signal = (int)read_uint_at(&note, 12, 2);
    Thread thread = {.blocked_signals = read_uint_at(&note, 16 + word, word), .syscall = -1};
    thread.tid = (int)read_uint(&note, 4);
    Reader words = reader_from(note, 32 + 10 * word);
    if (!read_registers(arch, &arch->core.registers, words, &thread.registers))
        return true;
    if (words.size >= core_registers_size(arch))
        thread.core_registers = arena_copy(&dump->arena, words.bytes, core_registers_size(arch));
    if (arch->core.syscall_slot)
        thread.syscall = sign_extend(read_uint_at(&words, arch->core.syscall_slot * word, word),
                                     8U * arch->word);
    if (arch->core.thread_pointer_slot)
        thread.thread_pointer = read_uint_at(&words, arch->core.thread_pointer_slot * word, word) -
                                arch->thread_pointer_bias;
    /* The slot is also -1 when the call is about to restart, as after a handler's raise(). */
    if (thread.syscall == -1)
        thread.syscall = (int64_t)thread.registers.value[arch->syscall.number];
    /* Newer qemus list the threads in order, and give only the crashed one a signal. */
    if (signal && dump->threads.count && !dump->signal.number) {
        Thread crashed = thread;
        thread = dump->threads.items[0];
        dump->threads.items[0] = crashed;
        dump->signal.number = signal;
    }
    if (!dump->threads.count && !dump->signal.has_details)
        dump->signal.number = signal;
    return dump_add_thread(dump, &thread, error);
}

static void parse_process(Dump *dump, Reader note)
{
    /* elf_prpsinfo: pr_pid follows the uid and gid; pr_fname follows three more ids. */
    uint64_t pid = 2 * (uint64_t)(dump->arch->word + dump->arch->core.uid_size);
    dump->pid = (int)read_uint_at(&note, pid, 4);
    reader_seek(&note, pid + 16);
    const uint8_t *command = read_bytes(&note, COMMAND_SIZE);
    if (command)
        dump->command = arena_strndup(&dump->arena, (const char *)command, COMMAND_SIZE);
}

static bool parse_files(Dump *dump, Reader note, Error *error)
{
    size_t word = dump->arch->word;
    uint64_t count = read_uint(&note, word), page_size = read_uint(&note, word);
    Reader names = note;
    if (count > note.size || !read_bytes(&names, count * 3 * word))
        return true;
    if (count > DUMP_MAPPINGS_MAX - dump->mappings.count)
        return fail_too_many(DUMP_MAPPINGS_MAX, "mapped files", error);
    const char *path = NULL;
    while (count--) {
        Mapping mapping;
        mapping.start = read_uint(&note, word);
        mapping.end = read_uint(&note, word);
        mapping.file_offset = read_uint(&note, word) * page_size;
        const char *name = read_string(&names);
        if (!name)
            break;
        mapping.path = path = same_text(name, path) ? path : arena_strdup(&dump->arena, name);
        if (!path || !VEC_PUSH(&dump->mappings, mapping))
            return fail_memory(error);
    }
    return true;
}

/* These follow the NT_PRSTATUS of the thread that they belong to. */
static void parse_thread_extra(Dump *dump, uint32_t type, Reader note)
{
    const Arch *arch = dump->arch;
    Thread *thread = VEC_LAST(&dump->threads);
    Signal signal;
    if (type == NT_SIGINFO && dump->threads.count == 1 &&
        parse_siginfo(dump->arch, note, &signal) &&
        (signal.number == dump->signal.number || !dump->signal.number))
        dump->signal = signal;
    else if (type && type == arch->core.xcr0_note)
        dump->xcr0 = read_uint_at(&note, XCR0_IN_XSTATE, 8);
    else if (type && type == arch->core.tls_note.type)
        thread->thread_pointer = read_uint_at(&note, arch->core.tls_note.offset, arch->word);
    else if (type && type == arch->core.signature_note && read_uint_at(&note, 8, 8))
        dump->code_mask = ~read_uint_at(&note, 8, 8) & (UINT64_MAX >> 8);
}

static void parse_own_note(Dump *dump, uint32_t type, Reader note)
{
    if (type == SLIM_NOTE_TYPE)
        dump->slim_note = reader_over(arena_copy(&dump->arena, note.bytes, note.size), note.size);
    if (type == OVERWRITTEN_TEXT_NOTE_TYPE) {
        const void *copy = arena_copy(&dump->arena, note.bytes, note.size);
        dump->overwritten_text = reader_over(copy, copy ? note.size : 0);
    }
    if (type == XCR0_NOTE_TYPE)
        dump->xcr0 = read_uint(&note, 8);
    dump->lacks_threads |= type == MISSING_THREADS_NOTE_TYPE;
    if (type == THREAD_NOTE_TYPE && dump->threads.count && note.size >= sizeof(ThreadNote)) {
        ThreadNote *own = memcpy(&VEC_LAST(&dump->threads)->note, note.bytes, sizeof *own);
        own->name[sizeof own->name - 1] = '\0';
        own->descriptor_type[sizeof own->descriptor_type - 1] = '\0';
    }
}

bool core_parse_notes(Dump *dump, Reader notes, size_t *used, Error *error)
{
    *used = 0;
    for (ElfNote note; elf_next_note(&notes, 4, &note); *used = notes.position) {
        dump->by_debugger |= same_text(note.owner, "GDB");
        if (same_text(note.owner, SLIM_NOTE_OWNER))
            parse_own_note(dump, note.type, note.content);
        if (!in_word_list("CORE LINUX", note.owner)) {
            if (foreign_system_of_note(&note))
                return fail_foreign(foreign_system_of_note(&note), error);
            continue;
        }
        if ((note.type == NT_PRSTATUS && !parse_status(dump, note.content, error)) ||
            (note.type == NT_FILE && !parse_files(dump, note.content, error)))
            return false;
        if (note.type == NT_PRPSINFO) {
            parse_process(dump, note.content);
        } else if (note.type == NT_AUXV) {
            size_t size = min_u64(note.content.size, DUMP_PAGE);
            dump->auxv = reader_over(arena_copy(&dump->arena, note.content.bytes, size), size);
        } else if (dump->threads.count) {
            parse_thread_extra(dump, note.type, note.content);
        }
    }
    return true;
}
