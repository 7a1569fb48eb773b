/* A stopped process, whatever it was read from: its threads, memory and modules. */
#pragma once

#include "arch/arch.h"
#include "base/arena.h"
#include "dump/read_log.h"
#include "io/elf_headers.h"
#include "io/pages.h"
#include "layout/thread_note.h"
#include "log/trace.h"

enum { DUMP_PAGE = 4096 };
/* For every kind of dump; docs/limits.md lists them. */
enum { DUMP_THREADS_MAX = 1 << 20, DUMP_MAPPINGS_MAX = 1 << 22, DUMP_MODULES_MAX = 1 << 16 };

typedef struct {
    int tid;
    Registers registers;
    uint64_t thread_pointer;       /* 0 if unknown */
    int64_t syscall;               /* the one that it may be in, or -1 */
    uint64_t blocked_signals;      /* 0 if unknown */
    const uint8_t *core_registers; /* all of them, if it came from a core; else NULL */
    ThreadNote note;
} Thread;

typedef struct {
    uint64_t start, end;
    uint64_t offset, stored; /* where its bytes are in the dump, and how many */
    uint32_t flags;          /* PF_R, PF_W, PF_X */
} Segment;

typedef struct {
    uint64_t start, end, file_offset;
    const char *path;
} Mapping;

/* A loaded ELF file. Outside a dump, a build ID or a path is enough to name one. */
typedef struct {
    uint64_t start, end;
    Range code;
    const char *name;
    const char *path;        /* NULL if unknown */
    const char *loader_path; /* as the link map has it, or NULL */
    const char *found_path;  /* without `path`: where the machine that slimmed it had the file */
    BuildId build_id;
    /* The dump's copy of the file's start; all of it for the vDSO. NULL if it was left out. */
    const uint8_t *image;
    size_t image_size;
    const char *package; /* the JSON of .note.package, or NULL */
    uint64_t dynamic;    /* the address of its dynamic section, or 0 */
    bool is_vdso, has_writable_dynamic;
    bool is_overwritten; /* see overwritten.h */
    Reader stand_in;     /* from a slim core; see process/stand_in.h */
} Module;

/* What a dump lacks. */
typedef struct {
    const char *fault; /* why part of it cannot be read, or NULL */
    uint64_t size, expected_size;
    bool lacks_data; /* the loss reaches memory that the process could write */
} Shortfall;

typedef struct {
    Arena arena;
    const Arch *arch;
    uint64_t code_mask;
    int pid;
    const char *command;   /* the kernel's short name for the process */
    const char *folder;    /* where the dump lies, or NULL */
    const char *file_name; /* NULL if it came from a pipe or out of another file */
    bool is_saved_report;  /* JSON: nothing but `pages` is filled in */
    LogTrace *log;         /* a crash log: the one of `crashes` that is being reported */
    VEC(LogTrace *) crashes;
    size_t crash_index;    /* of `log` */
    size_t unread_crashes; /* whose frames are lost, or that are past the limit */
    bool hides_crashes; /* the caller has not asked for a certain one, so the others need a word */
    bool keeps_input;   /* set before it is recognised, if a piped log is to be read twice */
    bool log_has_gap;   /* which may have held another crash */
    bool is_minidump;   /* only for messages; the next ones say what a dump can do */
    bool lacks_heap;    /* it has little memory but the stacks */
    bool lacks_headers; /* no ELF headers or link map: modules are as its writer listed them */
    bool lacks_map;     /* memory outside the segments and modules may have been mapped too */
    bool lacks_senders; /* a signal's sender of 0 means "not recorded" */
    Reader overwritten_text; /* see OVERWRITTEN_TEXT_NOTE_TYPE */
    bool lacks_threads;      /* the process had more of them */
    bool lacks_stacks;       /* its frames are given, so nothing is unwound and no code is needed */
    Signal signal;
    bool by_debugger;      /* so the signal may be only the debugger's way to stop it */
    VEC(Thread) threads;   /* the one that got the signal is first */
    VEC(Segment) segments; /* sorted, like the next two */
    VEC(Mapping) mappings;
    VEC(Module) modules;
    const Module *executable; /* may be NULL */
    Reader auxv;
    uint64_t xcr0;                 /* see Features */
    Reader arguments, environment; /* NUL-separated, if the dump has them apart from memory */
    uint64_t expected_size;        /* 0 if it is not a file */
    Reader slim_note;              /* empty unless `gdbext slim` wrote it */
    Reader slim_verdict;           /* the end of that note; see cause/block_note.h */
    Shortfall inherited;           /* from the dump that it was slimmed from */
    ReadLog *copied;               /* what was read; NULL unless it is being slimmed */
    size_t recent_segment;         /* the index that the last read used */
    const char *member;            /* its name in its archive, unless the path gave that; or NULL */
    const char *archive_name;      /* set if that archive may have symbols too */
    int archive_fd;
    bool was_piped; /* so its path cannot be opened again */
    Input input;
    Pages *pages;
} Dump;

/* An empty one, for a reader to fill in. */
Dump *dump_create(Error *error);
void dump_close(Dump *dump);
/* Records what every minidump lacks. */
void dump_mark_as_minidump(Dump *dump);
MUST_USE bool dump_add_thread(Dump *dump, const Thread *thread, Error *error);

/* For the "rwx" or "r--" of /proc/PID/maps. */
static inline uint32_t segment_flags_of(const char *access)
{
    return (access[0] == 'r' ? PF_R : 0) | (access[1] == 'w' ? PF_W : 0) |
           (access[2] == 'x' ? PF_X : 0);
}

/* `things` is a plural, such as "threads". */
static inline bool fail_too_many(int limit, const char *things, Error *error)
{
    return FAIL(error, ERROR_DAMAGED,
                "has over %d %s, the limit; copy it again in case it is damaged, or try gdb itself",
                limit, things);
}

static inline void close_dump_at(Dump **dump)
{
    dump_close(*dump);
}

/* Returns how many bytes the dump has from `address` on, at most `size`. */
size_t dump_read(Dump *dump, uint64_t address, void *buffer, size_t size);
bool dump_read_uint(Dump *dump, uint64_t address, size_t size, uint64_t *value);
/* A value of that size, or of a pointer's; 0 if the dump lacks it. */
uint64_t dump_uint(Dump *dump, uint64_t address, size_t size);
uint64_t dump_word(Dump *dump, uint64_t address);
/* The same for a pointer to code, without its signature. */
static inline uint64_t dump_code_pointer(Dump *dump, uint64_t address)
{
    return dump_word(dump, address) & dump->code_mask;
}
/* A string that ends within `limit` bytes, in the dump's arena; or NULL. */
const char *dump_string(Dump *dump, uint64_t address, size_t limit);

/* For searches: what these read is left out of a slim core, so read what is found once more. */
size_t dump_peek(Dump *dump, uint64_t address, void *buffer, size_t size);
uint64_t dump_peek_word(Dump *dump, uint64_t address);
static inline uint64_t dump_peek_code_pointer(Dump *dump, uint64_t address)
{
    return dump_peek_word(dump, address) & dump->code_mask;
}
/* Like dump_peek, for going through much memory in order; see pages_sweep. */
size_t dump_sweep(Dump *dump, uint64_t address, void *buffer, size_t size);

/* A hint, for going through very many records: this one will be read soon. */
void dump_prefetch(Dump *dump, uint64_t address);

/* As a callback for layout/ring.h and the like: false unless the dump has all of it. */
bool dump_read_all(void *dump, uint64_t address, void *buffer, size_t size);

const Segment *dump_segment_at(const Dump *dump, uint64_t address);
const Mapping *dump_mapping_at(const Dump *dump, uint64_t address);
const Module *dump_module_at(const Dump *dump, uint64_t address);
/* The writable segment that `sp` lies in or, after an overflow, just below. */
const Segment *dump_stack_at(const Dump *dump, uint64_t sp);
/* Goes through the segments, from the last one that starts at or below `address`. */
#define SEGMENTS_FROM(segment, dump, address)                                                      \
    for (const Segment *segment = VEC_FLOOR(&(dump)->segments, address) ?: (dump)->segments.items; \
         (segment) && (segment) < (dump)->segments.items + (dump)->segments.count; (segment)++)
bool dump_is_writable(const Dump *dump, uint64_t address);
bool dump_is_code(const Dump *dump, uint64_t address);
bool dump_is_generated_code(const Dump *dump, uint64_t address); /* code outside all modules */
uint64_t dump_auxv(const Dump *dump, uint64_t type);             /* 0 if absent */
bool dump_is_truncated(const Dump *dump);
/* Any of its bytes may be wrong, so what looks overwritten is no evidence about the program. */
bool dump_is_corrupt(const Dump *dump);
/* Call once the segments and modules are known. A mask that the dump states is kept. */
void dump_narrow_code_mask(Dump *dump);

bool read_registers(const Arch *arch, const RegisterLayout *layout, Reader words,
                    Registers *registers);
bool parse_siginfo(const Arch *arch, Reader bytes, Signal *signal);
