#include "arch/x86_fields.h"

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
