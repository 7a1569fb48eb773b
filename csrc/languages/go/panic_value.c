#include "languages/go/panic_value.h"

#include <inttypes.h>

#include "base/text.h"

enum { MESSAGE_MAX = 4096, PANICS_SHOWN = 8, PANICS_MAX = 1 << 16, TYPE_NAME_MAX = 256 };

/* reflect.Kind, and the flag of a type whose name is stored with a star before it. */
enum { TYPE_BOOL = 1, TYPE_INT, TYPE_UINT = 7, TYPE_FLOAT32 = 13, TYPE_FLOAT64, TYPE_STRING = 24 };
enum { KIND_MASK = 31, HAS_EXTRA_STAR = 2 };

const char *go_string_at(Process *process, uint64_t header, Arena *arena)
{
    uint64_t bytes = process_word(process, header);
    uint64_t length = process_word(process, header + process->dump->arch->word);
    return length && length <= INT32_MAX
               ? process_string(process, bytes, min_u64(length, MESSAGE_MAX), arena)
               : NULL;
}

typedef struct {
    uint64_t size;
    unsigned kind;
    const char *name; /* may be NULL */
} Type;

/* A runtime._type has two words, a hash, its flags, two alignments, its kind, two more words, and
 * the offset of its name. The name is a byte of flags, a varint length and the text. */
static Type read_type(Process *process, const GoModule *module, uint64_t address, Arena *arena)
{
    uint8_t bytes[48];
    size_t word = process->dump->arch->word;
    Reader type = reader_over(bytes, process_read(process, address, bytes, 4 * word + 12));
    Type found = {read_uint(&type, word), read_uint_at(&type, 2 * word + 7, 1) & KIND_MASK};
    bool has_star = read_uint_at(&type, 2 * word + 4, 1) & HAS_EXTRA_STAR;
    uint64_t name =
        module->module->start + module->table->types + read_uint_at(&type, 4 * word + 8, 4);
    /* The offset of a type that reflection made, or a plugin's, counts from elsewhere. */
    if (type.failed || dump_module_at(process->dump, address) != module->module)
        return found;
    Reader start = reader_over(bytes, process_read(process, name + 1, bytes, 2));
    uint64_t length = read_leb128(&start, false);
    if (length > has_star)
        found.name = process_string(process, name + 1 + start.position + has_star,
                                    min_u64(length - has_star, TYPE_NAME_MAX), arena);
    return found;
}

static bool append_number(Text *text, Process *process, const Type *type, uint64_t address)
{
    union {
        uint64_t bits;
        float single;
        double wide;
    } value = {0};
    if (type->kind < TYPE_BOOL || type->kind > TYPE_FLOAT64 || !type->size ||
        type->size > sizeof value ||
        process_read(process, address, &value, type->size) != type->size)
        return false;
    if (type->kind == TYPE_BOOL)
        text_add(text, value.bits ? "true" : "false");
    else if (type->kind < TYPE_UINT)
        text_printf(text, "%" PRId64, sign_extend(value.bits, 8 * (unsigned)type->size));
    else if (type->kind < TYPE_FLOAT32)
        text_printf(text, "%" PRIu64, value.bits);
    else
        text_printf(text, "%g", type->kind == TYPE_FLOAT32 ? value.single : value.wide);
    return true;
}

/* By now the runtime has replaced an error or a Stringer by its text. Returns whether the value
 * is a plain string or number. */
static bool append_value(Text *text, Process *process, const GoModule *module, uint64_t interface,
                         Arena *arena)
{
    uint64_t address = dump_word(process->dump, interface + process->dump->arch->word);
    Type type = read_type(process, module, dump_word(process->dump, interface), arena);
    bool is_named = type.name && strchr(type.name, '.');
    AUTO_FREE Text number = {0};
    if (type.kind == TYPE_STRING) {
        const char *string = go_string_at(process, address, arena) ?: "";
        if (is_named)
            text_printf(text, "%s(\"%s\")", type.name, string);
        else
            text_add(text, string);
    } else if (!append_number(&number, process, &type, address)) {
        text_printf(text, "(%s) 0x%" PRIx64, type.name ?: "?", address);
        return false;
    } else if (is_named) {
        text_printf(text, "%s(%s)", type.name, text_string(&number));
    } else {
        text_add(text, text_string(&number));
    }
    return !is_named;
}

const char *go_panic_message(Process *process, const Goroutine *goroutine, Arena *arena)
{
    Dump *dump = process->dump;
    uint64_t word = dump->arch->word, offset = goroutine->module->layout->panic_value;
    AUTO_VEC Addresses values = {0}; /* the newest first */
    uint64_t panic = dump_word(dump, goroutine->address + G_PANIC * word);
    for (size_t i = 0; panic && i < PANICS_MAX; i++) {
        /* runtime.Goexit has an entry too, with no value. */
        if (dump_word(dump, panic + offset))
            VEC_ADD(&values, panic + offset);
        panic = dump_word(dump, panic + offset + LINK_AFTER_VALUE * word);
    }
    AUTO_FREE Text message = {0};
    for (size_t i = 0; i < values.count && i < PANICS_SHOWN; i++) {
        AUTO_FREE Text value = {0};
        bool is_plain = append_value(&value, process, goroutine->module,
                                     values.items[values.count - 1 - i], arena);
        /* `panic(recover())` adds nothing, and since Go 1.25 its error is left as it is. */
        if (!i || (is_plain && !ends_with(text_string(&message), text_string(&value))))
            text_printf(&message, "%s%s", i ? "\npanic: " : "", text_string(&value));
    }
    return message.size ? arena_strdup(arena, message.bytes) : NULL;
}
