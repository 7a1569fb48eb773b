/* The standard library keeps a panic's payload in the frame that calls the panic hook: a String if
 * the message was formatted, else a &str. Field order is the compiler's choice and changes between
 * releases, so both are found by their shape. */
#include "cause/panic.h"

enum { MESSAGE_MAX = 4096, CAPACITY_MAX = 1 << 26, PAYLOAD_FRAME_MAX = 1024, COLUMN_MAX = 1024 };
static const char CONSTANTS[] = ".data.rel.ro";

static const char *text_at(Process *process, uint64_t address, uint64_t length, Arena *arena)
{
    size_t size = min_u64(length, MESSAGE_MAX);
    const char *text =
        size && length < CAPACITY_MAX ? process_string(process, address, size, arena) : NULL;
    if (!text || strlen(text) != size)
        return NULL;
    for (const char *at = text; *at; at++) {
        if ((unsigned char)*at < ' ' && !strchr("\n\t\r\x1b", *at))
            return NULL;
    }
    return text;
}

const char *panic_payload_in(Process *process, Range frame, Arena *arena)
{
    Dump *dump = process->dump;
    uint64_t word = dump->arch->word;
    const Segment *stack = dump_segment_at(dump, frame.start);
    const char *literal = NULL;
    for (uint64_t at = frame.start; at + word < frame.end && at - frame.start < PAYLOAD_FRAME_MAX;
         at += word) {
        uint64_t pointer = dump_word(dump, at), before = dump_word(dump, at - word);
        uint64_t next = dump_word(dump, at + word), after = dump_word(dump, at + 2 * word);
        const char *owned = NULL;
        if (dump_module_at(dump, pointer))
            literal = literal ?: text_at(process, pointer, next, arena);
        else if (dump_segment_at(dump, pointer) == stack)
            continue;
        else if (next <= before && before < CAPACITY_MAX) /* capacity, pointer, length */
            owned = text_at(process, pointer, next, arena);
        else if (after <= next && next < CAPACITY_MAX) /* pointer, capacity, length */
            owned = text_at(process, pointer, after, arena);
        if (owned)
            return owned;
    }
    return literal;
}

const char *panic_message(Process *process, const ThreadReport *thread, Arena *arena)
{
    const StackFrame *physical = thread->stack->frames.items;
    const char *message = NULL;
    /* After a panic during a panic, the outermost is the first. */
    VEC_EACH (frame, &thread->frames) {
        const char *name = frame->function;
        size_t holder = frame->physical + 1;
        if (name && strstr(name, "panic_with_hook") && !frame->inlined &&
            holder + 1 < thread->stack->frames.count)
            message = panic_payload_in(process,
                                       (Range){physical[holder].sp, physical[holder + 1].sp}, arena)
                          ?: message;
    }
    return message;
}

/* The runtime's frames point to a constant Location: a file's name and length, a line, a column.
 * Small dumps lack it, so it is read from the program's file. */
uint32_t panic_column(Process *process, const ThreadReport *thread)
{
    const Frame *own = thread->frames.items, *end = own + thread->frames.count;
    while (own < end && own->role != ROLE_USER)
        own++;
    if (own == end || !own->line || own->physical >= thread->stack->frames.count)
        return 0;
    Dump *dump = process->dump;
    const Module *module = dump_module_at(dump, own->pc);
    const ElfFile *file = process_code_file(process, module);
    uint64_t offset;
    if (!elf_file_section_offset(file, CONSTANTS, &offset))
        return 0;
    const Reader constants = elf_file_content(file, CONSTANTS);
    uint64_t start = module->start + offset;
    uint64_t word = dump->arch->word, top = thread->stack->frames.items[own->physical].sp;
    for (uint64_t depth = word; depth <= PAYLOAD_FRAME_MAX; depth += word) {
        Reader location = constants;
        reader_seek(&location, dump_word(dump, top - depth) - start + 2 * word);
        uint64_t line = read_uint(&location, 4), column = read_uint(&location, 4);
        if (!location.failed && line == own->line && column < COLUMN_MAX)
            return (uint32_t)column;
    }
    return 0;
}
