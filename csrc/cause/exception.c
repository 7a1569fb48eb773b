#include "cause/exception.h"

#include "cause/accessor.h"
#include "cause/terminate.h"
#include "cause/type_names.h"
#include "dump/runtimes.h"
#include "elf/demangle.h"
#include "layout/filesystem_error.h"

enum {
    TLS_BLOCKS_MAX = 1024,
    TLS_SEARCHED = 4096,
    STACK_SEARCHED = 16 << 10,
    TEXT_MAX = 4096,
    BASES_MAX = 64
};

/* The thrown object follows the _Unwind_Exception, which ends the runtime's header. */
static uint64_t type_slot_of(const Dump *dump, uint64_t object)
{
    return object - dump->arch->exception.unwind_header - dump->arch->exception.header;
}

/* A freed exception stays intact in the heap, except that its reference count becomes 0 or a
 * free-list pointer. With 32-bit pointers, libc++abi keeps the count elsewhere. */
static bool is_alive(Dump *dump, uint64_t object, bool is_gnu)
{
    enum { REFERENCES_MAX = 4096 };
    uint64_t type = type_slot_of(dump, object), count;
    uint64_t at = is_gnu                  ? type - dump->arch->exception.count_before_type
                  : dump->arch->word == 8 ? type - 8
                                          : 0;
    return !dump_read_uint(dump, at, 4, &count) || (count && count <= REFERENCES_MAX);
}

/* The thrown object of the _Unwind_Exception at `header`, or 0 if that is none. */
static uint64_t thrown_object(Dump *dump, uint64_t header)
{
    char class[8];
    if (header % 8 || dump_peek(dump, header, class, sizeof class) != sizeof class)
        return 0;
    /* The class is a number, except in ARM's own ABI, where it is text and so lies the other way.
     */
    if (memcmp(class, "GNUCC++", 7) == 0)
        memcpy(class, (char[]){class[7], '+', '+', 'C', 'C', 'U', 'N', 'G'}, sizeof class);
    if (memcmp(class + 1, "++CCUNG", 7) != 0 && memcmp(class + 1, "++CGNLC", 7) != 0)
        return 0;
    read_log_add(dump->copied, header, sizeof class);
    /* std::rethrow_exception makes a header that refers to the first one's object. */
    uint64_t reference =
        header - dump->arch->exception.header - (class[7] == 'G' ? 0 : dump->arch->word);
    uint64_t object =
        class[0] == 1 ? dump_word(dump, reference) : header + dump->arch->exception.unwind_header;
    return is_alive(dump, object, class[7] == 'G') ? object : 0;
}

/* The runtime's thread-local list of caught exceptions has no symbol, so try each word. */
static uint64_t search_words(Dump *dump, uint64_t start, uint64_t size)
{
    uint64_t word = dump->arch->word, before = dump->arch->exception.header;
    for (uint64_t at = start; at - start < size; at += word) {
        uint64_t pointer = dump_peek_word(dump, at), object = 0;
        /* libc++abi starts its header two words earlier. */
        if (pointer && ((object = thrown_object(dump, pointer + before)) ||
                        (object = thrown_object(dump, pointer + before + 2 * word)))) {
            read_log_add(dump->copied, at, word);
            return object;
        }
    }
    return 0;
}

static uint64_t search_tls(Dump *dump, uint64_t thread_pointer)
{
    enum { GLOBALS_REACH = 64, DESCRIPTOR_SIZE = 2048 };
    uint64_t word = dump->arch->word, object = 0;
    bool above = dump->arch->tls_above_pointer;
    uint64_t table = dump_word(dump, thread_pointer + (uint64_t)dump->arch->dtv_slot * word);
    uint64_t count = min_u64(dump_word(dump, table - 2 * word), TLS_BLOCKS_MAX);
    for (uint64_t module = 1; !object && module <= count; module++)
        object = search_words(dump, dump_word(dump, table + 2 * word * module), GLOBALS_REACH);
    /* A runtime that is linked statically shares the program's block. */
    if (!object)
        object = search_words(dump, thread_pointer - (above ? 0 : TLS_SEARCHED), TLS_SEARCHED);
    /* libc++abi may use a pthread key, whose value is in the thread's descriptor. */
    uint64_t descriptor = thread_pointer - (above ? DESCRIPTOR_SIZE : 0);
    for (uint64_t at = descriptor; !object && at - descriptor < DESCRIPTOR_SIZE; at += word) {
        if ((object = search_words(dump, dump_peek_word(dump, at), 1)))
            read_log_add(dump->copied, at, word);
    }
    return object;
}

/* For dumps without a thread pointer: the runtime's own frames hold on to the header. */
static uint64_t search_stack(Dump *dump, const ThreadReport *thread)
{
    uint64_t start = thread->stack->frames.items[0].sp, end = start, object = 0;
    VEC_EACH (frame, &thread->frames) {
        end = thread->stack->frames.items[frame->physical].sp;
        if (frame->role == ROLE_USER)
            break;
    }
    for (uint64_t at = start; !object && at < end && at - start < STACK_SEARCHED;
         at += dump->arch->word)
        object = thrown_object(dump, dump_word(dump, at)) ?: search_words(dump, at, 1);
    return object;
}

typedef struct {
    Process *process;
    Arena *arena;
    int budget;
} Types;

/* Where the base class of an entry in a type's list lies, or 0 if that cannot be read. */
static uint64_t locate_base(Process *process, uint64_t entry, uint64_t object)
{
    enum { IS_VIRTUAL = 1 };
    unsigned word = process->dump->arch->word;
    uint64_t flags = 0, vtable, offset = 0;
    if (process_read(process, entry + word, &flags, word) != word)
        return 0;
    uint64_t place = (uint64_t)(sign_extend(flags, 8 * word) >> 8);
    if (!(flags & IS_VIRTUAL))
        return object + place;
    /* A virtual base's offset is in the vtable. */
    return dump_read_uint(process->dump, object, word, &vtable) &&
                   process_read(process, vtable + place, &offset, word) == word
               ? object + (uint64_t)sign_extend(offset, 8 * word)
               : 0;
}

/* The part of `object` that is a base class with one of these mangled names, or 0. */
static uint64_t find_base(Types *types, uint64_t type, const char *names, uint64_t object)
{
    Process *process = types->process;
    uint64_t word = process->dump->arch->word, found = 0;
    if (--types->budget <= 0 || in_word_list(names, type_name_at(process, type, types->arena)))
        return types->budget > 0 ? object : 0;
    const char *sort = type_sort_at(process, type, types->arena);
    if (strstr(sort, "__si_class_type_info"))
        return find_base(types, process_word(process, type + 2 * word), names, object);
    uint64_t count = strstr(sort, "__vmi_class_type_info")
                         ? (uint32_t)process_word(process, type + 2 * word + 4)
                         : 0;
    for (uint64_t i = 0; !found && i < count && i < BASES_MAX; i++) {
        uint64_t entry = type + 2 * word + 8 + i * 2 * word;
        uint64_t base = locate_base(process, entry, object);
        found = base ? find_base(types, process_word(process, entry), names, base) : 0;
    }
    return found;
}

/* std::runtime_error and its relatives point to their text, whose length lies three words before
 * it. */
static uint64_t standard_text(Types *types, uint64_t object)
{
    Dump *dump = types->process->dump;
    uint64_t word = dump->arch->word, text = dump_word(dump, object + word);
    uint64_t length = dump_peek_word(dump, text - 3 * word);
    char bytes[TEXT_MAX];
    size_t size = dump_peek(dump, text, bytes, sizeof bytes);
    bool fits = size && length && strnlen(bytes, size) == min_u64(length, size);
    return fits && dump_word(dump, text - 3 * word) ? text : 0;
}

/* Of the library's errors, only filesystem_error has another text than its base's: that one, after
 * a prefix and before the paths. Its member after std::system_error points to a record with it. */
static uint64_t filesystem_text(Dump *dump, uint64_t error, uint64_t base_text)
{
    char wanted[TEXT_MAX] = FILESYSTEM_ERROR, found[TEXT_MAX];
    size_t prefix = strlen(wanted);
    dump_peek(dump, base_text, wanted + prefix, sizeof wanted - prefix - 1);
    size_t length = strlen(wanted);
    uint64_t word = dump->arch->word, member = error + FILESYSTEM_RECORD_MEMBER * word;
    uint64_t record = length > prefix ? dump_peek_word(dump, member) : 0;
    for (uint64_t slot = record; record && slot - record < FILESYSTEM_RECORD_WORDS * word;
         slot += word) {
        if (dump_peek(dump, dump_peek_word(dump, slot), found, length) == length &&
            memcmp(found, wanted, length) == 0) {
            read_log_add(dump->copied, member, word);
            read_log_add(dump->copied, base_text, length - prefix + 1);
            return dump_word(dump, slot);
        }
    }
    return 0;
}

/* `name` is the type's, or empty. */
static uint64_t find_text(Types *types, uint64_t type, const char *name, uint64_t object)
{
    /* Without libstdc++'s file, the search for std::exception gets only as far as these. */
    static const char errors[] = "St13runtime_error St11logic_error St12out_of_range "
                                 "St16invalid_argument St12length_error St12domain_error "
                                 "St11range_error St14overflow_error St15underflow_error "
                                 "St12system_error St11regex_error";
    static const char filesystem_errors[] =
        "NSt10filesystem7__cxx1116filesystem_errorE "
        "NSt10filesystem16filesystem_errorE NSt3__14__fs10filesystem16filesystem_errorE";
    Process *process = types->process;
    Dump *dump = process->dump;
    if (in_word_list("PKc Pc", name) || starts_with(name, "NSt7__cxx1112basic_stringIc"))
        return dump_word(dump, object);
    uint64_t error = in_word_list(errors, name) ? object : find_base(types, type, errors, object);
    uint64_t base = error ?: find_base(types, type, "St9exception", object), text;
    if (!base) {
        text =
            !*name && is_cxx_library(dump_module_at(dump, type)) ? standard_text(types, object) : 0;
        return filesystem_text(dump, object, text) ?: text;
    }
    uint64_t word = dump->arch->word;
    uint64_t what = process_word(process, process_word(process, base) + 2 * word);
    if (accessor_result(process, what, base, &text))
        return text;
    if (!error || !is_cxx_library(dump_module_at(dump, what)))
        return 0;
    text = dump_word(dump, error + word);
    types->budget = BASES_MAX;
    bool has_own_text =
        strstr(name, "filesystem_error") || find_base(types, type, filesystem_errors, object);
    return filesystem_text(dump, error, text) ?: has_own_text ? 0 : text;
}

const char *describe_exception(Process *process, const ThreadReport *thread, Arena *arena,
                               bool *searched_all)
{
    Dump *dump = process->dump;
    uint64_t thread_pointer = thread->thread->thread_pointer;
    uint64_t object = thread_pointer ? search_tls(dump, thread_pointer) : 0;
    bool throws = frames_show_exception(&thread->frames);
    if (!object && (throws || !thread_pointer))
        object = search_stack(dump, thread);
    *searched_all =
        !object && !throws && thread_pointer && !dump_is_truncated(dump) && !dump->lacks_heap;
    uint64_t type = object ? dump_word(dump, type_slot_of(dump, object)) : 0;
    Types types = {process, arena, BASES_MAX};
    const char *mangled = type_name_at(process, type, arena);
    if (!*mangled && is_cxx_library(dump_module_at(dump, type)))
        mangled = type_thrown_within(&thread->frames, arena) ?: "";
    if (!*mangled && !dump_module_at(dump, type))
        return NULL;
    AUTO_FREE Text message = {0};
    if (*mangled)
        demangle_type(mangled, &message);
    else
        text_add(&message, UNKNOWN_EXCEPTION);
    const char *what =
        process_string(process, find_text(&types, type, mangled, object), TEXT_MAX, arena);
    if (what && *what && !same_text(what, message.bytes))
        text_printf(&message, ": %s", what);
    return arena_strdup(arena, message.bytes);
}
