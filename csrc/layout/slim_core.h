/* Writes an ELF core in the kernel's layout that holds only chosen parts of memory.
 *
 * It allocates nothing, takes no lock and writes in one pass, so it serves a signal handler as well
 * as a compressor. The core's class need not be this machine's. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define SLIM_NOTE_OWNER "GDBEXT"
/* That owner's note with x86's XCR0. NT_X86_XSTATE has it too, but with all vector registers. */
enum { XCR0_NOTE_TYPE = 0x30726378 };

/* The handler runs `gdbext slim-process`, with a core that holds no memory as its input and the
 * process's /proc/PID/mem as this descriptor. It gets back a plain slim core. Once that is whole, a
 * hash of the crash's frames is put in the padding of e_ident: its mark. */
#define SLIM_PROCESS_COMMAND "slim-process"
enum { SLIM_PROCESS_MEMORY_FD = 3, SLIM_MARK_SIZE = 7 };

typedef struct {
    uint64_t start, end;
} SlimRange;

/* A set of addresses, in storage that the caller gives. */
typedef struct {
    SlimRange *items;
    size_t count, capacity;
    bool full; /* merging makes no more room */
} SlimRanges;

/* Ranges may overlap and come in any order. False if there is no room, even after merging. */
bool slim_ranges_add(SlimRanges *ranges, uint64_t start, uint64_t end);

typedef struct {
    uint64_t start, end, file_offset;
    const char *path; /* NULL unless a file is mapped */
    uint32_t flags;   /* PF_R, PF_W, PF_X */
} SlimMapping;

typedef struct SlimNote {
    const struct SlimNote *next;
    const char *owner;
    uint32_t type;
    const void *content;
    size_t size;
} SlimNote;

typedef struct SlimThread {
    const struct SlimThread *next;
    uint32_t tid;
    const void *registers; /* the machine's elf_gregset_t */
    const SlimNote *notes; /* further register sets */
    uint64_t blocked_signals;
} SlimThread;

typedef struct {
    uint16_t machine;      /* EM_... */
    uint8_t word_size;     /* 4 or 8 */
    size_t registers_size; /* of each thread */
    uint32_t page_size;    /* divides every file offset */

    uint32_t pid, signal;
    const char *name;          /* at most 15 bytes are kept */
    const char *arguments;     /* at most 79 bytes are kept; NULL for none */
    const SlimThread *threads; /* the crashed one first */
    const SlimNote *notes;     /* of the process: NT_SIGINFO, NT_AUXV, ... */
    uint64_t xcr0;             /* 0 for none */

    const SlimMapping *mappings; /* sorted, and none overlaps another */
    size_t mapping_count;
    const SlimMapping *files; /* NULL unless mapped files are listed apart from `mappings` */
    size_t file_count;
    SlimRanges *kept;        /* all readable; what lies in no mapping is dropped */
    const SlimRange *blanks; /* written as zeros where they are kept */
    size_t blank_count;

    bool (*read)(void *context, uint64_t address, void *buffer, size_t size);
    bool (*write)(void *context, const void *bytes, size_t size);
    void *context;
    uint8_t *buffer; /* scratch space: the most that one `read` or `write` moves */
    size_t buffer_size;
} SlimCore;

/* Sorts `core->kept`. False if `read` or `write` failed. */
bool slim_core_write(const SlimCore *core);
