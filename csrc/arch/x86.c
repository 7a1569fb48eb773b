#include "arch/x86.h"

#include <signal.h>

#include "base/vec.h"

/* Instructions number the registers differently from DWARF on x86-64. */
enum { X86_AX = 0, X86_BX = 3, X86_SP = 4, X86_BP = 5, X86_SI = 6, X86_DI = 7, NO_REGISTER = -1 };
enum { REX_B = 1, REX_X = 2, REX_R = 4, REX_W = 8 };
/* Arithmetic, as opcodes number it; the last two are added here. */
enum { ADD = 0, OR = 1, AND = 4, SUB = 5, XOR = 6, CMP = 7, TEST = 8, MOVE = 9 };

static unsigned dwarf_number(const X86Fields *fields, int number)
{
    static const uint8_t on_x86_64[] = {0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15};
    return fields->is_64_bit ? on_x86_64[number] : (unsigned)number;
}

/* For push, pop and mov of an immediate. */
static int register_in_opcode(const X86Fields *fields)
{
    return (int)(fields->opcode & 7) + (fields->rex & REX_B ? 8 : 0);
}

/* What follows each opcode, sixteen to a row.
 *   . nothing          m ModRM              B ModRM, imm8      Z ModRM, imm16/32
 *   b imm8             w imm16              z imm16/32         v imm16/32/64
 *   a an address       e imm16, imm8        p a prefix         ! invalid
 *   t ModRM, and an immediate if it is `test`                  * see read_opcode */
static const char ONE_BYTE[] = "mmmmbz!!mmmmbz!*"
                               "mmmmbz!!mmmmbz!!"
                               "mmmmbzp!mmmmbzp!"
                               "mmmmbzp!mmmmbzp!"
                               "................"
                               "................"
                               "!!*mppppzZbB...."
                               "bbbbbbbbbbbbbbbb"
                               "BZ!Bmmmmmmmmmmmm"
                               "..........!....."
                               "aaaa....bz......"
                               "bbbbbbbbvvvvvvvv"
                               "BBw.**BZe.w..b!."
                               "mmmm!!!.mmmmmmmm"
                               "bbbbbbbbzz!b...."
                               "p.pp..tt......mm";
static const char TWO_BYTE[] = "mmmm!.....!.!m.B"
                               "mmmmmmmmmmmmmmmm"
                               "mmmm!!!!mmmmmmmm"
                               "......!.*!*!!!!!"
                               "mmmmmmmmmmmmmmmm"
                               "mmmmmmmmmmmmmmmm"
                               "mmmmmmmmmmmmmmmm"
                               "BBBBmmm.mm!!mmmm"
                               "zzzzzzzzzzzzzzzz"
                               "mmmmmmmmmmmmmmmm"
                               "...mBm!!...mBmmm"
                               "mmmmmmmmmmBmmmmm"
                               "mmBmBBBm........"
                               "mmmmmmmmmmmmmmmm"
                               "mmmmmmmmmmmmmmmm"
                               "mmmmmmmmmmmmmmmm";

static char shape_in_map(unsigned map, unsigned byte)
{
    if (map == 1)
        return TWO_BYTE[byte];
    return map == 3 ? 'B' : 'm';
}

/* VEX and EVEX hold what other prefixes would. `first` is their second byte. Returns the map. */
static unsigned read_vector_prefix(Reader *code, unsigned first, X86Fields *fields)
{
    bool is_short = fields->opcode == 0xc5;
    unsigned last = is_short ? first : (unsigned)read_uint(code, 1);
    fields->is_evex = fields->opcode == 0x62;
    unsigned length = fields->is_evex ? read_uint(code, 1) >> 5 & 3 : last >> 2 & 1;
    fields->vector_size = (uint8_t)(16 << length);
    fields->rex = fields->is_64_bit ? ~first >> 5 & (is_short ? REX_R : 7) : 0;
    fields->short_operand = (last & 3) == 1;
    fields->repeat = (const uint8_t[]){0, 0, 0xf3, 0xf2}[last & 3];
    return is_short ? 1 : first & (fields->is_evex ? 7 : 0x1f);
}

static char read_opcode(Reader *code, X86Fields *fields)
{
    unsigned byte;
    while (byte = (unsigned)read_uint(code, 1), !code->failed) {
        bool is_rex = fields->is_64_bit && byte >> 4 == 4;
        if (!is_rex && ONE_BYTE[byte] != 'p')
            break;
        fields->rex = is_rex ? byte : 0;
        fields->short_operand |= byte == 0x66;
        fields->short_address |= byte == 0x67;
        fields->repeat = (byte & ~1U) == 0xf2 ? (uint8_t)byte : fields->repeat;
        fields->has_segment |= byte == 0x64 || byte == 0x65;
    }
    fields->opcode = byte;
    if (ONE_BYTE[byte] != '*')
        return ONE_BYTE[byte];
    unsigned next = (unsigned)read_uint(code, 1), map = 1, kind = VECTOR;
    if (byte == 0x0f) {
        kind = 0;
        if (TWO_BYTE[next] == '*')
            map = next == 0x38 ? 2 : 3;
    } else {
        map = read_vector_prefix(code, next, fields);
    }
    byte = !kind && map == 1 ? next : (unsigned)read_uint(code, 1);
    fields->opcode = kind + map * MAP_0F + byte;
    char shape = shape_in_map(map, byte);
    if (kind && shape == '!')
        return 'm';
    return shape;
}

static void read_modrm(Reader *code, X86Fields *fields)
{
    int modrm = (int)read_uint(code, 1), mode = modrm >> 6, low = modrm & 7;
    int extension = fields->rex & REX_B ? 8 : 0;
    fields->reg = (modrm >> 3 & 7) + (fields->rex & REX_R ? 8 : 0);
    if (mode == 3) {
        fields->rm = low + extension;
        return;
    }
    int sib = low == X86_SP ? (int)read_uint(code, 1) : -1;
    int base = sib < 0 ? low : sib & 7;
    int index = sib < 0 ? X86_SP : (sib >> 3 & 7) + (fields->rex & REX_X ? 8 : 0);
    bool no_base = mode == 0 && base == X86_BP;
    if (mode || no_base)
        fields->displacement = read_int(code, mode == 1 ? 1 : 4);
    fields->short_displacement = mode == 1;
    fields->absolute = no_base && sib < 0;
    fields->base = no_base ? NO_REGISTER : base + extension;
    fields->index = index == X86_SP ? NO_REGISTER : index;
    fields->scale = sib >> 6 & 3;
}

static size_t immediate_size(char shape, const X86Fields *fields)
{
    bool relative = (fields->opcode & ~1U) == 0xe8 || fields->opcode >> 4 == 0x18;
    size_t sized = fields->short_operand && !(fields->rex & REX_W) && !relative ? 2 : 4;
    switch (shape) {
    case 'b':
    case 'B':
        return 1;
    case 'w':
        return 2;
    case 'e':
        return 3;
    case 'z':
    case 'Z':
        return sized;
    case 'v':
        return fields->rex & REX_W ? 8 : sized;
    case 'a':
        return (fields->is_64_bit ? 8U : 4U) >> fields->short_address;
    case 't':
        return (fields->reg & 7) > 1 ? 0 : fields->opcode == 0xf6 ? 1 : sized;
    default:
        return 0;
    }
}

static void find_transfer(const X86Fields *fields, uint64_t end, Instruction *found)
{
    unsigned opcode = fields->opcode;
    uint64_t mask = fields->is_64_bit ? UINT64_MAX : UINT32_MAX;
    int extension = fields->reg & 7;
    if (opcode == 0xff && (extension == 2 || extension == 4)) {
        found->transfer = extension == 2 ? CALLS : JUMPS;
        if (fields->absolute)
            found->slot = ((fields->is_64_bit ? end : 0) + (uint64_t)fields->displacement) & mask;
        found->is_through_got = !fields->is_64_bit && found->transfer == JUMPS &&
                                fields->base == X86_BX && found->length == 6;
        found->got_offset = (int32_t)fields->displacement;
        return;
    }
    if (opcode == 0xe8)
        found->transfer = CALLS;
    else if (opcode == 0xe9 || opcode == 0xeb)
        found->transfer = JUMPS;
    else if (opcode >> 4 == 7 || opcode >> 4 == 0x18 || (opcode & ~3U) == 0xe0)
        found->transfer = BRANCHES;
    if (found->transfer != GOES_ON)
        found->target = (end + (uint64_t)fields->immediate) & mask;
    else if (opcode == 0xc2 || opcode == 0xc3)
        found->transfer = RETURNS;
    else if (opcode == 0xcc || opcode == 0xf4 || opcode == MAP_0F + 0x0b || opcode == MAP_0F + 0xb9)
        found->transfer = TRAPS; /* int3, hlt, ud2, ud1 */
}

static void set_effect(Instruction *found, StackEffect effect, int64_t amount)
{
    found->effect = effect;
    found->amount = amount;
}

/* `to` = `from` + `amount`, for mov and lea. */
static void find_move(int to, int from, int64_t amount, Instruction *found)
{
    if (to == X86_SP)
        set_effect(found,
                   from == X86_SP   ? SP_MOVES
                   : from == X86_BP ? SP_FROM_FP
                                    : SP_LOST,
                   amount);
    else if (to == X86_BP && from == X86_SP)
        set_effect(found, FP_FROM_SP, amount);
}

static void find_stack_effect(const X86Fields *fields, Instruction *found)
{
    enum { PUSH = 6 };
    unsigned opcode = fields->opcode;
    int64_t word = fields->is_64_bit ? 8 : 4;
    int extension = fields->reg & 7;
    if (opcode >> 4 == 5) {
        bool pops = opcode & 8;
        found->amount = pops ? word : -word;
        if (register_in_opcode(fields) == X86_BP)
            found->fp = pops ? RESTORED : SAVED;
    } else if (opcode == 0x68 || opcode == 0x6a || opcode == 0x9c ||
               (opcode == 0xff && extension == PUSH)) {
        found->amount = -word;
    } else if (opcode == 0x8f || opcode == 0x9d) {
        found->amount = word;
    } else if (opcode == 0xc9) { /* leave */
        set_effect(found, SP_FROM_FP, word);
        found->fp = RESTORED;
    } else if ((opcode == 0x81 || opcode == 0x83) && fields->rm == X86_SP && extension != CMP) {
        set_effect(found, extension == ADD || extension == SUB ? SP_MOVES : SP_LOST,
                   extension == ADD ? fields->immediate : -fields->immediate);
    } else if (opcode == 0x89) {
        find_move(fields->rm, fields->reg, 0, found);
    } else if (opcode == 0x8b) {
        find_move(fields->reg, fields->rm, 0, found);
    } else if (opcode == 0x8d) {
        find_move(fields->reg, fields->index == NO_REGISTER ? fields->base : NO_REGISTER,
                  fields->displacement, found);
    } else if (opcode == 0xc8 || (opcode < 0x38 && (opcode & 5) == 1 &&
                                  (opcode & 2 ? fields->reg : fields->rm) == X86_SP)) {
        found->effect = SP_LOST; /* enter, or arithmetic with a register */
    }
}

bool x86_read_fields(Reader *code, bool is_64_bit, X86Fields *fields)
{
    *fields = (X86Fields){.is_64_bit = is_64_bit,
                          .reg = NO_REGISTER,
                          .rm = NO_REGISTER,
                          .base = NO_REGISTER,
                          .index = NO_REGISTER};
    char shape = read_opcode(code, fields);
    if (strchr("mBZt", shape))
        read_modrm(code, fields);
    size_t size = immediate_size(shape, fields);
    if (size)
        fields->immediate = read_int(code, size);
    return !code->failed && shape != '!';
}

/* `next` is where the instruction ends. */
static uint64_t operand_address(const X86Fields *fields, const uint64_t *registers, uint64_t next)
{
    uint64_t address = (uint64_t)fields->displacement;
    if (fields->absolute && fields->is_64_bit)
        address += next;
    if (fields->base != NO_REGISTER)
        address += registers[dwarf_number(fields, fields->base)];
    if (fields->index != NO_REGISTER)
        address += registers[dwarf_number(fields, fields->index)] << fields->scale;
    return fields->is_64_bit ? address : (uint32_t)address;
}

Instruction x86_decode(const Arch *arch, Reader code, uint64_t address)
{
    X86Fields fields;
    if (!x86_read_fields(&code, arch->word == 8, &fields))
        return (Instruction){.transfer = UNDECODABLE};
    Instruction found = {.length = (uint8_t)code.position};
    find_transfer(&fields, address + found.length, &found);
    find_stack_effect(&fields, &found);
    /* A call to a pop is how i386 code finds its own address. */
    if (found.transfer == CALLS && found.target == address + found.length &&
        read_uint(&code, 1) >> 3 == 0x0b)
        found = (Instruction){.length = found.length, .amount = -arch->word};
    return found;
}

/* clang's is `ud1 NUMBER(%eax), %eax`. */
int x86_failed_check(const Arch *arch, Reader code)
{
    X86Fields fields;
    bool is_check = x86_read_fields(&code, arch->word == 8, &fields) &&
                    fields.opcode == MAP_0F + 0xb9 && fields.reg == X86_AX &&
                    fields.base == X86_AX && fields.index == NO_REGISTER &&
                    fields.short_address == fields.is_64_bit;
    return is_check ? (int)fields.displacement : -1;
}

static bool within(unsigned opcode, unsigned first, unsigned last)
{
    return opcode >= first && opcode <= last;
}

static bool among(unsigned opcode, unsigned map, const char *bytes)
{
    return (opcode & ~0xffU) == map && (opcode & 0xff) && strchr(bytes, (int)(opcode & 0xff));
}

static bool is_privileged(const X86Fields *fields)
{
    unsigned opcode = fields->opcode, extension = fields->reg & 7;
    /* Ports, int, hlt, cli and sti; then caches, control registers, MSRs and counters. */
    return among(opcode, 0, "\x6c\x6d\x6e\x6f\xe4\xe5\xe6\xe7\xec\xed\xee\xef\xf4\xfa\xfb") ||
           (opcode == 0xcd && (uint8_t)fields->immediate != 0x80) ||
           among(opcode, MAP_0F, "\x06\x07\x08\x09\x20\x21\x22\x23\x30\x31\x32\x33\x35") ||
           ((opcode == MAP_0F || opcode == MAP_0F + 1) && (extension == 2 || extension == 3)) ||
           (opcode == MAP_0F + 1 && extension >= 6);
}

/* Before AVX, nearly every instruction that takes 16 bytes from memory wants them aligned. */
static bool is_packed_sse(const X86Fields *fields)
{
    unsigned opcode = fields->opcode;
    if (fields->repeat)
        return false;
    if (within(opcode, MAP_0F + 0x51, MAP_0F + 0x5f) || among(opcode, MAP_0F, "\x14\x15\xc2\xc6"))
        return opcode != MAP_0F + 0x5a || fields->short_operand;
    if (!fields->short_operand)
        return false;
    return within(opcode, MAP_0F + 0x60, MAP_0F + 0x6d) ||
           among(opcode, MAP_0F, "\x70\x74\x75\x76\x7c\x7d") ||
           (within(opcode, MAP_0F + 0xd0, MAP_0F + 0xfe) && opcode != MAP_0F + 0xd6) ||
           within(opcode, MAP_0F38, MAP_0F38 + 0x1e) ||
           within(opcode, MAP_0F38 + 0x37, MAP_0F38 + 0x41) ||
           within(opcode, MAP_0F38 + 0xdb, MAP_0F38 + 0xdf) ||
           among(opcode, MAP_0F3A, "\x08\x09\x0c\x0d\x0e\x0f\x40\x41\x42\x44");
}

static uint8_t alignment_of(const X86Fields *fields)
{
    unsigned opcode = fields->opcode & ~(unsigned)VECTOR, extension = fields->reg & 7;
    /* movaps, movapd, movdqa, and the moves that bypass the cache */
    bool is_aligned_move = (among(opcode, MAP_0F, "\x28\x29\x2b") && !fields->repeat) ||
                           (fields->short_operand &&
                            (among(opcode, MAP_0F, "\x6f\x7f\xe7") || opcode == MAP_0F38 + 0x2a));
    if (fields->opcode >= VECTOR)
        return is_aligned_move ? fields->vector_size : 0;
    if (opcode == MAP_0F + 0xae && extension <= 6 && extension != 2 && extension != 3)
        return extension <= 1 ? 16 : 64; /* fxsave, xsave and their inverses */
    if (opcode == MAP_0F + 0xc7)         /* cmpxchg16b, xsavec */
        return extension == 4 ? 64 : extension == 1 && (fields->rex & REX_W) ? 16 : 0;
    return is_aligned_move || is_packed_sse(fields) ? 16 : 0;
}

static bool writes_operand(const X86Fields *fields)
{
    unsigned opcode = fields->opcode & ~(unsigned)VECTOR, extension = fields->reg & 7;
    if (opcode < 0x38)
        return !(opcode & 2);
    if (within(opcode, 0x80, 0x83))
        return extension != CMP;
    return among(opcode, 0, "\x86\x87\x88\x89\xc0\xc1\xc6\xc7\xd0\xd1\xd2\xd3") ||
           (among(opcode, 0, "\xfe\xff") && extension <= 1) ||
           among(opcode, MAP_0F, "\x11\x13\x17\x29\x2b\x7f\xb0\xb1\xc0\xc1\xc3\xd6\xe7");
}

/* The loads and comparisons of glibc's string functions, whose AVX-512 forms Capstone 4 lacks. */
static bool only_reads_operand(const X86Fields *fields)
{
    unsigned opcode = fields->opcode & ~(unsigned)VECTOR;
    return among(opcode, MAP_0F, "\x10\x28\x64\x65\x66\x6f\x74\x75\x76\xda\xef") ||
           among(opcode, MAP_0F38, "\x26\x27\x3b") ||
           among(opcode, MAP_0F3A, "\x1e\x1f\x25\x3e\x3f");
}

uint32_t x86_64_changed_by_unknown(Reader code)
{
    X86Fields fields;
    if (!x86_read_fields(&code, true, &fields) || !(fields.opcode & VECTOR))
        return UINT32_MAX;
    if (fields.opcode == VECTOR + MAP_0F + 0x93) /* kmov to a general register */
        return 1U << dwarf_number(&fields, fields.reg);
    bool is_on_masks =
        among(fields.opcode, VECTOR + MAP_0F, "\x41\x42\x44\x45\x46\x47\x4a\x4b\x92\x98\x99");
    return is_on_masks || only_reads_operand(&fields) ? 0 : UINT32_MAX;
}

static void add(Accesses *found, Access access)
{
    found->items[found->count++] = access;
}

static void add_operand(Accesses *found, X86Fields fields, const uint64_t *values, uint64_t next)
{
    uint8_t alignment = alignment_of(&fields);
    /* AVX-512 scales an 8-bit displacement by the operand's size, known here only for moves. */
    bool is_scaled = fields.is_evex && fields.short_displacement && fields.displacement;
    bool gathers = within(fields.opcode, VECTOR + MAP_0F38 + 0x90, VECTOR + MAP_0F38 + 0xa3);
    if (fields.has_segment || fields.short_address || gathers || (is_scaled && !alignment)) {
        found->lists_all = false;
        return;
    }
    fields.displacement *= is_scaled ? alignment : 1;
    bool has_base = fields.base != NO_REGISTER && fields.index == NO_REGISTER;
    add(found, (Access){operand_address(&fields, values, next), alignment, writes_operand(&fields),
                        fields.base == X86_SP && fields.index == NO_REGISTER, .has_base = has_base,
                        .base = has_base ? dwarf_number(&fields, fields.base) : 0,
                        .reads = only_reads_operand(&fields)});
}

static void add_implied(Accesses *found, const X86Fields *fields, const uint64_t *values)
{
    unsigned opcode = fields->opcode, extension = fields->reg & 7;
    uint64_t word = fields->is_64_bit ? 8 : 4, sp = values[dwarf_number(fields, X86_SP)];
    if (within(opcode, 0x50, 0x57) || among(opcode, 0, "\x68\x6a\x9c\xc8\xe8") ||
        (opcode == 0xff && within(extension, 2, 6) && extension != 4))
        add(found, (Access){sp - word, .writes = true, .by_sp = true});
    else if (within(opcode, 0x58, 0x5f) || among(opcode, 0, "\x8f\x9d\xc2\xc3"))
        add(found, (Access){sp, .by_sp = true});
    else if (opcode == 0xc9) /* leave */
        add(found, (Access){values[dwarf_number(fields, X86_BP)]});
    else if (within(opcode, 0xa0, 0xa3) || opcode == 0xd7 || opcode == MAP_0F + 0xf7)
        found->lists_all = false;
    /* The string instructions: movs, cmps, stos, lods and scas. */
    if (among(opcode, 0, "\xa4\xa5\xa6\xa7\xac\xad"))
        add(found, (Access){values[dwarf_number(fields, X86_SI)], .has_base = true,
                            .base = dwarf_number(fields, X86_SI), .reads = true});
    if (among(opcode, 0, "\xa4\xa5\xa6\xa7\xaa\xab\xae\xaf"))
        add(found, (Access){values[dwarf_number(fields, X86_DI)], .has_base = true,
                            .base = dwarf_number(fields, X86_DI),
                            .writes = among(opcode, 0, "\xa4\xa5\xaa\xab"),
                            .reads = among(opcode, 0, "\xa6\xa7\xae\xaf")});
}

Accesses x86_accesses(const Arch *arch, Reader code, const Registers *registers)
{
    X86Fields fields;
    if (!x86_read_fields(&code, arch->word == 8, &fields))
        return (Accesses){0};
    unsigned opcode = fields.opcode;
    Accesses found = {
        .is_decoded = true,
        .lists_all = registers != NULL,
        .halts = opcode == 0xf4,
        .privileged = is_privileged(&fields),
        .divides = among(opcode, 0, "\xf6\xf7") && (fields.reg & 7) >= 6,
        .is_float = within(opcode, 0xd8, 0xdf) || opcode == 0x9b || opcode >= MAP_0F38 ||
                    within(opcode, MAP_0F + 0x2a, MAP_0F + 0x2f) ||
                    within(opcode, MAP_0F + 0x51, MAP_0F + 0x5f) ||
                    among(opcode, MAP_0F, "\x7c\x7d\xc2\xd0\xe6"),
    };
    if (!registers)
        return found;
    const uint64_t *values = registers->value;
    /* lea, prefetches and long nops have an operand that they do not touch. */
    if (fields.reg != NO_REGISTER && fields.rm == NO_REGISTER && opcode != 0x8d &&
        !within(opcode, MAP_0F + 0x18, MAP_0F + 0x1f))
        add_operand(&found, fields, values, registers->pc + code.position);
    add_implied(&found, &fields, values);
    return found;
}

typedef struct {
    Machine *machine;
    X86Fields fields;
    size_t word;
} Step;

/* A register, or else the instruction's memory operand. */
typedef struct {
    int number;
    size_t size;
} Operand;

static uint64_t cut(uint64_t value, size_t size)
{
    return size == 8 ? value : value & ((1ULL << 8 * size) - 1);
}

static uint64_t address_of(const Step *step)
{
    return operand_address(&step->fields, step->machine->value, step->machine->pc);
}

static uint64_t *whole_register(const Step *step, int number)
{
    return &step->machine->value[dwarf_number(&step->fields, number)];
}

static uint64_t *register_of(const Step *step, Operand operand)
{
    /* Without a REX prefix these are ah, ch, dh and bh. */
    step->machine->failed |= operand.size == 1 && operand.number >= 4 && !step->fields.rex;
    return whole_register(step, operand.number);
}

static uint64_t get(const Step *step, Operand operand)
{
    return operand.number == NO_REGISTER
               ? machine_load(step->machine, address_of(step), operand.size)
               : cut(*register_of(step, operand), operand.size);
}

static void set(const Step *step, Operand operand, uint64_t value)
{
    if (operand.number == NO_REGISTER) {
        machine_store(step->machine, address_of(step), operand.size, value);
        return;
    }
    uint64_t *target = register_of(step, operand);
    *target = cut(value, operand.size) | (operand.size == 1 ? *target & ~0xffULL : 0);
}

static void combine(const Step *step, int operation, Operand target, uint64_t source)
{
    if (operation == MOVE) {
        set(step, target, source);
        return;
    }
    uint64_t value = get(step, target);
    bool subtracts = operation == SUB || operation == CMP, is_sum = subtracts || operation == ADD;
    if (operation == AND || operation == TEST)
        value &= source;
    else if (operation == OR || operation == XOR)
        value = operation == OR ? value | source : value ^ source;
    else
        step->machine->failed |= !is_sum;
    value = machine_add(step->machine, value, is_sum ? source : 0, subtracts,
                        8 * (unsigned)target.size);
    if (operation != CMP && operation != TEST)
        set(step, target, value);
}

static bool condition_holds(const Step *step)
{
    enum { PARITY = 5 };
    Machine *machine = step->machine;
    unsigned condition = step->fields.opcode & 15;
    bool less = machine->negative != machine->overflow;
    const bool holds[] = {
        machine->overflow, machine->carry, machine->zero, machine->carry || machine->zero,
        machine->negative, false,          less,          less || machine->zero};
    machine->failed |= condition / 2 == PARITY;
    return holds[condition / 2] != (condition & 1);
}

/* shl, shr and sar by a constant. libc++ keeps a short string's length shifted by one. */
static void shift(const Step *step, Operand target, unsigned count)
{
    enum { LEFT = 4, RIGHT = 5, SIGNED_RIGHT = 7 };
    unsigned bits = 8 * (unsigned)target.size, direction = step->fields.reg & 7;
    if ((direction != LEFT && direction != RIGHT && direction != SIGNED_RIGHT) || !count ||
        count >= bits) {
        step->machine->failed = true;
        return;
    }
    uint64_t value = get(step, target),
             result = direction == LEFT ? value << count : value >> count;
    if (direction == SIGNED_RIGHT)
        result = (uint64_t)(sign_extend(value, bits) >> count);
    set(step, target, machine_add(step->machine, result, 0, false, bits));
    step->machine->carry = value >> (direction == LEFT ? bits - count : count - 1) & 1;
}

static void increment(const Step *step, Operand target, int operation)
{
    bool carry = step->machine->carry;
    combine(step, operation, target, 1);
    step->machine->carry = carry;
}

static void push(const Step *step, uint64_t value)
{
    machine_store(step->machine, *whole_register(step, X86_SP) -= step->word, step->word, value);
}

static uint64_t pop(const Step *step)
{
    uint64_t *sp = whole_register(step, X86_SP);
    *sp += step->word;
    return machine_load(step->machine, *sp - step->word, step->word);
}

static void transfer(const Step *step, const Instruction *instruction)
{
    Machine *machine = step->machine;
    unsigned opcode = step->fields.opcode;
    uint64_t target = opcode == 0xff ? get(step, (Operand){step->fields.rm, step->word})
                      : opcode == 0xc3
                          ? pop(step)
                          : cut(machine->pc + (uint64_t)step->fields.immediate, step->word);
    machine->failed |= opcode == 0xc2 || (opcode & ~3U) == 0xe0; /* ret n, loop */
    if (instruction->transfer == CALLS || opcode == 0xe8)
        push(step, machine->pc);
    if (instruction->transfer != BRANCHES || condition_holds(step))
        machine->pc = target;
}

/* The families whose low bits choose the width and the direction. False for any other. */
static bool compute(const Step *step, size_t wide)
{
    const X86Fields *fields = &step->fields;
    unsigned opcode = fields->opcode;
    size_t size = opcode & 1 ? wide : 1;
    Operand reg = {fields->reg, size}, other = {fields->rm, size}, accumulator = {X86_AX, size};
    uint64_t immediate = (uint64_t)fields->immediate;
    int extension = fields->reg & 7, operation = opcode < 0x40 ? (int)opcode >> 3 : MOVE;
    if ((opcode < 0x40 && !(opcode & 4)) || (opcode & ~3U) == 0x88)
        combine(step, operation, opcode & 2 ? reg : other, get(step, opcode & 2 ? other : reg));
    else if (opcode < 0x40 || (opcode & ~1U) == 0xa8)
        combine(step, opcode < 0x40 ? operation : TEST, accumulator, immediate);
    else if ((opcode & ~3U) == 0x80)
        combine(step, extension, other, immediate);
    else if ((opcode & ~1U) == 0x84)
        combine(step, TEST, other, get(step, reg));
    else if (((opcode & ~1U) == 0xf6 || (opcode & ~1U) == 0xc6) && !extension)
        combine(step, opcode >= 0xf6 ? TEST : MOVE, other, immediate);
    else if ((opcode & ~1U) == 0xfe && extension <= 1) /* inc, dec */
        increment(step, other, extension ? SUB : ADD);
    else if ((opcode & ~0x11U) == 0xc0)
        shift(step, other, opcode & 0x10 ? 1 : (uint8_t)immediate);
    else
        return false;
    return true;
}

static bool move(const Step *step, size_t wide)
{
    const X86Fields *fields = &step->fields;
    unsigned opcode = fields->opcode;
    int in_opcode = register_in_opcode(fields);
    Operand reg = {fields->reg, wide}, byte = {fields->rm, 1};
    if ((opcode & ~7U) == 0x50) {
        push(step, *whole_register(step, in_opcode));
    } else if (opcode == 0xff && (fields->reg & 7) == 6) {
        push(step, get(step, (Operand){fields->rm, step->word}));
    } else if ((opcode & ~7U) == 0x58) {
        *whole_register(step, in_opcode) = pop(step);
    } else if (opcode == 0xc9) { /* leave */
        *whole_register(step, X86_SP) = *whole_register(step, X86_BP);
        *whole_register(step, X86_BP) = pop(step);
    } else if ((opcode & ~7U) == 0xb8) {
        set(step, (Operand){in_opcode, wide}, (uint64_t)fields->immediate);
    } else if (opcode == 0x8d) { /* lea */
        set(step, reg, address_of(step));
    } else if (opcode == 0x98 && wide == 8) { /* cdqe */
        set(step, (Operand){X86_AX, 8}, (uint64_t)sign_extend(*whole_register(step, X86_AX), 32));
    } else if (opcode == 0x63 && wide == 8) { /* movsxd */
        set(step, reg, (uint64_t)sign_extend(get(step, (Operand){fields->rm, 4}), 32));
    } else if (opcode == MAP_0F + 0xb6) { /* movzx */
        set(step, reg, get(step, byte));
    } else if (opcode >> 4 == (MAP_0F + 0x40) >> 4) { /* cmov */
        set(step, reg, get(step, condition_holds(step) ? (Operand){fields->rm, wide} : reg));
    } else if (opcode >> 4 == (MAP_0F + 0x90) >> 4) { /* set */
        set(step, byte, condition_holds(step));
    } else {
        return false;
    }
    return true;
}

void x86_emulate(const Arch *arch, Machine *machine, Reader code, const Instruction *instruction)
{
    Step step = {machine, .word = machine->word};
    const X86Fields *fields = &step.fields;
    x86_read_fields(&code, step.word == 8, &step.fields);
    machine->pc += instruction->length;
    unsigned opcode = fields->opcode;
    if ((opcode == 0x90 && !fields->rex) || (opcode & ~1U) == MAP_0F + 0x1e) /* nop, endbr */
        return;
    size_t wide = fields->rex & REX_W ? 8 : 4;
    machine->failed |= fields->has_segment || fields->short_operand || fields->short_address;
    if (instruction->transfer != GOES_ON || opcode == 0xe8)
        transfer(&step, instruction);
    else if (!compute(&step, wide) && !move(&step, wide))
        machine->failed = true;
}

bool x86_64_track_constants(const Arch *arch, Reader code, uint64_t address, Constant *registers)
{
    enum { XOR_INTO = 0x31, STORE = 0x89, LOAD = 0x8b, LEA = 0x8d, MOVE_IMMEDIATE = 0xb8 };
    X86Fields fields;
    if (!x86_read_fields(&code, true, &fields) || fields.short_operand || fields.short_address ||
        fields.has_segment || fields.repeat)
        return false;
    unsigned opcode = fields.opcode;
    bool is_wide = fields.rex & REX_W;
    uint64_t from_pc = address + code.position + (uint64_t)fields.displacement;
    if ((opcode & ~7U) == MOVE_IMMEDIATE)
        registers[dwarf_number(&fields, register_in_opcode(&fields))] =
            (Constant){cut((uint64_t)fields.immediate, is_wide ? 8 : 4)};
    else if ((opcode == LEA || opcode == LOAD) && fields.reg != NO_REGISTER)
        registers[dwarf_number(&fields, fields.reg)] =
            fields.absolute ? (Constant){from_pc, opcode == LOAD} : (Constant){0};
    else if (opcode != STORE && opcode != XOR_INTO)
        return false;
    else if (fields.rm != NO_REGISTER)
        registers[dwarf_number(&fields, fields.rm)] =
            opcode == STORE && is_wide ? registers[dwarf_number(&fields, fields.reg)]
                                       : (Constant){0};
    return true;
}

/* Tries each byte as the operand of a lea or a jump, so it errs towards true. */
bool x86_64_refers_to(Reader code, uint64_t distance)
{
    enum { CALL = 0xe8, SHORT_JUMP = 0xeb, SHORT_REACH = 130 };
    for (size_t at = 1; at + 4 <= code.size; at++) {
        uint32_t value;
        memcpy(&value, code.bytes + at, sizeof value);
        if (value == (uint32_t)(distance - at - 4) && code.bytes[at - 1] != CALL)
            return true;
    }
    for (uint64_t at = distance - min_u64(distance, SHORT_REACH);
         at < distance + SHORT_REACH && at + 2 <= code.size; at++) {
        if (code.bytes[at] == SHORT_JUMP &&
            at + 2 + (uint64_t)(int8_t)code.bytes[at + 1] == distance)
            return true;
    }
    return false;
}

Signal x86_fault(uint64_t trap, uint64_t address, uint64_t pc)
{
    enum { DIVIDE = 0, BREAKPOINT = 3, INVALID_OPCODE = 6, PROTECTION = 13, PAGE_FAULT = 14 };
    if (trap == DIVIDE)
        return (Signal){SIGFPE, true, FPE_INTDIV, .address = pc};
    if (trap == BREAKPOINT || trap == PROTECTION)
        return (Signal){trap == BREAKPOINT ? SIGTRAP : SIGSEGV, true, SI_KERNEL};
    if (trap == INVALID_OPCODE)
        return (Signal){SIGILL, true, ILL_ILLOPN, .address = pc};
    return trap == PAGE_FAULT ? (Signal){SIGSEGV, true, FAULT_CODE_UNKNOWN, .address = address}
                              : (Signal){0};
}
