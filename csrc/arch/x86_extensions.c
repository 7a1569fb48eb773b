#include "arch/x86_extensions.h"

#include "arch/x86_fields.h"
#include "base/vec.h"

/* The bits of XCR0 without which an instruction cannot run. Having them proves nothing: a processor
 * with AVX and without AVX2 has the same ones. */
enum { NO_STATE = 0, YMM = 0x4, ZMM = 0xe0, TILES = 0x60000, APX = 0x80000 };
enum { ANY = -1, PLAIN = 0, VEX_0F = VECTOR + MAP_0F, VEX_0F38 = VECTOR + MAP_0F38 };
enum { VEX_0F3A = VECTOR + MAP_0F3A };

typedef struct {
    const char *name;
    uint32_t state;
    unsigned map;
    const char *ranges; /* of opcodes: pairs of the first and the last */
    size_t size;
    int prefix;
    bool only_256_bits;
} Opcodes;

#define RANGES(bytes) bytes, sizeof(bytes) - 1

/* The first row that fits decides. */
static const Opcodes OPCODES[] = {
    {"SSE3", NO_STATE, MAP_0F, RANGES("\x12\x12\x7c\x7d\xd0\xd0\xf0\xf0"), 0xf2},
    {"SSE3", NO_STATE, MAP_0F, RANGES("\x12\x12\x16\x16"), 0xf3},
    {"SSE3", NO_STATE, MAP_0F, RANGES("\x7c\x7d\xd0\xd0"), 0x66},
    {"SSE4a", NO_STATE, MAP_0F, RANGES("\x2b\x2b\x78\x79"), 0xf2},
    {"SSE4a", NO_STATE, MAP_0F, RANGES("\x78\x79"), 0x66},
    {"POPCNT", NO_STATE, MAP_0F, RANGES("\xb8\xb8"), 0xf3},
    {"SSSE3", NO_STATE, MAP_0F38, RANGES("\x00\x0b\x1c\x1e"), ANY},
    {"SSSE3", NO_STATE, MAP_0F3A, RANGES("\x0f\x0f"), ANY},
    {"SSE4.2", NO_STATE, MAP_0F38, RANGES("\x37\x37"), 0x66},
    {"SSE4.2", NO_STATE, MAP_0F38, RANGES("\xf0\xf1"), 0xf2},
    {"SSE4.2", NO_STATE, MAP_0F3A, RANGES("\x60\x63"), 0x66},
    {"SSE4.1", NO_STATE, MAP_0F38, RANGES("\x10\x10\x14\x15\x17\x17\x20\x25\x28\x2b\x30\x41"),
     0x66},
    {"SSE4.1", NO_STATE, MAP_0F3A, RANGES("\x08\x0e\x14\x17\x20\x22\x40\x42"), 0x66},
    {"MOVBE", NO_STATE, MAP_0F38, RANGES("\xf0\xf1"), PLAIN},
    {"ADX", NO_STATE, MAP_0F38, RANGES("\xf6\xf6"), 0x66},
    {"ADX", NO_STATE, MAP_0F38, RANGES("\xf6\xf6"), 0xf3},
    {"AES", NO_STATE, MAP_0F38, RANGES("\xdb\xdf"), 0x66},
    {"AES", NO_STATE, MAP_0F3A, RANGES("\xdf\xdf"), 0x66},
    {"PCLMUL", NO_STATE, MAP_0F3A, RANGES("\x44\x44"), 0x66},
    {"SHA", NO_STATE, MAP_0F38, RANGES("\xc8\xcd"), PLAIN},
    {"SHA", NO_STATE, MAP_0F3A, RANGES("\xcc\xcc"), PLAIN},
    {"GFNI", NO_STATE, MAP_0F38, RANGES("\xcf\xcf"), 0x66},
    {"GFNI", NO_STATE, MAP_0F3A, RANGES("\xce\xcf"), 0x66},

    {"BMI1", NO_STATE, VEX_0F38, RANGES("\xf2\xf3\xf7\xf7"), PLAIN},
    {"BMI2", NO_STATE, VEX_0F38, RANGES("\xf5\xf7"), ANY},
    {"BMI2", NO_STATE, VEX_0F3A, RANGES("\xf0\xf0"), 0xf2},
    {"AMX", TILES, VEX_0F38, RANGES("\x49\x49\x4b\x4b\x5c\x5c\x5e\x5e\x6c\x6c"), ANY},
    /* The instructions for mask registers. */
    {"AVX-512", ZMM, VEX_0F, RANGES("\x41\x42\x44\x47\x4a\x4b\x90\x93\x98\x99"), ANY},
    {"AVX-512", ZMM, VEX_0F3A, RANGES("\x30\x33"), 0x66},
    {"FMA", YMM, VEX_0F38, RANGES("\x96\x9f\xa6\xaf\xb6\xbf"), 0x66},
    {"FMA4", YMM, VEX_0F3A, RANGES("\x5c\x5f\x68\x6f\x78\x7f"), 0x66},
    {"F16C", YMM, VEX_0F38, RANGES("\x13\x13"), 0x66},
    {"F16C", YMM, VEX_0F3A, RANGES("\x1d\x1d"), 0x66},
    {"AVX-VNNI", YMM, VEX_0F38, RANGES("\x50\x53"), 0x66},
    {"VAES", YMM, VEX_0F38, RANGES("\xdc\xdf"), 0x66, true},
    {"VPCLMULQDQ", YMM, VEX_0F3A, RANGES("\x44\x44"), 0x66, true},
    {"AVX2", YMM, VEX_0F38,
     RANGES("\x16\x16\x36\x36\x45\x47\x58\x5a\x78\x79\x8c\x8c\x8e\x8e\x90\x93"), 0x66},
    {"AVX2", YMM, VEX_0F3A, RANGES("\x00\x02\x38\x39\x46\x46"), 0x66},
    /* AVX has these integer instructions only for 128 bits. */
    {"AVX2", YMM, VEX_0F, RANGES("\x70\x70"), ANY, true},
    {"AVX2", YMM, VEX_0F, RANGES("\x60\x6d\x71\x76\xd1\xe5\xe8\xef\xf1\xfe"), 0x66, true},
    {"AVX2", YMM, VEX_0F38, RANGES("\x00\x0b\x1c\x1e\x20\x25\x28\x2b\x30\x40"), 0x66, true},
    {"AVX2", YMM, VEX_0F3A, RANGES("\x0e\x0f\x42\x42\x4c\x4c"), 0x66, true},
    {"AVX", YMM, VEX_0F, RANGES("\x10\x17\x28\x2f\x50\x77\x7c\x7f\xae\xae\xc2\xc2\xc4\xc6\xd0\xfe"),
     ANY},
    {"AVX", YMM, VEX_0F38, RANGES("\x00\x0f\x17\x1a\x1c\x1e\x20\x25\x28\x41"), 0x66},
    {"AVX", YMM, VEX_0F3A, RANGES("\x04\x06\x08\x0f\x14\x19\x20\x22\x40\x42\x4a\x4c\x60\x63"),
     0x66},
};

static bool fits(const Opcodes *row, const X86Fields *fields)
{
    int prefix = fields->repeat ?: fields->short_operand ? 0x66 : PLAIN;
    if ((fields->opcode & ~0xffU) != row->map || (row->prefix != ANY && row->prefix != prefix) ||
        (row->only_256_bits && fields->vector_size != 32))
        return false;
    uint8_t byte = (uint8_t)fields->opcode;
    for (size_t i = 0; i < row->size; i += 2) {
        if (byte >= (uint8_t)row->ranges[i] && byte <= (uint8_t)row->ranges[i + 1])
            return true;
    }
    return false;
}

static Extension needing(const char *name, uint32_t state, Features features)
{
    return (Extension){name, features.xcr0 && (features.xcr0 & state) != state};
}

/* APX took over map 4 of the EVEX prefix, two bits that were fixed, and EVEX forms of the BMI, mask
 * and AMX instructions. */
static Extension evex_extension(const X86Fields *fields, Reader code, Features features)
{
    unsigned map = (fields->opcode - VECTOR) / MAP_0F, byte = fields->opcode & 0xff;
    if (map == 4 && fields->is_64_bit)
        return needing("APX", APX, features);
    bool has_fixed_bits = (read_uint(&code, 3) & 0x0408ff) == 0x040062;
    bool is_promoted = (map == 1 && byte >= 0x90 && byte <= 0x93) ||
                       (map == 2 && (byte >= 0xe0 || byte == 0x49 || byte == 0x4b)) ||
                       (map == 3 && byte == 0xf0);
    return has_fixed_bits && !is_promoted && map && map != 4 && map != 7
               ? needing("AVX-512", ZMM, features)
               : (Extension){0};
}

Extension x86_extension(const Arch *arch, Reader code, Features features)
{
    X86Fields fields;
    Reader rest = code;
    if (!x86_read_fields(&rest, arch->word == 8, &fields))
        return (Extension){0};
    if (fields.is_evex)
        return evex_extension(&fields, code, features);
    /* AVX can broadcast only from memory. */
    if ((fields.opcode & ~1U) == VEX_0F38 + 0x18 && fields.rm >= 0)
        return needing("AVX2", YMM, features);
    for (size_t i = 0; i < COUNT_OF(OPCODES); i++) {
        if (fits(&OPCODES[i], &fields))
            return needing(OPCODES[i].name, OPCODES[i].state, features);
    }
    return (Extension){0};
}
