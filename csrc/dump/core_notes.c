#include <signal.h>

#include "base/text.h"
#include "dump/core.h"
#include "dump/core_registers.h"
#include "dump/slim_note.h"

enum { COMMAND_SIZE = 16 };

/* Offsets within elf_prstatus and elf_prpsinfo. */
typedef struct {
    size_t signal, blocked, tid, registers, pid, command;
} NoteLayout;

static NoteLayout layout_for(const Arch *arch)
{
    return arch->word == 8 ? (NoteLayout){12, 24, 32, 112, 24, 40}
                           : (NoteLayout){12, 20, 24, 72, 12, 28};
}

static bool parse_status(Dump *dump, Reader note, Error *error)
{
    enum { X86_64_ORIG_RAX = 15, X86_64_FS_BASE = 21, I386_ORIG_EAX = 11, AARCH64_SYSCALL = 8 };
    enum { X86_AX = 0 }; /* its DWARF number */
    const Arch *arch = dump->arch;
    NoteLayout layout = layout_for(arch);
    int signal = (int)read_uint_at(&note, layout.signal, 2);
    Thread thread = {.tid = (int)read_uint_at(&note, layout.tid, 4)};
    thread.blocked_signals = read_uint_at(&note, layout.blocked, arch->word);
    reader_seek(&note, layout.registers);
    if (note.failed)
        return true;
    Reader words = reader_over(note.bytes + note.position, reader_left(&note));
    if (!read_registers(arch, &arch->prstatus, words, &thread.registers))
        return true;
    if (words.size >= core_registers_size(arch))
        thread.core_registers = arena_copy(&dump->arena, words.bytes, core_registers_size(arch));
    if (arch->machine == EM_X86_64) {
        thread.syscall = (int64_t)read_uint_at(&words, X86_64_ORIG_RAX * 8, 8);
        thread.thread_pointer = read_uint_at(&words, X86_64_FS_BASE * 8, 8);
    } else if (arch->machine == EM_386) {
        thread.syscall = (int32_t)read_uint_at(&words, I386_ORIG_EAX * 4, 4);
    } else {
        thread.syscall = (int64_t)thread.registers.value[AARCH64_SYSCALL];
    }
    /* A signal that a handler raised again arrives as the call is about to restart. */
    if (thread.syscall == -1 && arch->machine != EM_AARCH64)
        thread.syscall = (int64_t)thread.registers.value[X86_AX];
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
    NoteLayout layout = layout_for(dump->arch);
    dump->pid = (int)read_uint_at(&note, layout.pid, 4);
    reader_seek(&note, layout.command);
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
    Thread *thread = VEC_LAST(&dump->threads);
    Signal signal;
    if (type == NT_SIGINFO && dump->threads.count == 1 &&
        parse_siginfo(dump->arch, note, &signal) &&
        (signal.number == dump->signal.number || !dump->signal.number))
        dump->signal = signal;
    else if (type == NT_386_TLS && dump->arch->machine == EM_386)
        thread->thread_pointer = read_uint_at(&note, 4, 4);
    else if (type == NT_ARM_TLS)
        thread->thread_pointer = read_uint(&note, 8);
    else if (type == NT_ARM_PAC_MASK && read_uint_at(&note, 8, 8))
        dump->code_mask = ~read_uint_at(&note, 8, 8) & (UINT64_MAX >> 8);
}

bool core_parse_notes(Dump *dump, Reader notes, size_t *used, Error *error)
{
    *used = 0;
    for (ElfNote note; elf_next_note(&notes, 4, &note); *used = notes.position) {
        dump->by_debugger |= same_text(note.owner, "GDB");
        if (note.type == SLIM_NOTE_TYPE && same_text(note.owner, SLIM_NOTE_OWNER))
            dump->slim_note = reader_over(
                arena_copy(&dump->arena, note.content.bytes, note.content.size), note.content.size);
        if (!in_word_list("CORE LINUX", note.owner))
            continue;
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
