#include "arch/generated_code.h"

#include "base/cleanup.h"

typedef struct {
    uint16_t machine;
    uint32_t absolute_32, absolute_64; /* types of relocations */
    uint32_t opcode_mask;              /* with the destination register */
    bool has_long_constants;           /* an address is 4 or 8 whole bytes of its instruction */
} Processor;

static const Processor PROCESSORS[] = {
    {EM_X86_64, R_X86_64_32, R_X86_64_64, .has_long_constants = true},
    {EM_386, R_386_32, .has_long_constants = true},
    {EM_AARCH64, R_AARCH64_ABS32, R_AARCH64_ABS64, 0x9f00001f},
    {EM_ARM, R_ARM_ABS32},
    {EM_RISCV, R_RISCV_32, R_RISCV_64, 0x00000f83},
    {EM_PPC64, R_PPC64_ADDR32, R_PPC64_ADDR64, 0xffe00000},
};

static Processor processor_of(const Arch *arch)
{
    for (size_t i = 0; i < COUNT_OF(PROCESSORS); i++) {
        if (PROCESSORS[i].machine == arch->machine)
            return PROCESSORS[i];
    }
    return (Processor){0};
}

unsigned absolute_relocation_size(const Arch *arch, uint64_t type)
{
    Processor processor = processor_of(arch);
    return !type ? 0 : type == processor.absolute_32 ? 4 : type == processor.absolute_64 ? 8 : 0;
}

uint32_t stable_bits(const Arch *arch, const Instruction *instruction, Reader code)
{
    Processor processor = processor_of(arch);
    size_t length = instruction->length;
    if (instruction->transfer != GOES_ON)
        return 0;
    if (!processor.has_long_constants)
        return (uint32_t)read_uint(&code, length < 4 ? length : 4) & processor.opcode_mask;
    /* `mov $address, %eax` has one byte before the address. Longer ones have at least two. */
    return (uint32_t)read_uint(&code, length <= 4 ? length : length == 5 ? 1 : 2);
}

unsigned int64_alignment(const Arch *arch)
{
    return arch->machine == EM_386 ? 4 : 8;
}
