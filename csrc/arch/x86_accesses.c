#include "arch/x86_accesses.h"

#include "arch/x86_fields.h"
#include "base/vec.h"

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
