#include "layout/ring.h"

#include <elf.h>
#include <string.h>

enum { MAX_SEGMENTS = 64, MAX_NOTE_BYTES = 4096 };

#define READ(memory, address, object)                                                              \
    (memory)->read((memory)->context, address, object, sizeof *(object))

static uint64_t align_up(uint64_t size, uint64_t alignment)
{
    return (size + alignment - 1) & -alignment;
}

static uint64_t root_in_notes(const RingMemory *memory, uint64_t notes, const Elf64_Phdr *segment)
{
    struct {
        Elf64_Nhdr header;
        char owner[8];
        int32_t distance;
    } note;
    uint64_t alignment = segment->p_align == 8 ? 8 : 4;
    for (uint64_t at = 0; at < MAX_NOTE_BYTES && at + sizeof note <= segment->p_filesz;) {
        if (!READ(memory, notes + at, &note))
            break;
        if (note.header.n_type == RING_NOTE_TYPE &&
            note.header.n_namesz == sizeof RING_NOTE_OWNER &&
            memcmp(note.owner, RING_NOTE_OWNER, sizeof RING_NOTE_OWNER) == 0)
            return notes + at + offsetof(__typeof__(note), distance) + note.distance;
        at += align_up(sizeof note.header + note.header.n_namesz, alignment) +
              align_up(note.header.n_descsz, alignment);
    }
    return 0;
}

uint64_t ring_find_root(const RingMemory *memory, uint64_t module_start, RingRoot *root)
{
    Elf64_Ehdr header;
    if (!READ(memory, module_start, &header) || memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 ||
        header.e_ident[EI_CLASS] != ELFCLASS64)
        return 0;
    uint64_t bias = 0;
    bool loaded = false;
    for (size_t i = 0; i < header.e_phnum && i < MAX_SEGMENTS; i++) {
        Elf64_Phdr segment;
        if (!READ(memory, module_start + header.e_phoff + i * sizeof segment, &segment))
            break;
        if (segment.p_type == PT_LOAD && !loaded) {
            bias = module_start - (segment.p_vaddr - segment.p_offset);
            loaded = true;
        }
        if (segment.p_type != PT_NOTE)
            continue;
        uint64_t notes = loaded ? bias + segment.p_vaddr : module_start + segment.p_offset;
        uint64_t address = root_in_notes(memory, notes, &segment);
        if (address && READ(memory, address, root) && root->magic == RING_MAGIC)
            return address;
    }
    return 0;
}

void ring_each_range(const RingMemory *memory, uint64_t module_start, RingKeep *keep, void *context)
{
    RingRoot root;
    uint64_t address = ring_find_root(memory, module_start, &root);
    if (!address)
        return;
    keep(context, address, sizeof root);
    if (root.version != RING_VERSION)
        return;
    if (root.unloaded)
        keep(context, root.unloaded, RING_UNLOADS * sizeof(RingModule));
    RingThread thread = {.next = root.threads};
    for (size_t i = 0; i < RING_MAX_THREADS && (address = thread.next); i++) {
        if (!READ(memory, address, &thread) || thread.capacity > RING_MAX_CALLS)
            break;
        keep(context, address, sizeof thread);
        if (!thread.tid)
            continue;
        keep(context, thread.calls, thread.capacity * sizeof(RingCall));
        /* One frame more: a function that smashed its stack has left the tracer when it dies. */
        uint32_t depth = ring_depth(thread.position), first = ring_first_kept_frame(depth);
        keep(context, thread.frames + first * sizeof(RingFrame),
             (depth + 2 - first) * sizeof(RingFrame));
    }
}
