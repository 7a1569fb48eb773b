#include "dump/slim_note.h"

#include "dump/modules.h"

enum { BY_DEBUGGER = 1, LACKS_DATA = 2, FROM_MINIDUMP = 4, LACKS_MAP = 8 };
enum { IS_EXECUTABLE = 1, IS_VDSO = 2, IS_OVERWRITTEN = 4 };

Shortfall dump_shortfall(const Dump *dump)
{
    const Error *fault = pages_fault(dump->pages);
    if (fault)
        return (Shortfall){.fault = fault->message, .lacks_data = true};
    Shortfall own = {.size = pages_size(dump->pages), .expected_size = dump->expected_size};
    if (own.size >= own.expected_size)
        return dump->inherited;
    VEC_EACH (segment, &dump->segments) {
        own.lacks_data |= (segment->flags & PF_W) && segment->stored &&
                          segment->offset + segment->stored > own.size;
    }
    return own;
}

static void put_number(Text *note, uint64_t number)
{
    text_append(note, &number, sizeof number);
}

static void put_block(Text *note, const void *bytes, size_t size)
{
    put_number(note, size);
    if (size)
        text_append(note, bytes, size);
}

static void put_string(Text *note, const char *text)
{
    put_block(note, text, text ? strlen(text) + 1 : 0);
}

void slim_note_write(const Dump *dump, const Text *stand_ins, bool with_environment, Text *note)
{
    Shortfall shortfall = dump_shortfall(dump);
    put_number(note, SLIM_NOTE_VERSION);
    put_number(note, dump->by_debugger * BY_DEBUGGER | shortfall.lacks_data * LACKS_DATA |
                         dump->is_minidump * FROM_MINIDUMP | dump->lacks_map * LACKS_MAP);
    put_number(note, shortfall.size);
    put_number(note, shortfall.expected_size);
    put_string(note, shortfall.fault);
    put_block(note, dump->arguments.bytes, with_environment ? dump->arguments.size : 0);
    put_block(note, dump->environment.bytes, with_environment ? dump->environment.size : 0);
    put_number(note, dump->modules.count);
    VEC_EACH (module, &dump->modules) {
        uint64_t flags = (module == dump->executable) * IS_EXECUTABLE | module->is_vdso * IS_VDSO |
                         module->is_overwritten * IS_OVERWRITTEN;
        const uint64_t numbers[] = {
            flags,           module->start,     module->end, module->code.start, module->code.end,
            module->dynamic, module->image_size};
        text_append(note, numbers, sizeof numbers);
        put_block(note, module->build_id.bytes, module->build_id.size);
        put_string(note, module->name);
        put_string(note, module->path);
        put_string(note, module->loader_path);
        put_string(note, module->found_path);
        put_string(note, module->package);
        const Text *stand_in = &stand_ins[module - dump->modules.items];
        put_block(note, stand_in->bytes, stand_in->size);
    }
}

static uint64_t take_number(Reader *note)
{
    return read_uint(note, 8);
}

static Reader take_block(Reader *note)
{
    return read_slice(note, take_number(note));
}

static const char *take_string(Reader *note)
{
    Reader block = take_block(note);
    return read_string(&block);
}

/* Returns its flags. */
static uint64_t take_module(Reader *note, Module *module)
{
    uint64_t flags = take_number(note);
    *module = (Module){.is_vdso = flags & IS_VDSO,
                       .is_overwritten = flags & IS_OVERWRITTEN,
                       .start = take_number(note)};
    module->end = take_number(note);
    module->code.start = take_number(note);
    module->code.end = take_number(note);
    module->dynamic = take_number(note);
    module->image_size = take_number(note);
    Reader id = take_block(note);
    build_id_set(&module->build_id, id.bytes, id.size);
    module->name = take_string(note);
    module->path = take_string(note);
    module->loader_path = take_string(note);
    module->found_path = take_string(note);
    module->package = take_string(note);
    module->stand_in = take_block(note);
    note->failed |= !module->name || module->image_size > (module->is_vdso ? VDSO_MAX : DUMP_PAGE);
    return flags;
}

static bool load_image(Dump *dump, Module *module)
{
    if (!module->image_size)
        return true;
    uint8_t *image = arena_alloc(&dump->arena, module->image_size);
    module->image_size = image ? dump_read(dump, module->start, image, module->image_size) : 0;
    module->image = module->image_size ? image : NULL;
    return image != NULL;
}

bool slim_note_read(Dump *dump, Error *error)
{
    Reader note = dump->slim_note;
    uint64_t version = take_number(&note), flags = take_number(&note);
    if (!note.failed && version != SLIM_NOTE_VERSION)
        return FAIL(error, ERROR_DAMAGED,
                    "is a slim core of version %llu, and this gdbext reads version %d; update it",
                    (unsigned long long)version, SLIM_NOTE_VERSION);
    dump->by_debugger = flags & BY_DEBUGGER;
    if (flags & FROM_MINIDUMP)
        dump_mark_as_minidump(dump);
    dump->lacks_map = flags & LACKS_MAP;
    dump->inherited = (Shortfall){.lacks_data = flags & LACKS_DATA, .size = take_number(&note)};
    dump->inherited.expected_size = take_number(&note);
    dump->inherited.fault = take_string(&note);
    dump->arguments = take_block(&note);
    dump->environment = take_block(&note);
    uint64_t count = take_number(&note), executable = UINT64_MAX, vdsos = 0;
    if (count > DUMP_MODULES_MAX)
        return fail_too_many(DUMP_MODULES_MAX, "modules", error);
    for (uint64_t i = 0; i < count && !note.failed; i++) {
        Module module;
        if (take_module(&note, &module) & IS_EXECUTABLE)
            executable = i;
        note.failed |=
            (vdsos += module.is_vdso) > 1 || (i && module.start < VEC_LAST(&dump->modules)->start);
        if (!note.failed && (!load_image(dump, &module) || !VEC_PUSH(&dump->modules, module)))
            return fail_memory(error);
    }
    if (note.failed)
        return FAIL(error, ERROR_DAMAGED, "has a damaged list of modules; copy it again");
    dump->slim_verdict = reader_over(note.bytes + note.position, reader_left(&note));
    dump->executable = executable < count ? &dump->modules.items[executable] : NULL;
    dump_narrow_code_mask(dump);
    return true;
}
