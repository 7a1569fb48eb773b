#include "process/process.h"

#include "elf/unwind_table.h"
#include "find/companions.h"
#include "find/headerless.h"
#include "find/reading.h"
#include "find/resolve.h"
#include "process/stand_in.h"

enum { PREFETCH_SCAN = 64 << 10 };

static void open_stand_ins(Process *process)
{
    VEC_EACH (module, &process->dump->modules) {
        const Binary *real =
            module->stand_in.size ? process_binary_with_code(process, module) : NULL;
        if (real && !real->code)
            process->stand_ins[module - process->dump->modules.items] = stand_in_open(module, real);
    }
}

bool process_open(Process *process, Dump *dump, Session *session, Progress *progress, Error *error)
{
    *process = (Process){dump, session, progress,
                         allocated(calloc(dump->modules.count + 1, sizeof(Binary *)))};
    process->stand_ins = allocated(calloc(dump->modules.count + 1, sizeof(Binary *)));
    if (!process->binaries || !process->stand_ins)
        return fail_memory(error);
    if (!session_begin_dump(session, dump, progress, error))
        return false;
    for (size_t i = 0; i < dump->modules.count; i++) {
        if (!progress_tick(progress, "Looking for symbols", i, dump->modules.count))
            return fail_cancelled(error);
        if (!(process->binaries[i] = session_binary(session, &dump->modules.items[i], dump)))
            return fail_memory(error);
        fit_module_to_file(dump, &dump->modules.items[i], process->binaries[i]);
    }
    open_stand_ins(process);
    return true;
}

void process_close(Process *process)
{
    for (size_t i = 0; process->stand_ins && i < process->dump->modules.count; i++) {
        if (process->stand_ins[i])
            binary_destroy(process->stand_ins[i]);
    }
    jit_registry_free(&process->jit);
    free(TAKE(process->stand_ins));
    free(TAKE(process->binaries));
}

Binary *process_binary(const Process *process, const Module *module)
{
    Binary *real = process->binaries[module - process->dump->modules.items];
    return real->debug ? real : process_stand_in(process, module) ?: real;
}

Binary *process_stand_in(const Process *process, const Module *module)
{
    return process->stand_ins ? process->stand_ins[module - process->dump->modules.items] : NULL;
}

/* Unwinding meets modules one after another. So that they are not fetched that way, ask at once
 * for the code of all that the stacks point into. */
static void prefetch_code(Process *process)
{
    Dump *dump = process->dump;
    VEC_EACH (thread, &dump->threads) {
        uint64_t sp = thread->registers.value[dump->arch->sp];
        const Segment *stack = dump_stack_at(dump, sp);
        uint64_t start = stack ? max_u64(sp, stack->start) : 0;
        uint64_t end = stack ? min_u64(stack->end, start + PREFETCH_SCAN) : 0;
        for (uint64_t slot = start; slot <= end; slot += dump->arch->word) {
            uint64_t address =
                slot < end ? dump_peek_code_pointer(dump, slot) : thread->registers.pc;
            const Module *module = dump_module_at(dump, address);
            if (module && address >= module->code.start && address < module->code.end)
                binary_request(process_binary(process, module), ARTIFACT_EXECUTABLE);
        }
    }
}

Binary *process_binary_with_code(Process *process, const Module *module)
{
    Binary *binary = process_stand_in(process, module) ?: process_binary(process, module);
    if (binary->code || binary->code_settled || !process->session->downloads)
        return binary;
    binary_request(binary, ARTIFACT_EXECUTABLE);
    if (!process->prefetched) {
        process->prefetched = true;
        prefetch_code(process);
    }
    binary_settle(binary, ARTIFACT_EXECUTABLE, process->progress);
    if (!binary->code) /* an unstripped file may be served as debug information only */
        binary_settle(binary, ARTIFACT_DEBUGINFO, process->progress);
    fit_module_to_file(process->dump, (Module *)module, binary);
    return binary;
}

/* Each JIT compiler that is linked in may have a descriptor of its own. */
static void read_jit_registry(Process *process)
{
    Dump *dump = process->dump;
    process->jit.is_read = true;
    if (dump->executable) /* a program exports the symbol only if it is linked with -rdynamic */
        binary_settle(process_binary(process, dump->executable), ARTIFACT_DEBUGINFO,
                      process->progress);
    VEC_EACH (module, &dump->modules) {
        uint64_t offset;
        if (binary_symbol(process_binary(process, module), "__jit_debug_descriptor", &offset))
            jit_registry_add(&process->jit, dump, module->start + offset);
    }
}

Binary *process_jit_image(Process *process, uint64_t address)
{
    if (process->dump->lacks_heap || !dump_is_generated_code(process->dump, address))
        return NULL;
    if (!process->jit.is_read)
        read_jit_registry(process);
    return jit_registry_find(&process->jit, process->dump, process->session, address);
}

const ElfFile *process_code_file(Process *process, const Module *module)
{
    return module ? process_binary_with_code(process, module)->code : NULL;
}

/* `read` is dump_read or dump_peek. */
static size_t read_with(__typeof__(dump_read) *read, Process *process, uint64_t address,
                        void *buffer, size_t size)
{
    size_t done = read(process->dump, address, buffer, size);
    const Module *module = done < size ? dump_module_at(process->dump, address + done) : NULL;
    Binary *binary = module ? process_binary_with_code(process, module) : NULL;
    if (!binary || !binary->code)
        return done;
    uint64_t offset = address + done - module->start;
    size_t more = binary_read_code(binary, offset, (char *)buffer + done, size - done);
    usage_add_code(read == dump_read ? binary->usage : NULL, offset, more);
    return done + more;
}

size_t process_read(Process *process, uint64_t address, void *buffer, size_t size)
{
    return read_with(dump_read, process, address, buffer, size);
}

uint64_t process_word(Process *process, uint64_t address)
{
    uint64_t value = 0, size = process->dump->arch->word;
    return process_read(process, address, &value, size) == size ? value : 0;
}

const char *process_string(Process *process, uint64_t address, size_t limit, Arena *arena)
{
    AUTO_FREE char *bytes = allocated(malloc(limit + 1));
    size_t size = bytes ? read_with(dump_peek, process, address, bytes, limit) : 0;
    if (size && process->dump->copied)
        process_read(process, address, bytes, min_u64(strnlen(bytes, size) + 1, size));
    return size ? arena_strndup(arena, bytes, size) : NULL;
}

uint64_t process_symbol(Process *process, const Module *module, const char *name)
{
    uint64_t offset;
    return binary_symbol(process_binary_with_code(process, module), name, &offset)
               ? module->start + offset
               : 0;
}

const char *process_function_at(Process *process, uint64_t address, Range *extent)
{
    const Module *module = dump_module_at(process->dump, address);
    const Symbol *symbol = module ? binary_function_at(process_binary_with_code(process, module),
                                                       address - module->start)
                                  : NULL;
    if (!symbol)
        return NULL;
    *extent = (Range){module->start + symbol->start, module->start + symbol->end};
    return symbol->name;
}

const char *process_name_at(Process *process, uint64_t address)
{
    return process_function_at(process, address, &(Range){0});
}

const char *process_physical_function(Process *process, uint64_t address)
{
    const Module *module = dump_module_at(process->dump, address);
    if (!module)
        return NULL;
    const Location *location =
        resolve_one(process_binary(process, module), address - module->start, process->progress);
    return location->frames[location->count - 1].function;
}

uint64_t process_hot_part(Process *process, uint64_t address, const char *name)
{
    const char *cold = name ? strstr(name, ".cold") : NULL;
    AUTO_FREE char *hot = cold ? allocated(strndup(name, (size_t)(cold - name))) : NULL;
    return hot ? process_symbol(process, dump_module_at(process->dump, address), hot) : 0;
}

bool process_extent_at(Process *process, uint64_t address, Range *extent)
{
    if (process_function_at(process, address, extent))
        return true;
    const Module *module = dump_module_at(process->dump, address);
    Binary *binary = module ? process_binary_with_code(process, module) : NULL;
    AUTO_FREE Dwarf_Frame *rules = binary ? binary_frame_at(binary, address - module->start) : NULL;
    if (!rules || !binary->code ||
        !unwind_table_extent(binary->code, address - module->start, extent))
        return false;
    *extent = (Range){module->start + extent->start,
                      min_u64(module->start + extent->end, module->code.end)};
    return true;
}

bool process_lacks_code(Process *process, uint64_t address)
{
    uint8_t byte;
    return dump_module_at(process->dump, address) && dump_is_code(process->dump, address) &&
           !read_with(dump_peek, process, address, &byte, 1);
}

void process_settle_all(Process *process)
{
    Binary **end = process->binaries + process->dump->modules.count;
    for (Binary **binary = process->binaries; binary < end; binary++) {
        binary_request(*binary, ARTIFACT_EXECUTABLE);
        binary_request(*binary, ARTIFACT_DEBUGINFO);
    }
    for (Binary **binary = process->binaries; binary < end; binary++) {
        binary_settle(*binary, ARTIFACT_EXECUTABLE, process->progress);
        binary_settle(*binary, ARTIFACT_DEBUGINFO, process->progress);
        if ((*binary)->debug)
            find_shared_file(*binary, process->progress);
    }
}

void process_find_split_unit(Process *process, uint64_t address)
{
    const Module *module = dump_module_at(process->dump, address);
    Binary *binary = module ? process_binary(process, module) : NULL;
    /* Both compilers add this section when they split. */
    if (!binary || !binary->debug || !elf_file_section(binary->debug, ".debug_gnu_pubnames"))
        return;
    uint64_t offset = address - module->start;
    binary_open_dwarf(binary, &(Addresses){&offset, 1}, process->progress);
    find_split_units(binary, &offset, 1, process->progress);
}
