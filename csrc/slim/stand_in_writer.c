#include "slim/stand_in_writer.h"

#include "elf/unwind_index.h"
#include "find/resolve.h"
#include "io/files.h"
#include "slim/cfi_excerpt.h"

#include <errno.h>
/* Section numbers. */
enum {
    TEXT = 1,
    BUILD_ID,
    PIECES,
    EH_FRAME,
    DEBUG_FRAME,
    INDEX,
    INDEX_TABLE,
    ANSWERS,
    SYMTAB,
    STRTAB,
    SECTION_COUNT
};

typedef struct {
    Binary *binary;
    Text content[SECTION_COUNT];
    VEC(GElf_Sym) symbols;
    VEC(GElf_Phdr) pieces; /* their offsets count from the start of PIECES */
    bool failed;
} StandIn;

static void free_stand_in(StandIn *stand_in)
{
    for (size_t i = 0; i < SECTION_COUNT; i++)
        free(stand_in->content[i].bytes);
    VEC_FREE(&stand_in->symbols);
    VEC_FREE(&stand_in->pieces);
}

static uint32_t add_string(StandIn *stand_in, const char *text)
{
    Text *strings = &stand_in->content[STRTAB];
    size_t place = strings->size;
    text_append(strings, text, strlen(text) + 1);
    return (uint32_t)place;
}

static void add_symbol(StandIn *stand_in, const char *name, int type, Range extent)
{
    GElf_Sym symbol = {add_string(stand_in, name),
                       GELF_ST_INFO(STB_GLOBAL, type),
                       STV_DEFAULT,
                       TEXT,
                       stand_in->binary->code->link_base + extent.start,
                       extent.end - extent.start};
    stand_in->failed |= !VEC_PUSH(&stand_in->symbols, symbol);
}

static void add_symbols(StandIn *stand_in, const Usage *usage)
{
    const Symbol *previous = NULL;
    VEC_EACH (range, &usage->offsets.ranges) {
        for (uint64_t offset = range->start; offset < range->end; offset++) {
            const Symbol *symbol = binary_function_at(stand_in->binary, offset);
            if (symbol && symbol != previous)
                add_symbol(stand_in, symbol->name, STT_FUNC,
                           (Range){symbol->start + symbol->in_second_set,
                                   symbol->end + symbol->in_second_set});
            previous = symbol ?: previous;
        }
    }
    VEC_EACH (name, &usage->names) {
        uint64_t offset;
        if (binary_symbol(stand_in->binary, *name, &offset))
            add_symbol(stand_in, *name, STT_OBJECT, (Range){offset, offset});
    }
}

/* Bridges ever wider gaps until few enough pieces are left. */
static bool join_nearest(Ranges *code)
{
    for (uint64_t gap = 16; code->count > STAND_IN_PIECES_MAX / 2; gap *= 2) {
        VEC_EACH (range, code) {
            if (range < VEC_LAST(code) && range[1].start - range->end <= gap)
                range->end = range[1].start;
        }
        if (!ranges_merge(code))
            return false;
    }
    return true;
}

static void add_code(StandIn *stand_in, Ranges *code)
{
    const ElfFile *file = stand_in->binary->code;
    Text *bytes = &stand_in->content[PIECES];
    stand_in->failed |= !join_nearest(code);
    VEC_EACH (range, code) {
        VEC_EACH (load, &file->loads) {
            uint64_t start = max_u64(file->link_base + range->start, load->p_vaddr);
            uint64_t end = min_u64(file->link_base + range->end, load->p_vaddr + load->p_filesz);
            GElf_Phdr piece = {PT_LOAD, PF_R | PF_X, bytes->size, start, start, .p_align = 1};
            uint8_t block[DUMP_PAGE];
            for (size_t got = 1; got && start < end; start += got) {
                got = elf_file_read(file, start - file->link_base, block,
                                    min_u64(sizeof block, end - start));
                text_append(bytes, block, got);
            }
            piece.p_filesz = piece.p_memsz = bytes->size - piece.p_offset;
            if (piece.p_filesz && stand_in->pieces.count < STAND_IN_PIECES_MAX)
                stand_in->failed |= !VEC_PUSH(&stand_in->pieces, piece);
        }
    }
}

static void encode_answer(const MapSlot *slot, Text *record)
{
    const TailCalls *calls = slot->value;
    if (question_of_key(slot->key) == ASK_TAIL_CALLS)
        encode_tail_calls(record, calls->complete, calls->calls, calls->count);
    else if (question_of_key(slot->key) == ASK_VISIT)
        encode_visit(record, slot->value);
    else if (question_of_key(slot->key) == ASK_OPERAND)
        text_append(record, ((Reader *)slot->value)->bytes, ((Reader *)slot->value)->size);
    else
        encode_location(record, slot->value);
}

static void add_answers(StandIn *stand_in, const Binary *names)
{
    AUTO_VEC VEC(MapSlot) sorted = {0};
    MAP_EACH (slot, &names->answers) {
        stand_in->failed |= !VEC_PUSH(&sorted, *slot);
        /* Only a cold address cache makes the symboliser look this function up. */
        if (question_of_key(slot->key) < ASK_VISIT)
            usage_add_offset(stand_in->binary->usage, offset_of_key(slot->key));
    }
    stand_in->failed |= !VEC_SORT(&sorted);
    VEC_EACH (slot, &sorted) {
        AUTO_FREE Text record = {0};
        encode_answer(slot, &record);
        text_append(&stand_in->content[ANSWERS], &slot->key, 8);
        text_append(&stand_in->content[ANSWERS], &record.size, 4);
        text_append(&stand_in->content[ANSWERS], record.bytes, record.size);
        stand_in->failed |= record.failed;
    }
}

static void add_build_id(StandIn *stand_in)
{
    const BuildId *id = &stand_in->binary->code->build_id;
    Text *note = &stand_in->content[BUILD_ID];
    if (!id->size)
        return;
    text_append(note, &(Elf64_Nhdr){sizeof "GNU", id->size, NT_GNU_BUILD_ID}, sizeof(Elf64_Nhdr));
    text_append(note, "GNU", sizeof "GNU");
    text_append(note, id->bytes, id->size);
    text_append(note, "\0\0\0", -(size_t)id->size % 4);
}

/* It has no content, and tells gdb which addresses are the library's. */
static GElf_Shdr text_header(const ElfFile *file)
{
    Range code = {UINT64_MAX, 0};
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
        GElf_Shdr header;
        if (gelf_getshdr(section, &header) && (header.sh_flags & SHF_EXECINSTR))
            code = (Range){min_u64(code.start, header.sh_addr),
                           max_u64(code.end, header.sh_addr + header.sh_size)};
    }
    code.start = min_u64(code.start, code.end);
    return (GElf_Shdr){.sh_type = SHT_NOBITS,
                       .sh_flags = SHF_ALLOC | SHF_EXECINSTR,
                       .sh_addr = code.start,
                       .sh_size = code.end - code.start};
}

static GElf_Shdr excerpt_header(const ElfFile *file, const char *name)
{
    GElf_Shdr original = {0};
    gelf_getshdr(elf_file_section(file, name), &original);
    return (GElf_Shdr){.sh_flags = original.sh_flags & SHF_ALLOC, .sh_addr = original.sh_addr};
}

static bool write_sections(StandIn *stand_in, Elf *elf)
{
    static const char *const names[SECTION_COUNT] = {"",
                                                     ".text",
                                                     ".note.gnu.build-id",
                                                     ".gdbext.code",
                                                     ".eh_frame",
                                                     ".debug_frame",
                                                     UNWIND_INDEX,
                                                     UNWIND_INDEX_TABLE,
                                                     STAND_IN_ANSWERS,
                                                     ".symtab",
                                                     ".strtab"};
    const ElfFile *file = stand_in->binary->code;
    GElf_Shdr headers[SECTION_COUNT] = {
        [TEXT] = text_header(file),
        [BUILD_ID] = {.sh_type = SHT_NOTE},
        [EH_FRAME] = excerpt_header(file, names[EH_FRAME]),
        [INDEX] = excerpt_header(file, names[INDEX]),
        [INDEX_TABLE] = excerpt_header(file, names[INDEX_TABLE]),
        [SYMTAB] = {.sh_type = SHT_SYMTAB, .sh_link = STRTAB, .sh_info = 1},
        [STRTAB] = {.sh_type = SHT_STRTAB},
    };
    for (size_t i = 1; i < SECTION_COUNT; i++) {
        headers[i].sh_name = add_string(stand_in, names[i]);
        headers[i].sh_type = headers[i].sh_type ?: SHT_PROGBITS;
    }
    /* Room, which libelf fills in as the file's class requires. */
    for (size_t i = 0; i < stand_in->symbols.count; i++)
        text_append(&stand_in->content[SYMTAB], &(GElf_Sym){0},
                    gelf_fsize(elf, ELF_T_SYM, 1, EV_CURRENT));
    for (size_t i = 1; i < SECTION_COUNT; i++) {
        const Text *content = &stand_in->content[i];
        Elf_Scn *section = elf_newscn(elf);
        Elf_Data *data = elf_newdata(section);
        if (content->failed || !data || !gelf_update_shdr(section, &headers[i]))
            return false;
        data->d_buf = content->bytes;
        data->d_size = content->size + headers[i].sh_size;
        data->d_type = i == SYMTAB ? ELF_T_SYM : ELF_T_BYTE;
        data->d_align = i == SYMTAB ? 8 : i == BUILD_ID ? 4 : 1;
        for (size_t n = 0; i == SYMTAB && n < stand_in->symbols.count; n++)
            gelf_update_sym(data, (int)n, &stand_in->symbols.items[n]);
    }
    return true;
}

static bool write_elf(StandIn *stand_in, Elf *elf)
{
    const ElfFile *file = stand_in->binary->code;
    GElf_Ehdr original, header = {.e_version = EV_CURRENT, .e_shstrndx = STRTAB};
    GElf_Shdr pieces;
    if (!gelf_getehdr(file->elf, &original))
        return false;
    memcpy(header.e_ident, original.e_ident, EI_NIDENT);
    header.e_type = original.e_type;
    header.e_machine = original.e_machine;
    header.e_flags = original.e_flags;
    if (!gelf_newehdr(elf, gelf_getclass(file->elf)) || !gelf_update_ehdr(elf, &header) ||
        !gelf_newphdr(elf, stand_in->pieces.count + 1) || !write_sections(stand_in, elf) ||
        elf_update(elf, ELF_C_NULL) < 0 || !gelf_getshdr(elf_getscn(elf, PIECES), &pieces))
        return false;
    /* The first segment says where offsets count from. */
    gelf_update_phdr(elf, 0, &(GElf_Phdr){PT_LOAD, PF_R, .p_vaddr = file->link_base, .p_align = 1});
    VEC_EACH (piece, &stand_in->pieces) {
        piece->p_offset += pieces.sh_offset;
        gelf_update_phdr(elf, (int)(piece - stand_in->pieces.items) + 1, piece);
    }
    return elf_update(elf, ELF_C_WRITE) > 0;
}

typedef struct {
    StandIn *stand_in;
    int fd;
    Elf *elf;
    bool is_written;
} Writing;

static void write_with_libelf(void *context)
{
    Writing *writing = context;
    writing->elf = elf_begin(writing->fd, ELF_C_WRITE, NULL);
    writing->is_written = writing->elf && write_elf(writing->stand_in, writing->elf);
    if (!writing->is_written && errno)
        attempt_fail_errno("write", "a file in memory");
}

static bool write_image(StandIn *stand_in, Text *image)
{
    AUTO_CLOSE int fd = open_in_memory("gdbext-stand-in");
    Writing writing = {stand_in, fd};
    if (fd >= 0)
        attempt_guard(write_with_libelf, &writing, NULL);
    bool written = writing.is_written;
    elf_end(writing.elf);
    uint8_t block[DUMP_PAGE];
    for (size_t got;
         written && !image->failed && (got = read_at(fd, image->size, block, sizeof block));)
        text_append(image, block, got);
    return written && !image->failed;
}

bool stand_in_write(Binary *code, const Binary *names, Text *image)
{
    Usage *usage = code->usage;
    if (!code->code)
        return true;
    CLEANUP(free_stand_in) StandIn stand_in = {code};
    add_string(&stand_in, "");
    add_answers(&stand_in, names);
    if (usage->failed || !read_log_finish(&usage->offsets) || !read_log_finish(&usage->code) ||
        !VEC_PUSH(&stand_in.symbols, (GElf_Sym){0}))
        return false;
    code->usage = NULL; /* the lookups below are not the report's */
    add_symbols(&stand_in, usage);
    code->usage = usage;
    if (stand_in.symbols.count == 1 && !usage->offsets.ranges.count && !usage->code.ranges.count)
        return !stand_in.failed;
    add_build_id(&stand_in);
    add_code(&stand_in, &usage->code.ranges);
    cfi_excerpt(code->code, true, &usage->offsets.ranges, &stand_in.content[EH_FRAME]);
    cfi_excerpt(code->debug ?: code->code, false, &usage->offsets.ranges,
                &stand_in.content[DEBUG_FRAME]);
    unwind_index_excerpt(code->code, &usage->offsets.ranges, &stand_in.content[INDEX],
                         &stand_in.content[INDEX_TABLE]);
    return !stand_in.failed && write_image(&stand_in, image);
}
