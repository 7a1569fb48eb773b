#include "dwarf/line_table.h"

#include <dwarf.h>

#include "base/text.h"

enum { SPECIAL_OPCODE_MAX = 255 };

typedef struct {
    const LineSections *sections;
    unsigned version, offset_size;
    uint8_t instruction_size, line_range, opcode_base;
    int8_t line_base;
    const uint8_t *operand_counts;
} Header;

static Reader section(const ElfFile *file, const char *name, const char *old_name)
{
    Reader content = elf_file_content(file, name);
    return content.size ? content : elf_file_content(file, old_name);
}

LineSections line_sections_of(const ElfFile *file, uint64_t first_code)
{
    return (LineSections){section(file, ".debug_line", ".zdebug_line"),
                          section(file, ".debug_str", ".zdebug_str"),
                          section(file, ".debug_line_str", ".zdebug_line_str"), first_code};
}

static const char *string_at(Reader strings, uint64_t offset)
{
    if (offset < strings.size)
        sparse_need_string((const char *)strings.bytes + offset);
    return read_string_at(strings, offset);
}

static void read_form(const Header *header, Reader *reader, uint64_t form, const char **text,
                      uint64_t *number)
{
    switch (form) {
    case DW_FORM_string:
        *text = read_string(reader);
        break;
    case DW_FORM_strp:
    case DW_FORM_line_strp:
        *text = string_at(form == DW_FORM_strp ? header->sections->strings
                                               : header->sections->line_strings,
                          read_uint(reader, header->offset_size));
        break;
    case DW_FORM_udata:
        *number = read_leb128(reader, false);
        break;
    case DW_FORM_data1:
    case DW_FORM_data2:
        *number = read_uint(reader, form == DW_FORM_data1 ? 1 : 2);
        break;
    case DW_FORM_data4:
    case DW_FORM_data8:
        *number = read_uint(reader, form == DW_FORM_data4 ? 4 : 8);
        break;
    case DW_FORM_data16:
        read_bytes(reader, 16);
        break;
    case DW_FORM_block:
        read_bytes(reader, read_leb128(reader, false));
        break;
    default:
        reader->failed = true;
    }
}

/* From version 5 on, each list starts by describing its entries. */
static void read_described_list(LineTable *table, const Header *header, Reader *reader,
                                bool of_files)
{
    unsigned field_count = read_byte(reader);
    Reader description = *reader;
    for (unsigned i = 0; i < 2 * field_count; i++)
        read_leb128(reader, false);
    for (uint64_t left = read_leb128(reader, false); left && field_count && !reader->failed;
         left--) {
        Reader fields = description;
        LineFile entry = {0};
        for (unsigned i = 0; i < field_count; i++) {
            uint64_t meaning = read_leb128(&fields, false), number = 0;
            const char *text = NULL;
            read_form(header, reader, read_leb128(&fields, false), &text, &number);
            entry.name = meaning == DW_LNCT_path ? text : entry.name;
            entry.folder = meaning == DW_LNCT_directory_index ? number : entry.folder;
        }
        table->is_damaged |= of_files && !(entry.name && *entry.name);
        if (of_files ? !VEC_PUSH(&table->files, entry) : !VEC_PUSH(&table->folders, entry.name))
            reader->failed = true;
    }
}

/* Before version 5, the first entry of each list is implied. */
static void read_plain_lists(LineTable *table, Reader *reader)
{
    bool pushed =
        VEC_PUSH(&table->folders, table->unit_folder) && VEC_PUSH(&table->files, (LineFile){0});
    for (const char *name; pushed && (name = read_string(reader)) && *name;)
        pushed = VEC_PUSH(&table->folders, name);
    for (const char *name; pushed && (name = read_string(reader)) && *name;) {
        pushed = VEC_PUSH(&table->files, (LineFile){name, read_leb128(reader, false)});
        read_leb128(reader, false); /* time */
        read_leb128(reader, false); /* size */
    }
}

/* Leaves the reader over the line program. */
static bool read_header(LineTable *table, Header *header, Reader *reader)
{
    sparse_need_next(reader, 12);
    uint64_t length = read_uint(reader, 4);
    header->offset_size = length == UINT32_MAX ? 8 : 4;
    if (length == UINT32_MAX)
        length = read_uint(reader, 8);
    sparse_need_next(reader, length);
    const uint8_t *content = read_bytes(reader, length);
    *reader = reader_over(content, content ? length : 0);
    header->version = (unsigned)read_uint(reader, 2);
    if (header->version < 2 || header->version > 5)
        return false;
    read_bytes(reader, header->version >= 5 ? 2 : 0);
    uint64_t size = read_uint(reader, header->offset_size);
    Reader fields = *reader;
    read_bytes(reader, size);
    header->instruction_size = read_byte(&fields);
    read_bytes(&fields, header->version >= 4 ? 2 : 1);
    header->line_base = (int8_t)read_byte(&fields);
    header->line_range = read_byte(&fields);
    header->opcode_base = read_byte(&fields);
    header->operand_counts = read_bytes(&fields, header->opcode_base - 1U);
    if (fields.failed || reader->failed || !header->line_range)
        return false;
    if (header->version >= 5) {
        read_described_list(table, header, &fields, false);
        read_described_list(table, header, &fields, true);
    } else {
        read_plain_lists(table, &fields);
    }
    table->is_damaged |= fields.failed;
    return true;
}

/* The last row at an address wins. A row with the previous row's file and line is dropped. */
static inline bool add_row(LineTable *table, size_t first, LineRow row)
{
    if (table->rows.count > first && VEC_LAST(&table->rows)->address == row.address)
        table->rows.count--;
    const LineRow *last = table->rows.count > first ? VEC_LAST(&table->rows) : NULL;
    return (last && last->file == row.file && last->line == row.line) ||
           VEC_PUSH(&table->rows, row);
}

static void end_sequence(LineTable *table, const Header *header, size_t first, LineRow opening,
                         uint64_t end)
{
    uint64_t start = table->rows.count > first ? table->rows.items[first].address : end;
    if (start < header->sections->first_code || start >= end ||
        !VEC_PUSH(&table->sequences,
                  (LineSequence){start, end, first, table->rows.count - first, opening}))
        table->rows.count = first;
}

static void run_program(LineTable *table, const Header *header, Reader program)
{
    const LineRow initial = {.file = 1, .line = 1};
    LineRow row = initial, opening = initial;
    size_t first = 0;
    while (reader_left(&program) && !program.failed) {
        unsigned opcode = read_byte(&program), special = opcode - header->opcode_base;
        if (opcode >= header->opcode_base) {
            row.address += (uint64_t)(special / header->line_range) * header->instruction_size;
            row.line += (uint32_t)(header->line_base + (int)(special % header->line_range));
            opcode = DW_LNS_copy;
        }
        switch (opcode) {
        case 0: {
            uint64_t size = read_leb128(&program, false);
            const uint8_t *bytes = read_bytes(&program, size);
            Reader extended = reader_over(bytes, bytes ? size : 0);
            opcode = read_byte(&extended);
            table->is_damaged |= !size;
            if (opcode == DW_LNE_set_address) {
                row.address = read_uint(&extended, min_u64(size - 1, 8));
            } else if (opcode == DW_LNE_end_sequence) {
                end_sequence(table, header, first, opening, row.address);
                first = table->rows.count;
                row = initial;
            }
            break;
        }
        case DW_LNS_copy:
            opening = table->rows.count == first ? row : opening;
            program.failed |= !add_row(table, first, row);
            break;
        case DW_LNS_advance_pc:
            row.address += read_leb128(&program, false) * header->instruction_size;
            break;
        case DW_LNS_advance_line:
            row.line += (uint32_t)read_leb128(&program, true);
            break;
        case DW_LNS_set_file:
            row.file = (uint32_t)read_leb128(&program, false);
            break;
        case DW_LNS_const_add_pc:
            row.address +=
                (uint64_t)((SPECIAL_OPCODE_MAX - header->opcode_base) / header->line_range) *
                header->instruction_size;
            break;
        case DW_LNS_fixed_advance_pc:
            row.address += read_uint(&program, 2);
            break;
        default:
            for (unsigned i = 0; i < header->operand_counts[opcode - 1]; i++)
                read_leb128(&program, false);
        }
    }
    table->is_damaged |= program.failed || table->rows.count > first;
}

bool line_table_read(LineTable *table, const LineSections *sections, uint64_t offset,
                     const char *unit_folder)
{
    Header header = {sections};
    Reader reader = sections->lines;
    table->unit_folder = unit_folder;
    reader_seek(&reader, offset);
    if (read_header(table, &header, &reader))
        run_program(table, &header, reader);
    else
        table->is_damaged = true;
    if (!VEC_SORT(&table->sequences))
        table->sequences.count = 0;
    return !table->is_damaged;
}

void line_table_free(LineTable *table)
{
    VEC_FREE(&table->folders);
    VEC_FREE(&table->files);
    VEC_FREE(&table->rows);
    VEC_FREE(&table->sequences);
}

const LineSequence *line_table_sequence(const LineTable *table, uint64_t address,
                                        const LineSequence *previous)
{
    if (previous) {
        bool more = previous < VEC_LAST(&table->sequences) && previous[1].start == previous->start;
        return more && address < previous[1].end ? previous + 1 : NULL;
    }
    const LineSequence *sequence = VEC_FLOOR(&table->sequences, address);
    if (!sequence || address >= sequence->end)
        return NULL;
    while (sequence > table->sequences.items && sequence[-1].start == sequence->start &&
           address < sequence[-1].end)
        sequence--;
    return sequence;
}

const LineRow *line_sequence_row(const LineTable *table, const LineSequence *sequence,
                                 uint64_t address)
{
    return sequence ? floor_by_key(table->rows.items + sequence->first_row, sequence->row_count,
                                   sizeof(LineRow), address)
                    : NULL;
}

const LineRow *line_table_row(const LineTable *table, uint64_t address)
{
    return line_sequence_row(table, line_table_sequence(table, address, NULL), address);
}

static void append_part(Text *path, const char *part)
{
    if (!part)
        return;
    if (*part == '/')
        text_truncate(path, 0);
    while (starts_with(part, "./"))
        part += 2;
    if (!*part || same_text(part, "."))
        return;
    if (path->size && !ends_with(path->bytes, "/"))
        text_add(path, "/");
    text_add(path, part);
}

const char *line_table_path(LineTable *table, uint64_t file, Arena *arena)
{
    LineFile *entry = file < table->files.count ? &table->files.items[file] : NULL;
    if (!entry || entry->path || !entry->name)
        return entry ? entry->path : NULL;
    AUTO_FREE Text path = {0};
    /* A relative comp_dir comes from -fdebug-prefix-map, and the other directories then already
     * start with it. */
    if (table->unit_folder && table->unit_folder[0] == '/')
        append_part(&path, table->unit_folder);
    if (entry->folder < table->folders.count)
        append_part(&path, table->folders.items[entry->folder]);
    append_part(&path, entry->name);
    return entry->path = arena_strdup(arena, path.bytes);
}
