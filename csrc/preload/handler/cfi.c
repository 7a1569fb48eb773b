#include "preload/handler/cfi.h"

#include "preload/handler/memory.h"

/* DWARF's constants: the libraries must build with libc's headers alone. */
enum {
    PE_ABSPTR = 0x00,
    PE_ULEB128 = 0x01,
    PE_UDATA2 = 0x02,
    PE_UDATA4 = 0x03,
    PE_UDATA8 = 0x04,
    PE_SLEB128 = 0x09,
    PE_SDATA2 = 0x0a,
    PE_SDATA4 = 0x0b,
    PE_SDATA8 = 0x0c,
    PE_PCREL = 0x10,
    PE_DATAREL = 0x30,
};

enum {
    CFA_NOP = 0x00,
    CFA_SET_LOC = 0x01,
    CFA_ADVANCE_LOC1 = 0x02,
    CFA_ADVANCE_LOC2 = 0x03,
    CFA_ADVANCE_LOC4 = 0x04,
    CFA_OFFSET_EXTENDED = 0x05,
    CFA_RESTORE_EXTENDED = 0x06,
    CFA_UNDEFINED = 0x07,
    CFA_SAME_VALUE = 0x08,
    CFA_REGISTER = 0x09,
    CFA_REMEMBER_STATE = 0x0a,
    CFA_RESTORE_STATE = 0x0b,
    CFA_DEF_CFA = 0x0c,
    CFA_DEF_CFA_REGISTER = 0x0d,
    CFA_DEF_CFA_OFFSET = 0x0e,
    CFA_DEF_CFA_EXPRESSION = 0x0f,
    CFA_EXPRESSION = 0x10,
    CFA_OFFSET_EXTENDED_SF = 0x11,
    CFA_DEF_CFA_SF = 0x12,
    CFA_DEF_CFA_OFFSET_SF = 0x13,
    CFA_VAL_OFFSET = 0x14,
    CFA_VAL_OFFSET_SF = 0x15,
    CFA_VAL_EXPRESSION = 0x16,
    CFA_NEGATE_RA_STATE = 0x2d,
    CFA_GNU_ARGS_SIZE = 0x2e,
    /* These three hold an operand in their low six bits. */
    CFA_ADVANCE_LOC = 0x40,
    CFA_OFFSET = 0x80,
    CFA_RESTORE = 0xc0,
};

enum {
    OP_DEREF = 0x06,
    OP_CONST1U = 0x08,
    OP_CONST8S = 0x0f,
    OP_CONSTU = 0x10,
    OP_CONSTS = 0x11,
    OP_DROP = 0x13,
    OP_AND = 0x1a,
    OP_MINUS = 0x1c,
    OP_MUL = 0x1e,
    OP_PLUS = 0x22,
    OP_PLUS_UCONST = 0x23,
    OP_SHL = 0x24,
    OP_GE = 0x2a,
    OP_LIT0 = 0x30,
    OP_BREG0 = 0x70,
};

static uintptr_t read_unsigned(Reader *reader)
{
    return read_leb128(reader, false);
}

static intptr_t read_signed(Reader *reader)
{
    return (intptr_t)read_leb128(reader, true);
}

static uintptr_t address_of(const Reader *reader)
{
    return (uintptr_t)reader->bytes + reader->position;
}

static uintptr_t read_pointer(Reader *reader, uint8_t encoding)
{
    uintptr_t base = (encoding & 0x70) == PE_PCREL ? address_of(reader) : 0;
    switch (encoding & 0x0f) {
    case PE_ABSPTR:
        return base + read_uint(reader, sizeof base);
    case PE_ULEB128:
        return base + read_unsigned(reader);
    case PE_SLEB128:
        return base + read_signed(reader);
    case PE_UDATA2:
    case PE_UDATA4:
    case PE_UDATA8:
        return base + read_uint(reader, 1 << ((encoding & 7) - 1));
    case PE_SDATA2:
    case PE_SDATA4:
    case PE_SDATA8:
        return base + read_int(reader, 1 << ((encoding & 7) - 1));
    default:
        reader->failed = true;
        return 0;
    }
}

/* The CIE or FDE at `address`, after its length. */
static Reader entry_at(uintptr_t address)
{
    uint32_t length = 0;
    memory_read(address, &length, sizeof length);
    address += sizeof length;
    return reader_over((const void *)address, memory_extent(address, length));
}

/* An FDE and what its CIE adds. */
typedef struct {
    uintptr_t start, size;
    intptr_t code_factor, data_factor;
    uintptr_t return_register;
    uint8_t encoding;
    bool augmented, signal_frame;
    Reader common_program, program;
} Description;

static bool parse_cie(Reader cie, Description *description)
{
    uint64_t id = read_uint(&cie, 4), version = read_uint(&cie, 1);
    const char *augmentation = read_string(&cie);
    if (id || !augmentation || (*augmentation && *augmentation != 'z'))
        return false;
    if (version >= 4)
        read_bytes(&cie, 2); /* the sizes of an address and a segment */
    description->code_factor = (intptr_t)read_unsigned(&cie);
    description->data_factor = read_signed(&cie);
    description->return_register = version == 1 ? read_uint(&cie, 1) : read_unsigned(&cie);
    description->augmented = *augmentation == 'z';
    size_t size = description->augmented ? read_unsigned(&cie) : 0;
    Reader data = read_slice(&cie, size);
    for (const char *letter = augmentation; *letter; letter++) {
        if (*letter == 'R')
            description->encoding = read_uint(&data, 1);
        else if (*letter == 'P')
            read_pointer(&data, read_uint(&data, 1));
        else if (*letter == 'L')
            read_uint(&data, 1);
        else if (*letter == 'S')
            description->signal_frame = true;
    }
    description->common_program = cie;
    return !cie.failed && !data.failed && description->return_register < ARCH_REGISTERS;
}

static bool fde_covers(Reader fde, uintptr_t address, Description *description)
{
    *description = (Description){0};
    uintptr_t cie_distance = read_uint(&fde, 4);
    if (!cie_distance || !parse_cie(entry_at((uintptr_t)fde.bytes - cie_distance), description))
        return false;
    description->start = read_pointer(&fde, description->encoding);
    description->size = read_pointer(&fde, description->encoding & 0x0f);
    if (description->augmented)
        read_bytes(&fde, read_unsigned(&fde));
    description->program = fde;
    return !fde.failed && address - description->start < description->size;
}

static bool scan_entries(uintptr_t start, uintptr_t end, uintptr_t address, Description *found)
{
    for (Reader entry; start < end && (entry = entry_at(start)).size; start += 4 + entry.size)
        if (fde_covers(entry, address, found))
            return true;
    return false;
}

static bool find_description(Module *module, uintptr_t address, Description *found)
{
    const ElfW(Phdr) *segment = module_segment(module, PT_GNU_EH_FRAME);
    if (module->is_overwritten)
        return false;
    if (!segment) { /* as in most static programs */
        module_open(module);
        return scan_entries(module->eh_frame, module->eh_frame + module->eh_frame_size, address,
                            found);
    }
    uintptr_t index = module->bias + segment->p_vaddr;
    Reader header = reader_over((const void *)index, memory_extent(index, 32));
    uint8_t entries_encoding = read_uint_at(&header, 1, 1), count_encoding = read_uint(&header, 1);
    uint8_t table_encoding = read_uint(&header, 1);
    uintptr_t entries = read_pointer(&header, entries_encoding);
    if (table_encoding != (PE_DATAREL | PE_SDATA4))
        return scan_entries(entries, module->end, address, found);

    struct {
        int32_t function, fde;
    } row;
    uintptr_t fde = 0;
    for (size_t low = 0, high = read_pointer(&header, count_encoding); low < high;) {
        size_t middle = low + (high - low) / 2;
        if (!memory_read(address_of(&header) + middle * sizeof row, &row, sizeof row))
            return false;
        if (index + row.function <= address) {
            fde = index + row.fde;
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return fde_covers(entry_at(fde), address, found);
}

static Rule register_rule(uintptr_t number, intptr_t offset)
{
    RuleKind kind = number < ARCH_REGISTERS ? RULE_IS_REGISTER : RULE_UNDEFINED;
    return (Rule){.kind = kind, .number = number, .value = offset};
}

static Rule read_expression(Reader *program, RuleKind kind)
{
    uintptr_t length = read_unsigned(program);
    return (Rule){.kind = kind, .length = length, .value = (intptr_t)read_bytes(program, length)};
}

/* An instruction that gives one register a rule. */
static bool set_register(Reader *program, uint8_t operation, uintptr_t number, intptr_t factor,
                         const Rules *initial, Rules *rules)
{
    Rule rule = {.kind = RULE_SAME};
    switch (operation) {
    case CFA_OFFSET:
    case CFA_OFFSET_EXTENDED:
    case CFA_OFFSET_EXTENDED_SF:
    case CFA_VAL_OFFSET:
    case CFA_VAL_OFFSET_SF: {
        bool is_signed = operation == CFA_OFFSET_EXTENDED_SF || operation == CFA_VAL_OFFSET_SF;
        bool is_value = operation == CFA_VAL_OFFSET || operation == CFA_VAL_OFFSET_SF;
        rule.kind = is_value ? RULE_IS_OFFSET : RULE_AT_OFFSET;
        rule.value = (intptr_t)(read_leb128(program, is_signed) * factor);
        break;
    }
    case CFA_RESTORE:
    case CFA_RESTORE_EXTENDED:
        if (number < ARCH_REGISTERS)
            rule = initial->registers[number];
        break;
    case CFA_UNDEFINED:
        rule.kind = RULE_UNDEFINED;
        break;
    case CFA_SAME_VALUE:
        break;
    case CFA_REGISTER:
        rule = register_rule(read_unsigned(program), 0);
        break;
    case CFA_EXPRESSION:
        rule = read_expression(program, RULE_AT_EXPRESSION);
        break;
    case CFA_VAL_EXPRESSION:
        rule = read_expression(program, RULE_IS_EXPRESSION);
        break;
    default:
        return false;
    }
    if (number < ARCH_REGISTERS)
        rules->registers[number] = rule;
    return true;
}

static bool run_program(Reader program, const Description *description, uintptr_t address,
                        CfiScratch *scratch, Rules *rules)
{
    intptr_t factor = description->data_factor;
    size_t depth = 0;
    for (uintptr_t location = description->start;
         reader_left(&program) && !program.failed && location <= address;) {
        uint8_t byte = read_uint(&program, 1), operation = byte & 0xc0 ? byte & 0xc0 : byte;
        uintptr_t number;
        switch (operation) {
        case CFA_NOP:
        case CFA_NEGATE_RA_STATE: /* every return address is stripped */
            break;
        case CFA_GNU_ARGS_SIZE:
            read_unsigned(&program);
            break;
        case CFA_SET_LOC:
            location = read_pointer(&program, description->encoding);
            break;
        case CFA_ADVANCE_LOC:
            location += (byte & 0x3f) * description->code_factor;
            break;
        case CFA_ADVANCE_LOC1:
        case CFA_ADVANCE_LOC2:
        case CFA_ADVANCE_LOC4:
            location +=
                read_uint(&program, 1 << (byte - CFA_ADVANCE_LOC1)) * description->code_factor;
            break;
        case CFA_REMEMBER_STATE:
            if (depth == MAX_REMEMBERED_RULES)
                return false;
            scratch->remembered[depth++] = *rules;
            break;
        case CFA_RESTORE_STATE:
            if (!depth)
                return false;
            *rules = scratch->remembered[--depth];
            break;
        case CFA_DEF_CFA:
            number = read_unsigned(&program);
            rules->cfa = register_rule(number, (intptr_t)read_unsigned(&program));
            break;
        case CFA_DEF_CFA_SF:
            number = read_unsigned(&program);
            rules->cfa = register_rule(number, read_signed(&program) * factor);
            break;
        case CFA_DEF_CFA_REGISTER:
            rules->cfa = register_rule(read_unsigned(&program), rules->cfa.value);
            break;
        case CFA_DEF_CFA_OFFSET:
            rules->cfa = register_rule(rules->cfa.number, (intptr_t)read_unsigned(&program));
            break;
        case CFA_DEF_CFA_OFFSET_SF:
            rules->cfa = register_rule(rules->cfa.number, read_signed(&program) * factor);
            break;
        case CFA_DEF_CFA_EXPRESSION:
            rules->cfa = read_expression(&program, RULE_IS_EXPRESSION);
            break;
        default:
            number = byte & 0xc0 ? byte & 0x3f : read_unsigned(&program);
            if (!set_register(&program, operation, number, factor, &scratch->initial, rules))
                return false;
        }
    }
    return !program.failed;
}

bool cfi_find_rules(Module *module, uintptr_t address, CfiScratch *scratch, Rules *rules)
{
    Description description;
    if (!find_description(module, address, &description))
        return false;
    *rules = (Rules){.return_register = description.return_register,
                     .signal_frame = description.signal_frame};
    rules->registers[ARCH_SP].kind = RULE_IS_OFFSET;
    scratch->initial = *rules;
    if (!run_program(description.common_program, &description, address, scratch, rules))
        return false;
    scratch->initial = *rules;
    return run_program(description.program, &description, address, scratch, rules);
}

static bool calculate(uint8_t operation, uintptr_t *left, uintptr_t right)
{
    switch (operation) {
    case OP_AND:
        *left &= right;
        return true;
    case OP_MINUS:
        *left -= right;
        return true;
    case OP_MUL:
        *left *= right;
        return true;
    case OP_PLUS:
        *left += right;
        return true;
    case OP_SHL:
        *left <<= right % (8 * sizeof right);
        return true;
    case OP_GE:
        *left = (intptr_t)*left >= (intptr_t)right;
        return true;
    default:
        return false;
    }
}

/* The operations that compilers, linkers and libc use in unwind rules. */
static bool evaluate(const Rule *rule, const Registers *registers, uint32_t known, uintptr_t cfa,
                     uintptr_t *value)
{
    enum { DEEPEST = 16 };
    uintptr_t stack[DEEPEST] = {cfa}, *top = stack;
    Reader code = reader_over((const void *)rule->value, rule->length);
    while (reader_left(&code) && !code.failed && top < stack + DEEPEST - 1) {
        uint8_t operation = read_uint(&code, 1);
        if (operation >= OP_BREG0 && operation < OP_BREG0 + ARCH_REGISTERS) {
            if (!(known >> (operation - OP_BREG0) & 1))
                return false;
            *++top = registers->values[operation - OP_BREG0] + read_signed(&code);
        } else if (operation >= OP_LIT0 && operation < OP_LIT0 + 32) {
            *++top = operation - OP_LIT0;
        } else if (operation >= OP_CONST1U && operation <= OP_CONST8S) {
            size_t size = 1 << (operation - OP_CONST1U) / 2;
            *++top = operation & 1 ? (uint64_t)read_int(&code, size) : read_uint(&code, size);
        } else if (operation == OP_CONSTU || operation == OP_CONSTS) {
            *++top = read_leb128(&code, operation == OP_CONSTS);
        } else if (operation == OP_PLUS_UCONST) {
            *top += read_unsigned(&code);
        } else if (operation == OP_DEREF) {
            if (!memory_read(*top, top, sizeof *top))
                return false;
        } else if (top > stack && (operation == OP_DROP || calculate(operation, top - 1, *top))) {
            top--;
        } else {
            return false;
        }
    }
    *value = *top;
    return !reader_left(&code) && !code.failed;
}

bool cfi_apply(const Rule *rule, const Registers *registers, uint32_t known, uintptr_t cfa,
               uintptr_t *value)
{
    switch (rule->kind) {
    case RULE_AT_OFFSET:
        return memory_read(cfa + rule->value, value, sizeof *value);
    case RULE_IS_OFFSET:
        *value = cfa + rule->value;
        return true;
    case RULE_IS_REGISTER:
        *value = registers->values[rule->number] + rule->value;
        return known >> rule->number & 1;
    case RULE_AT_EXPRESSION:
        return evaluate(rule, registers, known, cfa, value) &&
               memory_read(*value, value, sizeof *value);
    case RULE_IS_EXPRESSION:
        return evaluate(rule, registers, known, cfa, value);
    default:
        return false;
    }
}
