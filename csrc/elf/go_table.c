#include "elf/go_table.h"

#include <stdio.h>

#include "base/text.h"
#include "elf/relocations.h"

static const uint32_t MAGIC_1_18 = 0xfffffff0, MAGIC_1_20 = 0xfffffff1, NO_OFFSET = UINT32_MAX;

/* Words of runtime.pcHeader, after its first 8 bytes. */
enum {
    HEADER_COUNT,
    HEADER_NAMES = 3,
    HEADER_UNITS,
    HEADER_FILES,
    HEADER_VALUES,
    HEADER_FUNCTIONS
};
/* Words of runtime.moduledata. From `types` on, they lie two further since Go 1.20. */
enum {
    MODULE_HEADER,
    MODULE_NAMES,
    MODULE_MAX_PC = 21,
    MODULE_TEXT,
    MODULE_DATA = 26,
    MODULE_EDATA,
    MODULE_BSS,
    MODULE_EBSS,
    MODULE_TYPES = 35,
    MODULE_GOFUNC = 38,
    MODULE_WORDS = 41,
};
/* Bytes of runtime._func. */
enum {
    FUNC_NAME = 4,
    FUNC_FRAME_SIZES = 16,
    FUNC_FILES = 20,
    FUNC_LINES = 24,
    FUNC_PCDATA_COUNT = 28,
    FUNC_UNIT = 32,
    FUNC_START_LINE = 36,
};
enum { FLAG_SPWRITE = 2 };
enum { PCDATA_INLINE_INDEX = 2, PCDATA_LIVE_INDEX = 3 };
enum { FUNCDATA_INLINE_TREE = 3, FUNCDATA_LIVE_ARGUMENTS = 6 };
/* Data may hold the magic number by chance, and each candidate costs a search. */
enum { HEADERS_TRIED = 8 };

GoVersion go_version_of(const ElfFile *file)
{
    enum { FLAGS = 15, STRINGS_ARE_INLINE = 2, STRINGS = 32 };
    GoVersion version = {0};
    Reader info = elf_file_content(file, ".go.buildinfo");
    if (!(read_uint_at(&info, FLAGS, 1) & STRINGS_ARE_INLINE))
        return version;
    reader_seek(&info, STRINGS);
    size_t size = min_u64(read_leb128(&info, false), sizeof version.text - 1);
    const uint8_t *text = read_bytes(&info, size);
    if (text)
        memcpy(version.text, text, size);
    unsigned long minor =
        starts_with(version.text, "go1.") ? strtoul(version.text + strlen("go1."), NULL, 10) : 0;
    version.minor = minor >= GO_OLDEST && minor <= GO_NEWEST ? (unsigned)minor : 0;
    return version;
}

/* From an address to the end of its segment in the file. */
static Reader loaded_at(const ElfFile *file, uint64_t address)
{
    VEC_EACH (load, &file->loads) {
        uint64_t skip = address - load->p_vaddr;
        if (skip >= load->p_filesz)
            continue;
        Reader bytes = reader_from(file->bytes, load->p_offset + skip);
        bytes.size = min_u64(bytes.size, load->p_filesz - skip);
        return bytes;
    }
    return (Reader){0};
}

typedef struct {
    const ElfFile *file;
    size_t word;
    uint64_t header, names; /* addresses in the file */
    uint64_t module[MODULE_WORDS];
} ModuleSearch;

static bool read_module(ModuleSearch *search, uint64_t address, bool is_relocated)
{
    Reader bytes = loaded_at(search->file, address);
    for (size_t i = 0; i < MODULE_WORDS; i++)
        search->module[i] = read_uint(&bytes, search->word);
    uint64_t place, target;
    for (Relocations all = {search->file}; is_relocated && next_relative(&all, &place, &target);) {
        if ((place - address) / search->word < MODULE_WORDS)
            search->module[(place - address) / search->word] = target;
    }
    return search->module[MODULE_NAMES] == search->names;
}

/* The moduledata has no name in a stripped file, but starts with a pointer to the header. lld
 * leaves a PIE's pointers out of the data, and has them only in its relocations. */
static bool find_module(ModuleSearch *search)
{
    VEC_EACH (load, &search->file->loads) {
        Reader data = load->p_flags & PF_W ? loaded_at(search->file, load->p_vaddr) : (Reader){0};
        for (size_t at = -load->p_vaddr % search->word; at < data.size; at += search->word) {
            if (read_uint_at(&data, at, search->word) == search->header &&
                read_module(search, load->p_vaddr + at, false))
                return true;
        }
    }
    uint64_t place, target;
    size_t tried = 0;
    for (Relocations all = {search->file}; next_relative(&all, &place, &target);) {
        if (target == search->header && tried++ < HEADERS_TRIED && read_module(search, place, true))
            return true;
    }
    return false;
}

static uint32_t u32_at(Reader reader, uint64_t position)
{
    return (uint32_t)read_uint_at(&reader, position, 4);
}

static uint64_t header_word(Reader header, size_t word, size_t index)
{
    return read_uint_at(&header, 8 + index * word, word);
}

static bool is_header(Reader header, size_t word)
{
    uint64_t magic = read_uint(&header, 4), padding = read_uint(&header, 2);
    uint64_t quantum = read_uint(&header, 1);
    return (magic == MAGIC_1_18 || magic == MAGIC_1_20) && !padding && quantum && quantum <= 4 &&
           read_uint(&header, 1) == word;
}

static bool open_at(GoTable *table, const ElfFile *file, uint64_t address, size_t word)
{
    Reader header = loaded_at(file, address);
    ModuleSearch search = {file, word, address, address + header_word(header, word, HEADER_NAMES)};
    if (!is_header(header, word) || !find_module(&search))
        return false;
    const uint64_t *module = search.module, base = file->link_base;
    *table = (GoTable){reader_from(header, header_word(header, word, HEADER_NAMES)),
                       reader_from(header, header_word(header, word, HEADER_UNITS)),
                       reader_from(header, header_word(header, word, HEADER_FILES)),
                       reader_from(header, header_word(header, word, HEADER_VALUES)),
                       reader_from(header, header_word(header, word, HEADER_FUNCTIONS)),
                       header_word(header, word, HEADER_COUNT),
                       module[MODULE_TEXT] - base,
                       header.bytes[6],
                       u32_at(header, 0) == MAGIC_1_20};
    if (go_version_of(file).minor) {
        size_t shift = table->has_start_lines ? 2 : 0;
        table->function_data = loaded_at(file, module[MODULE_GOFUNC + shift]);
        table->types = module[MODULE_TYPES + shift] - base;
        table->data = (Range){module[MODULE_DATA] - base, module[MODULE_EDATA] - base};
        table->bss = (Range){module[MODULE_BSS] - base, module[MODULE_EBSS] - base};
    }
    /* The last offset fails this if the linker moved parts of the code apart, as it may in a very
     * large program for ARM or POWER. */
    return table->count < table->functions.size / 8 &&
           module[MODULE_TEXT] + u32_at(table->functions, 8 * table->count) ==
               module[MODULE_MAX_PC];
}

bool go_table_open(GoTable *table, const ElfFile *file)
{
    size_t word = gelf_getclass(file->elf) == ELFCLASS64 ? 8 : 4, tried = 0;
    GElf_Shdr section;
    if (gelf_getshdr(elf_file_section(file, ".gopclntab")
                         ?: elf_file_section(file, ".data.rel.ro.gopclntab"),
                     &section))
        return open_at(table, file, section.sh_addr, word);
    /* For a PIE or a library, an external linker merges it with other data. */
    Reader merged = elf_file_content(file, ".data.rel.ro");
    if (!gelf_getshdr(elf_file_section(file, ".data.rel.ro"), &section))
        return false;
    for (size_t at = 0; at < merged.size && tried < HEADERS_TRIED; at += word) {
        if (merged.bytes[at] >= 0xf0 && is_header(reader_from(merged, at), word) && ++tried &&
            open_at(table, file, section.sh_addr + at, word))
            return true;
    }
    return false;
}

static const char *string_at(Reader strings, uint32_t position)
{
    const char *string = read_string_at(strings, position);
    return string && *string ? string : NULL;
}

/* Where a function's funcID, flags and count of funcdata are. Its pcdata offsets follow them. */
static size_t tail_of(const GoTable *table)
{
    return FUNC_START_LINE + (table->has_start_lines ? 4 : 0);
}

bool go_function_at(const GoTable *table, uint64_t offset, GoFunction *function)
{
    uint64_t wanted = offset - table->text, low = 0, high = table->count;
    if (wanted < u32_at(table->functions, 0) || wanted >= u32_at(table->functions, 8 * high))
        return false;
    while (high - low > 1) {
        uint64_t middle = (low + high) / 2;
        *(u32_at(table->functions, 8 * middle) <= wanted ? &low : &high) = middle;
    }
    Reader record = reader_from(table->functions, u32_at(table->functions, 8 * low + 4));
    *function = (GoFunction){table->text + u32_at(table->functions, 8 * low),
                             table->text + u32_at(table->functions, 8 * high),
                             string_at(table->names, u32_at(record, FUNC_NAME)),
                             u32_at(record, tail_of(table)) >> 8 & FLAG_SPWRITE, record};
    return function->name && u32_at(record, FUNC_FRAME_SIZES);
}

/* A table is a list of changes: to the value, as a zigzag varint, then to the pc. -1 if none. */
static int32_t value_at(const GoTable *table, const GoFunction *function, uint32_t position,
                        uint64_t offset)
{
    Reader changes = position ? reader_from(table->values, position) : (Reader){0};
    uint32_t value = UINT32_MAX;
    for (uint64_t end = function->start; end <= offset;) {
        uint32_t change = (uint32_t)read_leb128(&changes, false);
        if (!change && changes.position > 1)
            return -1;
        value += -(change & 1) ^ (change >> 1);
        end += (uint32_t)read_leb128(&changes, false) * (uint64_t)table->quantum;
        if (changes.failed)
            return -1;
    }
    return (int32_t)value;
}

static int32_t field_at(const GoTable *table, const GoFunction *function, size_t field,
                        uint64_t offset)
{
    return value_at(table, function, u32_at(function->record, field), offset);
}

static int32_t pcdata_at(const GoTable *table, const GoFunction *function, size_t index,
                         uint64_t offset)
{
    return index < u32_at(function->record, FUNC_PCDATA_COUNT)
               ? field_at(table, function, tail_of(table) + 4 + 4 * index, offset)
               : -1;
}

static Reader funcdata_of(const GoTable *table, const GoFunction *function, size_t index)
{
    uint64_t before = (uint64_t)u32_at(function->record, FUNC_PCDATA_COUNT) + index;
    uint32_t position = index < u32_at(function->record, tail_of(table)) >> 24
                            ? u32_at(function->record, tail_of(table) + 4 + 4 * before)
                            : NO_OFFSET;
    return position == NO_OFFSET ? (Reader){0} : reader_from(table->function_data, position);
}

int32_t go_frame_size(const GoTable *table, const GoFunction *function, uint64_t offset)
{
    return field_at(table, function, FUNC_FRAME_SIZES, offset);
}

/* As printArgs in runtime/traceback.go decides whether to print a question mark. */
bool go_first_argument_is_live(const GoTable *table, const GoFunction *function, uint64_t offset)
{
    Reader bitmaps = funcdata_of(table, function, FUNCDATA_LIVE_ARGUMENTS);
    int32_t index = pcdata_at(table, function, PCDATA_LIVE_INDEX, offset);
    if (!bitmaps.size || index <= 0)
        return table->function_data.size != 0;
    /* The first byte says where the slots of register arguments start. */
    return !bitmaps.bytes[0] && (read_uint_at(&bitmaps, (uint32_t)index, 1) & 1);
}

static GoPlace line_at(const GoTable *table, const GoFunction *function, uint64_t offset)
{
    int32_t file = field_at(table, function, FUNC_FILES, offset);
    int32_t line = field_at(table, function, FUNC_LINES, offset);
    uint64_t entry = (uint64_t)u32_at(function->record, FUNC_UNIT) + (uint32_t)file;
    if (file < 0 || line < 0 || entry >= table->units.size / 4)
        return (GoPlace){0};
    return (GoPlace){.file = string_at(table->files, u32_at(table->units, 4 * entry)),
                     .line = (uint32_t)line};
}

size_t go_places_at(const GoTable *table, const GoFunction *function, uint64_t offset,
                    GoPlace *places, size_t most)
{
    /* Bytes of runtime.inlinedCall. The offset of the call follows the name. */
    size_t size = table->has_start_lines ? 16 : 20, name = table->has_start_lines ? 4 : 12;
    Reader tree = funcdata_of(table, function, FUNCDATA_INLINE_TREE);
    size_t count = 0;
    int32_t index;
    while ((index = pcdata_at(table, function, PCDATA_INLINE_INDEX, offset)) >= 0 &&
           (uint32_t)index < tree.size / size && count + 1 < most) {
        Reader call = reader_from(tree, (uint32_t)index * size);
        places[count] = line_at(table, function, offset);
        places[count].function = string_at(table->names, u32_at(call, name));
        places[count++].first_line = table->has_start_lines ? u32_at(call, name + 8) : 0;
        offset = function->start + u32_at(call, name + 4);
    }
    /* If the tree is not at hand, the line is that of some other function. */
    places[count] = index < 0 ? line_at(table, function, offset) : (GoPlace){0};
    places[count].function = function->name;
    places[count].first_line =
        table->has_start_lines ? u32_at(function->record, FUNC_START_LINE) : 0;
    return count + 1;
}
