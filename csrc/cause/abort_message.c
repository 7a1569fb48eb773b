#include "cause/abort_message.h"

#include "log/runtime_words.h"

enum { MESSAGE_MAX = 4096, LIBC_DATA_MAX = 1 << 20, DATA_SEGMENTS = 2 };

/* glibc maps whole pages for the message, and puts their size first. */
static const char *message_at(Analysis *analysis, uint64_t address)
{
    uint64_t size;
    if (!address || address % DUMP_PAGE ||
        !dump_read_uint(analysis->process.dump, address, 4, &size) || !size || size % DUMP_PAGE ||
        size > LIBC_DATA_MAX)
        return NULL;
    char *text = (char *)process_string(&analysis->process, address + 4, MESSAGE_MAX,
                                        &analysis->report.arena);
    size_t length = text ? strlen(text) : 0;
    if (!length || (text[length - 1] != '\n' && length < MESSAGE_MAX))
        return NULL;
    text[length - 1] = '\0';
    return text;
}

const char *abort_message(Analysis *analysis, const Module *libc)
{
    Dump *dump = analysis->process.dump;
    uint64_t variable = process_symbol(&analysis->process, libc, "__abort_msg");
    if (variable)
        return message_at(analysis, dump_word(dump, variable));
    /* Without the symbol, search libc's data for a pointer to a block of that shape. */
    const char *message = NULL;
    uint64_t end = libc->end;
    /* Without its header, the library is known only as far as its dynamic section. */
    for (int i = 0; !libc->image && i < DATA_SEGMENTS && dump_segment_at(dump, end) &&
                    !dump_module_at(dump, end);
         i++)
        end = dump_segment_at(dump, end)->end;
    for (uint64_t at = end - dump->arch->word;
         !message && at > max_u64(libc->code.end, libc->start) && end - at < LIBC_DATA_MAX;
         at -= dump->arch->word) {
        if ((message = message_at(analysis, dump_peek_word(dump, at))))
            read_log_add(dump->copied, at, dump->arch->word);
    }
    return message;
}

Kind kind_of_abort_message(const char *message)
{
    if (is_heap_complaint(message))
        return KIND_HEAP_CORRUPTION;
    if (is_failed_assertion(message))
        return KIND_ASSERTION;
    if (strstr(message, "*** stack smashing detected ***"))
        return KIND_STACK_SMASHED;
    /* In any language, an assertion's message starts "program: file:line: ". */
    return find_line_number(message, ": ") && !strstr(message, " ***") ? KIND_ASSERTION
                                                                       : KIND_ABORT;
}
