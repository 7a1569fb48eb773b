#include "preload/handler/cause.h"

#include "preload/handler/arch.h"
#include "preload/handler/memory.h"

#define WORD sizeof(uintptr_t)

enum {
    LONGEST_TLS_SEARCH = 1 << 20,
    /* Where a C++ runtime loaded by dlopen has its variables, in its block. */
    TLS_BLOCK_SEARCH = 128,
    THREAD_DESCRIPTOR_SIZE = 2560,
    MOST_BASES = 64,
    /* The Itanium ABI's __cxa_exception ends with an _Unwind_Exception, just before the object. */
    TYPE_TO_UNWIND_HEADER = ARCH_IS_ARM32 ? 32
                            : WORD == 8   ? 80
                                          : 48,
    UNWIND_HEADER_SIZE = ARCH_IS_ARM32 ? 88 : 32,
    LIBCXX_HEADER_PREFIX = WORD == 8 ? 16 : 0,
};

SlimRange cause_static_tls(const Maps *maps, uintptr_t thread_pointer)
{
    uintptr_t size = 2 * WORD + maps->tls_size;
    if (size > LONGEST_TLS_SEARCH)
        size = LONGEST_TLS_SEARCH;
    size = (size + WORD - 1) & -WORD;
    return ARCH_TLS_ABOVE_POINTER ? (SlimRange){thread_pointer, thread_pointer + size}
                                  : (SlimRange){thread_pointer - size, thread_pointer};
}

SlimRange cause_tls_table(const Maps *maps, uintptr_t thread_pointer)
{
    uintptr_t table = memory_word(thread_pointer + (ARCH_TLS_ABOVE_POINTER ? 0 : WORD));
    /* Each entry has two words. Entry -1 holds the length, and entry 0 a generation. */
    uintptr_t length = memory_word(table - 2 * WORD);
    if (!table || length > MAX_MODULES)
        length = maps->tls_module_count;
    return (SlimRange){table - 2 * WORD, table + (length + 1) * 2 * WORD};
}

SlimRange cause_thread_descriptor(uintptr_t thread_pointer)
{
    uintptr_t start = thread_pointer - (ARCH_TLS_ABOVE_POINTER ? THREAD_DESCRIPTOR_SIZE : 0);
    return (SlimRange){start, start + THREAD_DESCRIPTOR_SIZE};
}

static bool is_cxx_header(uintptr_t unwind_header, bool *dependent)
{
    uint64_t class = 0;
    memory_read(unwind_header, &class, sizeof class);
    if (ARCH_IS_ARM32) /* there it is text, and not a number */
        class = __builtin_bswap64(class);
    *dependent = class & 1;
    return class >> 8 == 0x474e5543432b2b || class >> 8 == 0x434c4e47432b2b; /* GNUCC++, CLNGC++ */
}

static bool read_exception(uintptr_t header, Cause *cause)
{
    bool dependent;
    uintptr_t unwind_header = header + TYPE_TO_UNWIND_HEADER;
    if (!is_cxx_header(unwind_header, &dependent) &&
        !is_cxx_header(unwind_header += LIBCXX_HEADER_PREFIX, &dependent))
        return false;
    uintptr_t object = unwind_header + UNWIND_HEADER_SIZE;
    if (dependent) /* from std::rethrow_exception */
        object = memory_word(header + (unwind_header - header > TYPE_TO_UNWIND_HEADER ? WORD : 0));
    uintptr_t type_info = memory_word(object - UNWIND_HEADER_SIZE - TYPE_TO_UNWIND_HEADER);
    uintptr_t name = memory_word(type_info + WORD);
    if (!memory_string(name, LONGEST_MESSAGE))
        return false;
    cause->exception_header = header;
    cause->exception_object = object;
    cause->type_info = type_info;
    cause->type_name = name;
    return true;
}

/* The runtime's list of caught exceptions has no symbol, and its accessor may allocate. But its
 * head is the only thread-local variable that points at an exception's header. */
static bool search_exception(Maps *maps, SlimRange range, Cause *cause)
{
    for (uintptr_t slot = range.start; slot < range.end; slot += WORD) {
        uintptr_t header = memory_word(slot);
        if (header && (!maps->from_kernel || maps_allow(maps, header, PF_R | PF_W)) &&
            read_exception(header, cause)) {
            cause->exception_slot = slot;
            return true;
        }
    }
    return false;
}

/* Searches the first `size` bytes of whatever the words of `pointers` point at. */
static bool search_behind(Maps *maps, SlimRange pointers, size_t size, Cause *cause)
{
    for (uintptr_t entry = pointers.start; entry < pointers.end; entry += WORD) {
        uintptr_t block = memory_word(entry);
        if (memory_readable(block, WORD) &&
            search_exception(maps, (SlimRange){block, block + size}, cause))
            return true;
    }
    return false;
}

static bool find_exception(Maps *maps, uintptr_t thread_pointer, Cause *cause)
{
    /* libc++abi uses a pthread key, whose value is in the descriptor. */
    return search_exception(maps, cause_static_tls(maps, thread_pointer), cause) ||
           search_behind(maps, cause_tls_table(maps, thread_pointer), TLS_BLOCK_SEARCH, cause) ||
           search_behind(maps, cause_thread_descriptor(thread_pointer), WORD, cause);
}

/* Whether a method only returns the word after its object's vtable, as the library's what() does.
 */
static bool returns_first_member(uintptr_t method)
{
    uint32_t first = 0;
    char code[sizeof ARCH_RETURN_FIRST_MEMBER - 1];
    if (ARCH_IS_ARM32 && method & 1)
        return memory_word(method - 1) == 0x47706840; /* the same in Thumb code */
    memory_read(method, &first, sizeof first);
    if ((first & 0xffffff) == ARCH_LANDING_PAD)
        method += sizeof first;
    return memory_read(method, code, sizeof code) &&
           memcmp(code, ARCH_RETURN_FIRST_MEMBER, sizeof code) == 0;
}

/* Where the base class of an entry in a type's list lies, or 0 if that cannot be read. */
static uintptr_t locate_base(uintptr_t entry, uintptr_t object, Cause *cause)
{
    enum { IS_VIRTUAL = 1 };
    intptr_t flags, offset;
    if (!memory_read(entry + WORD, &flags, WORD))
        return 0;
    if (!(flags & IS_VIRTUAL))
        return object + (uintptr_t)(flags >> 8);
    uintptr_t slot = memory_word(object) + (uintptr_t)(flags >> 8);
    if (cause->layout_count + 2 > LAYOUT_WORDS_MAX || !memory_read(slot, &offset, WORD))
        return 0;
    cause->layout_words[cause->layout_count++] = object;
    cause->layout_words[cause->layout_count++] = slot;
    return object + (uintptr_t)offset;
}

/* Finds the first std::exception among a type's bases. */
static void find_standard_base(uintptr_t type, uintptr_t object, int *budget, Cause *cause)
{
    const char *name = memory_string(memory_word(type + WORD), LONGEST_MESSAGE);
    const char *sort =
        memory_string(memory_word(memory_word(memory_word(type) - WORD) + WORD), LONGEST_MESSAGE);
    if (!object || !name || !sort || --*budget < 0)
        return;
    /* These two keep their text after the vtable. */
    bool has_text = strcmp(name, "St13runtime_error") == 0 || strcmp(name, "St11logic_error") == 0;
    uint32_t bases = 0;
    if (has_text || strcmp(name, "St9exception") == 0) {
        cause->standard_base = object;
        /* Calling what() would run the program's code, and a class may have its own. */
        if (has_text && returns_first_member(memory_word(memory_word(object) + 2 * WORD)))
            cause->what = memory_word(object + WORD);
    } else if (strstr(sort, "__si_class_type_info")) {
        find_standard_base(memory_word(type + 2 * WORD), object, budget, cause);
    } else if (strstr(sort, "__vmi_class_type_info")) {
        memory_read(type + 2 * WORD + 4, &bases, sizeof bases);
    } else {
        cause->has_other_base = true;
    }
    for (uintptr_t entry = type + 2 * WORD + 8; bases-- && !cause->standard_base && --*budget > 0;
         entry += 2 * WORD)
        find_standard_base(memory_word(entry), locate_base(entry, object, cause), budget, cause);
}

void cause_find(Maps *maps, uintptr_t thread_pointer, Cause *cause)
{
    *cause = (Cause){.abort_variable = maps_libc_symbol(maps, "__abort_msg")};
    cause->abort_record = memory_word(cause->abort_variable);
    if (cause->abort_record)
        cause->abort_text = cause->abort_record + sizeof(unsigned);
    if (find_exception(maps, thread_pointer, cause))
        find_standard_base(cause->type_info, cause->exception_object, &(int){MOST_BASES}, cause);
}
