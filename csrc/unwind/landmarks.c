#include "unwind/landmarks.h"

#include "dump/dynamic.h"

/* Vtables lie before the dynamic section; the offset tables and variables come after it. */
enum { DATA_REACH = 128 << 10 };

typedef VEC(Landmark) Landmarks;

static bool add_pointers(Process *process, const Module *module, Landmarks *found)
{
    Dump *dump = process->dump;
    uint64_t start =
        max_u64(module->code.end, module->dynamic - min_u64(module->dynamic, DATA_REACH));
    uint64_t end = min_u64(module->end, module->dynamic + DATA_REACH), word = dump->arch->word;
    uint8_t page[DUMP_PAGE];
    /* By segment, since a slim core has only words here and there. */
    SEGMENTS_FROM (part, dump, start) {
        if (part->start >= end)
            break;
        uint64_t stop = min_u64(end, part->start + part->stored), at = max_u64(start, part->start);
        for (at += -at % word; at < stop; at += DUMP_PAGE) {
            Reader words =
                reader_over(page, dump_peek(dump, at, page, min_u64(stop - at, sizeof page)));
            while (reader_left(&words) >= word) {
                Landmark pointer = {.holder = at + words.position};
                pointer.address = read_uint(&words, word) & dump->code_mask;
                if (dump_is_code(dump, pointer.address) && !VEC_PUSH(found, pointer))
                    return false;
            }
        }
    }
    return true;
}

static bool add_exports(Dump *dump, const Module *module, Landmarks *found)
{
    bool wide = dump->arch->word == 8;
    size_t entry_size = wide ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym);
    uint64_t start = dynamic_address(dump, module, DT_SYMTAB) - module->start,
             end = module->image_size;
    /* Whichever of these the linker put next ends the table. */
    static const uint64_t followers[] = {DT_STRTAB, DT_VERSYM, DT_GNU_HASH, DT_HASH};
    for (size_t i = 0; i < COUNT_OF(followers); i++) {
        uint64_t next = dynamic_address(dump, module, followers[i]) - module->start;
        end = next > start ? min_u64(end, next) : end;
    }
    Reader image = reader_over(module->image, module->image_size);
    for (uint64_t at = start; at < end && end - at >= entry_size; at += entry_size) {
        uint64_t function =
            module->start + read_uint_at(&image, at + dump->arch->word, dump->arch->word);
        uint64_t size = read_uint(&image, dump->arch->word);
        if (size && dump_is_code(dump, function) &&
            (!VEC_PUSH(found, (Landmark){function}) ||
             !VEC_PUSH(found, (Landmark){function + size})))
            return false;
    }
    return true;
}

static const Landmarks *landmarks_of(Unwinder *unwinder, const Module *module)
{
    static const Landmarks none;
    Landmarks *known = module ? map_get(&unwinder->landmarks, module->start) : NULL;
    if (known || !module || !module->dynamic)
        return known ?: &none;
    AUTO_VEC Landmarks found = {0};
    if (!add_pointers(unwinder->process, module, &found) ||
        !add_exports(unwinder->dump, module, &found) || !VEC_SORT(&found) ||
        !(known = arena_copy(&unwinder->arena, &found, sizeof found)))
        return &none;
    known->items = arena_copy(&unwinder->arena, found.items, found.count * sizeof *found.items);
    return known->items && map_put(&unwinder->landmarks, module->start, known) ? known : &none;
}

Landmark landmark_before(Unwinder *unwinder, const Module *user, uint64_t address)
{
    Dump *dump = unwinder->dump;
    const Module *module = dump_module_at(dump, address);
    Range function = {0};
    process_function_at(unwinder->process, address, &function); /* by a debug file without code */
    Landmark last = {function.start};
    const Landmark *known[] = {VEC_FLOOR(landmarks_of(unwinder, module), address),
                               VEC_FLOOR(landmarks_of(unwinder, user), address)};
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        if (known[i] && module && known[i]->address >= max_u64(last.address, module->start))
            last = *known[i];
    }
    if (last.holder)
        read_log_add(dump->copied, last.holder, dump->arch->word);
    return last;
}
