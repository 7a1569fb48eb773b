#include "unwind/callbacks.h"

enum { CALL = 0xe8, SHORT_JUMP = 0xeb, SHORT_REACH = 130 };

/* A lea or a jump on x86-64, but no call. `distance` is from the code's start to the function. */
static bool refers_by_distance(Reader code, uint64_t distance)
{
    for (size_t at = 1; at + 4 <= code.size; at++) {
        uint32_t value;
        memcpy(&value, code.bytes + at, sizeof value);
        if (value == (uint32_t)(distance - at - 4) && code.bytes[at - 1] != CALL)
            return true;
    }
    for (uint64_t at = distance - min_u64(distance, SHORT_REACH);
         at < distance + SHORT_REACH && at + 2 <= code.size; at++) {
        if (code.bytes[at] == SHORT_JUMP &&
            at + 2 + (uint64_t)(int8_t)code.bytes[at + 1] == distance)
            return true;
    }
    return false;
}

/* The address itself stands in vtables, relocations and .dynsym, and in code that is not PIC. */
static bool is_referred_to(const ElfFile *file, uint64_t address)
{
    size_t size = file->link_base ? sizeof(uint32_t) : sizeof address;
    VEC_EACH (load, &file->loads) {
        Reader content = file->bytes;
        reader_seek(&content, load->p_offset);
        const uint8_t *bytes = read_bytes(&content, load->p_filesz);
        if (!bytes || memmem(bytes, load->p_filesz, &address, size) ||
            ((load->p_flags & PF_X) &&
             refers_by_distance(reader_over(bytes, load->p_filesz), address - load->p_vaddr)))
            return true;
    }
    return false;
}

bool may_be_callback(Unwinder *unwinder, uint64_t address)
{
    static const bool answers[] = {false, true};
    Process *process = unwinder->process;
    const Module *module = dump_module_at(process->dump, address);
    const ElfFile *file = module ? process_binary_with_code(process, module)->code : NULL;
    Range function;
    if (!file || process_stand_in(process, module) || process->dump->arch->machine != EM_X86_64 ||
        !process_extent_at(process, address, &function))
        return true;
    const bool *answer = map_get(&unwinder->callbacks, function.start);
    if (!answer)
        answer = &answers[is_referred_to(file, function.start - module->start + file->link_base)];
    return map_put(&unwinder->callbacks, function.start, answer) && *answer;
}
