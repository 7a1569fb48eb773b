#include "unwind/callbacks.h"

/* The address itself appears in vtables, relocations and .dynsym, and in code that is not PIC. */
static bool is_referred_to(const Arch *arch, const ElfFile *file, uint64_t address)
{
    size_t size = file->link_base ? sizeof(uint32_t) : sizeof address;
    VEC_EACH (load, &file->loads) {
        Reader content = file->bytes;
        reader_seek(&content, load->p_offset);
        const uint8_t *bytes = read_bytes(&content, load->p_filesz);
        if (!bytes || memmem(bytes, load->p_filesz, &address, size) ||
            ((load->p_flags & PF_X) &&
             arch->refers_to(reader_over(bytes, load->p_filesz), address - load->p_vaddr)))
            return true;
    }
    return false;
}

bool may_be_callback(Unwinder *unwinder, uint64_t address)
{
    static const bool answers[] = {false, true};
    Process *process = unwinder->process;
    const Arch *arch = process->dump->arch;
    const Module *module = dump_module_at(process->dump, address);
    const ElfFile *file = process_code_file(process, module);
    Range function;
    if (!file || process_stand_in(process, module) || !arch->refers_to ||
        !process_extent_at(process, address, &function))
        return true;
    const bool *answer = map_get(&unwinder->callbacks, function.start);
    if (!answer)
        answer =
            &answers[is_referred_to(arch, file, function.start - module->start + file->link_base)];
    return map_put(&unwinder->callbacks, function.start, answer) && *answer;
}
