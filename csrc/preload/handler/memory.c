#include "preload/handler/memory.h"

#include <errno.h>
#include <string.h>

#include "preload/handler/system.h"

enum { REMEMBERED_PAGES = 64 };

static uintptr_t readable_pages[REMEMBERED_PAGES];

/* rt_sigprocmask reads its argument before it rejects the operation. Unlike process_vm_readv,
 * /proc/self/mem or a pipe, it needs no right and no file descriptor. */
bool memory_probe(uintptr_t address)
{
    uintptr_t page = address & -(uintptr_t)SMALLEST_PAGE;
    return page && syscall(SYS_rt_sigprocmask, -1, page, NULL, sizeof(uint64_t)) < 0 &&
           errno == EINVAL;
}

void memory_forget(void)
{
    memset(readable_pages, 0, sizeof readable_pages);
}

size_t memory_extent(uintptr_t address, size_t size)
{
    size_t extent = 0;
    while (extent < size) {
        uintptr_t page = (address + extent) / SMALLEST_PAGE;
        uintptr_t *remembered = &readable_pages[page % REMEMBERED_PAGES];
        if (!page || (*remembered != page && !memory_probe(address + extent)))
            return extent;
        *remembered = page;
        extent = (page + 1) * SMALLEST_PAGE - address;
    }
    return size;
}

bool memory_readable(uintptr_t address, size_t size)
{
    return memory_extent(address, size) == size;
}

bool memory_read(uintptr_t address, void *buffer, size_t size)
{
    if (!memory_readable(address, size))
        return false;
    /* Volatile, or this would compile to memcpy, which a sanitizer checks against its red zones. */
    typedef struct __attribute__((packed, may_alias)) {
        uintptr_t value;
    } Word;
    size_t done = 0;
    for (; size - done >= sizeof(Word); done += sizeof(Word))
        ((Word *)((char *)buffer + done))->value = ((const volatile Word *)(address + done))->value;
    for (; done < size; done++)
        ((char *)buffer)[done] = *(const volatile char *)(address + done);
    return true;
}

uintptr_t memory_word(uintptr_t address)
{
    uintptr_t word = 0;
    memory_read(address, &word, sizeof word);
    return word;
}

size_t memory_string_length(uintptr_t address, size_t limit)
{
    size_t length = 0;
    for (char byte; length < limit && memory_read(address + length, &byte, 1) && byte;)
        length++;
    return length;
}

const char *memory_string(uintptr_t address, size_t limit)
{
    size_t length = memory_string_length(address, limit);
    return length < limit && memory_readable(address + length, 1) ? (const char *)address : NULL;
}
