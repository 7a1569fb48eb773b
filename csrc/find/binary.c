#include "find/binary.h"

#include "dwarf/sections.h"

void binary_destroy(Binary *binary)
{
    address_cache_close(&binary->cache);
    dwarf_index_close(binary->dwarf);
    row_reader_free(&binary->published);
    dwarf_end(binary->debug_frame);
    dwarf_cfi_end(binary->eh_frame);
    if (binary->debug != binary->code)
        elf_file_close(binary->debug);
    elf_file_close(binary->code);
    elf_file_close(binary->mini);
    elf_file_close(binary->shared);
    symtab_free(&binary->symtab);
    map_free(&binary->variables);
    map_free(&binary->go_symbols);
    VEC_FREE(&binary->tried);
    VEC_FREE(&binary->lacking);
    VEC_FREE(&binary->split_files);
    map_free(&binary->answers);
    usage_destroy(binary->usage);
    arena_free(&binary->arena);
    free(binary);
}

void binary_files_changed(Binary *binary)
{
    symtab_free(&binary->symtab);
    map_free(&binary->variables);
    binary->symtab_loaded = binary->frames_opened = false;
    dwarf_end(TAKE(binary->debug_frame));
}

bool binary_has_all_files(const Binary *binary)
{
    return binary->code && binary_has_dwarf(binary);
}

bool binary_has_dwarf(const Binary *binary)
{
    return binary->debug && binary->debug->has_dwarf;
}

static Failure failure_of_pieces(const Binary *binary)
{
    const ElfFile *files[] = {binary->debug, binary->shared};
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        const Pieces *pieces = files[i] ? files[i]->pieces : NULL;
        if (pieces && pieces->failure.place)
            return (Failure){pieces->failure.place, pieces->failure.cause,
                             pieces->failure.may_pass};
    }
    return (Failure){0};
}

bool binary_lacks_piece(const Binary *binary)
{
    return failure_of_pieces(binary).place != NULL;
}

static Failure damage_of(const Binary *binary)
{
    const ElfFile *files[] = {binary->debug, binary->shared, binary->code};
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        if (files[i] && files[i]->damage && files[i]->path)
            return (Failure){files[i]->path, files[i]->damage};
    }
    return (Failure){0};
}

bool binary_is_damaged(const Binary *binary)
{
    return damage_of(binary).place != NULL;
}

Failure binary_failure(const Binary *binary, bool needs_code)
{
    if (binary_lacks_piece(binary))
        return failure_of_pieces(binary);
    if (binary_is_damaged(binary))
        return damage_of(binary);
    bool lacks =
        !binary_has_dwarf(binary) || (needs_code && !binary->code) || binary->lacking.count;
    return lacks ? binary->failure : (Failure){0};
}

void binary_guard(const Binary *binary, void (*work)(void *context), void *context)
{
    const ElfFile *file = binary_names_file(binary);
    attempt_guard(work, context, file ? file->path : NULL);
}

const ElfFile *binary_names_file(const Binary *binary)
{
    return binary->debug ? binary->debug : binary->code;
}

const char *binary_symbols(Binary *binary)
{
    if (!binary_has_dwarf(binary) && binary_go_table(binary))
        return "gopclntab";
    if (binary->debug)
        return binary->debug->has_dwarf ? "dwarf" : "symtab";
    if (!binary->code)
        return "none";
    /* A stripped library still names what it exports; a stripped program mostly does not. */
    bool has_names = elf_file_section(binary->code, ".gnu_debugdata") ||
                     elf_file_exports_functions(binary->code);
    return has_names ? "symtab" : "none";
}

static void open_go_table(void *context)
{
    Binary *binary = context;
    GoTable table;
    if (go_table_open(&table, binary->code))
        binary->go = arena_copy(&binary->arena, &table, sizeof table);
}

const GoTable *binary_go_table(Binary *binary)
{
    if (binary->code && binary->code->has_go && !binary->go_opened) {
        binary->go_opened = true;
        attempt_guard(open_go_table, binary, binary->code->path);
    }
    return binary->go;
}

static const Symbol *go_symbol_at(Binary *binary, uint64_t offset)
{
    GoFunction function;
    if (!binary_go_table(binary) || !go_function_at(binary->go, offset, &function))
        return NULL;
    const Symbol *known = map_get(&binary->go_symbols, function.start);
    Symbol symbol = {function.start, function.end, function.name, STB_GLOBAL, true};
    return known
               ?: map_add_copy(&binary->go_symbols, function.start, &symbol, sizeof symbol,
                               &binary->arena);
}

const Symbol *binary_function_at(Binary *binary, uint64_t offset)
{
    usage_add_offset(binary->usage, offset);
    const Symbol *go = go_symbol_at(binary, offset);
    if (go)
        return go;
    if (!binary->symtab_loaded) {
        binary->symtab_loaded = true;
        if (binary->code && !binary->debug && !binary->mini)
            binary->mini = elf_file_mini_debug_info(binary->code);
        ElfFile *files[] = {binary->debug == binary->code ? NULL : binary->debug, binary->code,
                            binary->mini};
        symtab_load(&binary->symtab, files, COUNT_OF(files));
    }
    return symtab_function_at(&binary->symtab, offset);
}

/* A disk loses whole sectors. Padding and data may be zeros too, but a function never is. */
static bool is_in_lost_sector(Binary *binary, uint64_t offset)
{
    enum { SECTOR = 512, SURELY_CODE = 32 };
    uint8_t bytes[SECTOR];
    uint64_t start = offset - offset % SECTOR;
    if (elf_file_read(binary->code, start, bytes, SECTOR) != SECTOR || !all_zero(bytes, SECTOR))
        return false;
    const Symbol *function = binary_function_at(binary, offset);
    return function && function->sized &&
           min_u64(function->end, start + SECTOR) - max_u64(function->start, start) >= SURELY_CODE;
}

size_t binary_read_code(Binary *binary, uint64_t offset, void *buffer, size_t size)
{
    size_t done = elf_file_read(binary->code, offset, buffer, size);
    if (done && !*(const char *)buffer && binary->code->path && is_in_lost_sector(binary, offset))
        elf_file_note_damage(binary->code, "part of its code is overwritten with zeros");
    return done;
}

bool binary_symbol(const Binary *binary, const char *name, uint64_t *offset)
{
    usage_add_name(binary->usage, name);
    return elf_file_symbol(binary->code, name, offset) ||
           (binary->debug != binary->code && elf_file_symbol(binary->debug, name, offset));
}

static Dwarf_Frame *frame_in(Dwarf_CFI *table, const ElfFile *file, uint64_t offset)
{
    Dwarf_Frame *frame;
    return table && file && dwarf_cfi_addrframe(table, file->link_base + offset, &frame) == 0
               ? frame
               : NULL;
}

static Dwarf_Frame *find_frame(Binary *binary, uint64_t offset)
{
    if (binary->code && !binary->eh_frame_opened) {
        binary->eh_frame_opened = true;
        binary->eh_frame = eh_frame_open(binary->code);
    }
    Dwarf_Frame *frame = binary->code ? frame_in(binary->eh_frame, binary->code, offset) : NULL;
    ElfFile *file = (ElfFile *)binary_names_file(binary);
    if (frame || !file)
        return frame;
    if (!binary->frames_opened) {
        binary->frames_opened = true;
        binary->debug_frame = dwarf_open(file, DWARF_FOR_UNWINDING);
    }
    return binary->debug_frame ? frame_in(dwarf_getcfi(binary->debug_frame), file, offset) : NULL;
}

typedef struct {
    Binary *binary;
    uint64_t offset;
    Dwarf_Frame *frame;
} FrameSearch;

static void search_for_frame(void *context)
{
    FrameSearch *search = context;
    search->frame = find_frame(search->binary, search->offset);
}

Dwarf_Frame *binary_frame_at(Binary *binary, uint64_t offset)
{
    usage_add_offset(binary->usage, offset);
    FrameSearch search = {binary, offset};
    binary_guard(binary, search_for_frame, &search);
    return search.frame;
}
