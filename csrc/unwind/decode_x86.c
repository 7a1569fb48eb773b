#include "unwind/instruction.h"
#include "unwind/x86_fields.h"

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
    enum { ADD = 0, SUB = 5, CMP = 7, PUSH = 6 };
    unsigned opcode = fields->opcode;
    int64_t word = fields->is_64_bit ? 8 : 4;
    int extension = fields->reg & 7;
    if (opcode >> 4 == 5) {
        bool pops = opcode & 8;
        found->amount = pops ? word : -word;
        if ((opcode & 7) == X86_BP && !(fields->rex & REX_B))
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

uint64_t x86_operand_address(const X86Fields *fields, const uint64_t *registers, uint64_t next)
{
    uint64_t address = (uint64_t)fields->displacement;
    if (fields->absolute && fields->is_64_bit)
        address += next;
    if (fields->base != NO_REGISTER)
        address += registers[fields->base];
    if (fields->index != NO_REGISTER)
        address += registers[fields->index] << fields->scale;
    return fields->is_64_bit ? address : (uint32_t)address;
}

Instruction decode_x86(Reader code, uint64_t address, bool is_64_bit)
{
    X86Fields fields;
    if (!x86_read_fields(&code, is_64_bit, &fields))
        return (Instruction){.transfer = UNDECODABLE};
    Instruction found = {.length = (uint8_t)code.position};
    find_transfer(&fields, address + found.length, &found);
    find_stack_effect(&fields, &found);
    /* A call to a pop is how i386 code finds its own address. */
    if (found.transfer == CALLS && found.target == address + found.length &&
        read_uint(&code, 1) >> 3 == 0x0b)
        found = (Instruction){.length = found.length, .amount = is_64_bit ? -8 : -4};
    return found;
}
