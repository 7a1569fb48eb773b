/* All that is said about one dump, as plain data. fields.def has the structures. */
#pragma once

#include "model/types.h"
#include "unwind/stack.h"

enum { REPORT_SCHEMA = 1, NULL_REACH = 64 << 10 };

/* Null plus a member's offset, or minus one, as from container_of. */
static inline bool is_near_null(uint64_t value)
{
    return value + NULL_REACH < 2 * (uint64_t)NULL_REACH;
}

typedef enum {
    KIND_NULL_DEREFERENCE,
    KIND_BAD_ACCESS,
    KIND_BAD_CALL,
    KIND_STACK_OVERFLOW,
    KIND_STACK_SMASHED,
    KIND_HEAP_CORRUPTION,
    KIND_ASSERTION,
    KIND_UNCAUGHT_EXCEPTION,
    KIND_PURE_VIRTUAL_CALL,
    KIND_PANIC,
    KIND_DIVISION_BY_ZERO,
    KIND_ILLEGAL_INSTRUCTION,
    KIND_BUS_ERROR,
    KIND_TRAP,
    KIND_DEADLOCK,
    KIND_ABORT,
    KIND_KILLED,
    KIND_SNAPSHOT,
} Kind;

/* The process did not fail by itself, so where its threads are is partly chance. */
static inline bool is_hang(Kind kind)
{
    return kind == KIND_DEADLOCK || kind == KIND_KILLED || kind == KIND_SNAPSHOT;
}

static inline bool is_pointer_fault(Kind kind)
{
    return kind == KIND_NULL_DEREFERENCE || kind == KIND_BAD_ACCESS || kind == KIND_BAD_CALL ||
           kind == KIND_BUS_ERROR;
}

typedef enum {
    ROLE_USER,
    ROLE_SHARED,      /* code that many callers use, so its caller belongs to the bug's identity */
    ROLE_MACHINERY,   /* libc, the C++ runtime, allocators, assert helpers */
    ROLE_HANDLER,     /* a crash handler, which ran only after the fault */
    ROLE_INTERPRETER, /* CPython, whose place Python frames take */
} Role;

typedef enum { ACCESS_READ = 1, ACCESS_WRITE, ACCESS_CALL, ACCESS_USE } AccessType;

typedef enum { BLOCK_FREED = 1, BLOCK_IN_USE, BLOCK_DAMAGED } BlockState;
typedef enum { DAMAGE_HEADER = 1, DAMAGE_LINK, DAMAGE_CYCLE, DAMAGE_LIST } Damage;

typedef enum {
    WAIT_NONE,
    WAIT_MUTEX,
    WAIT_RWLOCK,
    WAIT_STREAM,
    WAIT_JOIN,
    WAIT_CONDITION,
    WAIT_SEMAPHORE,
    WAIT_BARRIER,
    WAIT_ONCE,
    WAIT_GUARD,
    WAIT_FUTURE,
    WAIT_FUTEX,
    WAIT_GIL,
    WAIT_PYTHON_LOCK,
    WAIT_PYTHON_RLOCK,
    WAIT_DESCRIPTOR,
} WaitKind;

typedef enum { OWNER_PRESENT, OWNER_GONE, OWNER_OUTSIDE } OwnerState;

typedef enum { DETAIL_DWARF, DETAIL_SYMTAB, DETAIL_NONE, DETAIL_GO } Detail;

typedef enum __attribute__((packed)) {
    LANGUAGE_NATIVE, /* any other machine code */
    LANGUAGE_PYTHON,
    LANGUAGE_GO,
    LANGUAGE_GENERATED, /* by a JIT compiler */
} Language;

#define NO_HOST UINT32_MAX

/* clang-format off */
#define WORDS(name, ...) extern const ModelType name##_type;
#define VECTOR(name, type) typedef VEC(type) name; extern const ModelType name##_type;
#define VECTOR_AS(name, type, vector) typedef vector name; extern const ModelType name##_type;
#define SLICE(name, type) typedef struct { type *items; size_t count; } name; extern const ModelType name##_type;
#define RECORD(name, public_name) extern const ModelType name##_type; typedef struct {
#define FIELD(type, name, presence) type name;
#define POINTER(type, name, presence) type *name;
#define PRIVATE(declaration) declaration;
#define END(name) } name;
#include "model/fields.def"
#undef WORDS
#undef VECTOR
#undef VECTOR_AS
#undef SLICE
#undef RECORD
#undef FIELD
#undef POINTER
#undef PRIVATE
#undef END
/* clang-format on */

/* The message of a bad access of which only the signal is known, as in many logs. */
#define UNKNOWN_ACCESS "the dump does not show which access failed, or whether the signal was sent"

void report_free(Report *report);
void report_warn(Report *report, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* The text of a string, a word or a module's index. A saved report of a later version may have
 * words that this one lacks: they are numbered on from the known ones, and kept in `later_words`.
 */
const char *string_of(const Report *report, const ModelType *type, const void *value);

/* Equal for values that values_equal finds equal. */
uint64_t value_hash(uint64_t seed, const ModelType *type, const void *value);

/* False for an item that its list in the JSON leaves out. */
bool is_listed(const ModelType *list, const void *item);

/* Never NULL: a frame that is in no module gets one whose fields are all empty. */
const ModuleReport *module_of(const ModuleReports *modules, const Frame *frame);

/* By name, since that is all that a known list's samples have. False if either is in none. */
bool in_same_module(const ModuleReports *modules, const Frame *a, const Frame *b);

/* Equal for frames that look the same. Thousands of threads share a few, so whatever is made of a
 * frame is worth remembering by this. */
uint64_t frame_key(const Frame *frame);

/* Whether an interpreter runs it, so that it has no pc and no place on the processor's stack. */
static inline bool is_guest(const Frame *frame)
{
    return frame->language == LANGUAGE_PYTHON;
}

static inline bool is_nameless_generated(const Frame *frame)
{
    return frame->language == LANGUAGE_GENERATED && !frame->function && !frame->signal_frame;
}

/* What a frame is busy with, also where its module's file is missing. May be NULL. */
static inline const char *name_of_work(const Frame *frame)
{
    return frame->within ?: frame->function;
}
