/* A stack trace as a log has it, whoever printed it. */
#pragma once

#include "arch/arch.h"
#include "base/arena.h"
#include "base/vec.h"
#include "io/elf_headers.h"
#include "log/list_state.h"
#include "log/wrapping.h"

typedef enum {
    LOG_HANDLER,
    LOG_GLOG,      /* and Abseil */
    LOG_BACKTRACE, /* backtrace_symbols, and the lists of other libraries */
    LOG_SANITIZER,
    LOG_MARKUP,
    LOG_KERNEL,
    LOG_GDB,
    LOG_SYSTEMD,
    LOG_TOMBSTONE,
    LOG_JVM,
    LOG_PYTHON,
    LOG_RUST,
    LOG_GO,
} LogFormat;

typedef enum {
    ADDRESS_RETURN,
    ADDRESS_EXACT,
    ADDRESS_TRAMPOLINE, /* the kernel's way back from a signal handler */
    ADDRESS_UNSURE,     /* any of these */
} AddressKind;

/* What a frame's offset counts from. */
typedef enum {
    FROM_NOWHERE,
    FROM_MODULE_START,
    FROM_LINK_ZERO, /* it is an address in the ELF file */
    FROM_FILE_START,
    FROM_CODE_MAPPING,
    FROM_SYMBOL, /* the one in `name` */
} OffsetBase;

/* Where a line's text ends, so that more can be put there. */
typedef struct {
    uint64_t end;       /* counted from the start of the log; 0 if nothing is to be added */
    const char *prefix; /* the timestamp and the like */
    const char *tail;   /* its line break */
    Wrapping wrapping;
    enum { NOT_IN_ROW, FIRST_IN_ROW, LATER_IN_ROW } row_place; /* a row is a trace on one line */
} LineEnd;

/* What is unknown is NULL or 0. */
typedef struct {
    uint64_t address, offset;
    AddressKind kind;
    OffsetBase base;
    const char *module;
    const char *library; /* in place of `module`, where the log has no offset */
    const BuildId *build_id;
    const char *name, *file;
    uint32_t line;
    uint64_t skipped, cycle; /* so many frames follow that go on repeating the last `cycle` */
    bool by_frame_pointer;
    bool lacks_address; /* `address` is invented; see threads.h */
    bool inlined;       /* into the next frame, by the log's own word */
    bool is_generated;  /* by the JVM */
    bool is_raised;     /* the log has 1 less than `address` and `offset` */
    bool aside; /* not on the crashed stack: a signal handler's, or where memory was allocated */
    LineEnd text;
} LogFrame;

typedef struct {
    Range frames;    /* indices into the trace's */
    Range guests;    /* likewise, of its Python frames */
    uint64_t number; /* gdb's, or a goroutine's */
    int tid;
    const char *name;
    const char *state; /* of a goroutine */
    bool crashed, is_cut, is_python;
    bool is_superseded; /* by another entry for the same thread */
    int handled_signal; /* the argument of its signal handler */
} LogThread;

typedef struct {
    uint64_t key; /* a hash of the file's name */
    const char *path;
    const BuildId *build_id;
} LogModule;

enum { CODE_BYTES_MAX = 64 };

typedef struct {
    Arena arena;
    LogFormat format;
    uint64_t writer; /* tells apart processes that write to one log */
    uint64_t start, end;
    VEC(LogFrame) frames;
    VEC(LogThread) threads; /* empty for a format with one stack, until settle_fate */
    VEC(LogModule) modules;
    unsigned lines_since;
    size_t own_bytes;          /* of its lines after the first */
    bool is_cut;               /* its outer frames are known to be missing */
    bool lacks_addresses;      /* its modules' load addresses are invented */
    bool has_innermost_frames; /* so an abort shows as a call of raise */
    bool from_signal_handler;  /* whose own frames come first */
    bool past_first_stack;
    ListState list; /* of LOG_BACKTRACE */

    /* Where its reader is. */
    size_t prefix_size; /* of its first line */
    unsigned section, wrapped_lines;
    uint64_t next_number, current_thread, crashed_thread;
    int signal_argument; /* of the latest frame */
    bool has_heading, awaits_stop_frame;

    bool has_survived;      /* the process went on after it */
    bool may_have_survived; /* it is taken for fatal only because nothing follows it */
    bool signal_is_assumed; /* the log names none */
    bool is_panic, is_deadlock;
    uint32_t column;   /* of a panic */
    const char *check; /* of UndefinedBehaviorSanitizer */
    const char *thread_name;

    int signal, code, pid, tid, sender;
    bool has_code, has_address, is_overflow;
    uint64_t address, pc, sp, callers_sp;
    Range stack;
    const char *program, *arch, *access;
    const char *abort_message; /* glibc's */
    const char *verdict;       /* a failed CHECK, or a sanitizer's finding */
    const char *exception, *what;
    bool terminated; /* std::terminate has said so */
    bool is_event;   /* the collector wrote it from a Sentry event, which names no exception */

    /* From the kernel: the mapping that pc is in, and the bytes around it. */
    Range mapping;
    uint8_t bytes[CODE_BYTES_MAX], bytes_count, bytes_before;
} LogTrace;

void log_trace_destroy(LogTrace *trace);

static inline void destroy_log_trace_at(LogTrace **trace)
{
    log_trace_destroy(*trace);
}

/* Also without the flag: a sanitizer that has symbols lists inlined calls as frames with one
 * address. */
bool is_inlined(const LogTrace *trace, const LogFrame *frame);

/* Where the addresses start that stand in for those that a log lacks. No program runs there. */
#define INVENTED_ADDRESSES ((uint64_t)1 << 62)

static inline bool is_invented(uint64_t address)
{
    return address >> 60 == INVENTED_ADDRESSES >> 60;
}

/* An address within the instruction that a frame is at. */
static inline uint64_t log_frame_address(const LogFrame *frame)
{
    return frame->address - (frame->kind == ADDRESS_RETURN);
}

/* Whether all that the log has is a file and a line, as of a panic without a backtrace. */
static inline bool has_only_place(const LogTrace *trace)
{
    return trace->frames.count == 1 && !trace->frames.items[0].name &&
           trace->frames.items[0].lacks_address;
}
