#include "cause/type_names.h"

#include "elf/relocations.h"

enum { TYPE_NAME_MAX = 4096, PREFIX_SIZE = 4 };

/* What follows `prefix` in the name of a symbol that a module at hand has had bound to `address`,
 * which lies `skip` bytes into it. */
static const char *bound_symbol(Process *process, const char *prefix, uint64_t address,
                                uint64_t skip)
{
    Dump *dump = process->dump;
    VEC_EACH (module, &dump->modules) {
        const ElfFile *file = process_binary(process, module)->code;
        Reference found;
        for (Relocations all = {file}; file && next_reference(&all, &found);) {
            uint64_t slot = module->start + found.offset;
            if (starts_with(found.symbol, prefix) &&
                (found.is_copy ? address == slot + skip
                               : dump_peek_word(dump, slot) == address && dump_word(dump, slot)))
                return found.symbol + PREFIX_SIZE;
        }
    }
    return "";
}

static const char *own_name(Process *process, uint64_t type, Arena *arena)
{
    uint64_t name = process_word(process, type + process->dump->arch->word);
    return process_string(process, name & (UINT64_MAX >> 1), TYPE_NAME_MAX, arena);
}

const char *type_name_at(Process *process, uint64_t type, Arena *arena)
{
    return own_name(process, type, arena) ?: type ? bound_symbol(process, "_ZTI", type, 0) : "";
}

const char *type_sort_at(Process *process, uint64_t type, Arena *arena)
{
    uint64_t word = process->dump->arch->word, vtable = process_word(process, type);
    uint64_t sort = process_word(process, vtable - word);
    return own_name(process, sort, arena)
               ?: vtable ? bound_symbol(process, "_ZTV", vtable, 2 * word)
                         : "";
}

const char *type_thrown_within(const Frames *frames, Arena *arena)
{
    /* std::__throw_out_of_range_fmt throws a std::out_of_range, and so on. */
    static const char *const throwers[] = {"std::__throw_", "__cxa_throw_", "__cxa_"};
    static const char types[] = "bad_alloc bad_array_new_length bad_cast bad_exception "
                                "bad_function_call bad_typeid domain_error future_error "
                                "invalid_argument length_error logic_error out_of_range "
                                "overflow_error range_error regex_error runtime_error system_error "
                                "underflow_error";
    VEC_EACH (frame, frames) {
        const char *name = frame->within;
        if (frame->role == ROLE_USER)
            break;
        if (name && starts_with(name, "operator new"))
            return "St9bad_alloc";
        for (size_t i = 0; name && i < COUNT_OF(throwers); i++) {
            if (!starts_with(name, throwers[i]))
                continue;
            const char *start = name + strlen(throwers[i]);
            const char *end = strstr(start, "_fmt") ?: start + strcspn(start, "(");
            const char *type = arena_strndup(arena, start, (size_t)(end - start));
            if (in_word_list(types, type))
                return arena_printf(arena, "St%zu%s", strlen(type), type);
        }
    }
    return NULL;
}
