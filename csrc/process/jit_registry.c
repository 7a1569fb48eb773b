#include "process/jit_registry.h"

#include "arch/generated_code.h"
#include "elf/jit_image.h"

enum { IMAGES_MAX = 1 << 20, SECTIONS_MAX = 1 << 24, OPENED_MAX = 1 << 29 };
enum { INTERFACE_VERSION = 1, FIRST_ENTRY_AT = 8 };

/* struct jit_code_entry is {next, previous, address, uint64_t size}. */
static bool read_entry(Dump *dump, uint64_t entry, uint64_t *next, Range *place)
{
    uint64_t word = dump->arch->word, alignment = int64_alignment(dump->arch), size;
    uint64_t size_at = (3 * word + alignment - 1) / alignment * alignment;
    if (!dump_read_uint(dump, entry, word, next) ||
        !dump_read_uint(dump, entry + 2 * word, word, &place->start) ||
        !dump_read_uint(dump, entry + size_at, word, &size))
        return false;
    place->end = place->start + min_u64(size, ~place->start);
    return true;
}

static void index_image(JitRegistry *registry, Dump *dump, size_t image)
{
    AUTO_VEC Ranges code = {0};
    registry->sections_seen +=
        jit_image_list_code(dump, registry->images.items[image].place, &code);
    VEC_EACH (range, &code)
        VEC_ADD(&registry->code, (JitCode){range->start, range->end, image});
}

void jit_registry_add(JitRegistry *registry, Dump *dump, uint64_t descriptor)
{
    CLEANUP(map_free) Map seen = {0};
    uint64_t version;
    if (!dump_read_uint(dump, descriptor, 4, &version) || version != INTERFACE_VERSION)
        return;
    size_t first = registry->images.count;
    uint64_t entry = dump_word(dump, descriptor + FIRST_ENTRY_AT + dump->arch->word), next;
    for (Range place; entry && registry->images.count < IMAGES_MAX && map_add_new(&seen, entry) &&
                      read_entry(dump, entry, &next, &place);
         entry = next)
        VEC_ADD(&registry->images, (JitImage){place});
    /* The newest is listed first. Indexed last, it wins over a stale one at the same address. */
    size_t left = registry->images.count;
    while (left > first && registry->sections_seen < SECTIONS_MAX)
        index_image(registry, dump, --left);
    registry->is_cut |= entry || left > first;
    if (!VEC_SORT(&registry->code))
        registry->code.count = 0;
}

static Binary *open_image(Dump *dump, Session *session, Range place)
{
    CLEANUP(close_elf_file_at) ElfFile *file = jit_image_open(dump, place);
    Binary *binary = file ? binary_create(session, &(Module){.name = "generated code"}) : NULL;
    if (!binary)
        return NULL;
    file->build_id = (BuildId){0}; /* answers hold for this process only, so they are not cached */
    binary->code = binary->debug = TAKE(file);
    binary->code_settled = binary->debug_settled = true;
    return binary;
}

Binary *jit_registry_find(JitRegistry *registry, Dump *dump, Session *session, uint64_t address)
{
    const JitCode *code = VEC_FLOOR(&registry->code, address);
    if (!code || address >= code->end)
        return NULL;
    JitImage *image = &registry->images.items[code->image];
    uint64_t size = image->place.end - image->place.start;
    if (image->is_opened)
        return image->binary;
    image->is_opened = true;
    if (size <= OPENED_MAX - registry->bytes_opened) {
        registry->bytes_opened += size;
        image->binary = open_image(dump, session, image->place);
    }
    registry->is_cut |= !image->binary;
    return image->binary;
}

void jit_registry_free(JitRegistry *registry)
{
    VEC_EACH (image, &registry->images) {
        if (image->binary)
            binary_destroy(image->binary);
    }
    VEC_FREE(&registry->images);
    VEC_FREE(&registry->code);
}
