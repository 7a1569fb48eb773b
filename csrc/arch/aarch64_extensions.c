#include "arch/aarch64_extensions.h"

#include "base/vec.h"

enum { HWCAP2 = 64 }; /* is added to the numbers of AT_HWCAP2's bits */

/* An instruction is in a set if its bits under `mask` equal `bits`. */
static const struct {
    uint32_t mask, bits;
    const char *name;
    uint8_t capability;
} ENCODINGS[] = {
    {0x1e000000, 0x04000000, "SVE", 22},
    {0x9e000000, 0x80000000, "SME", HWCAP2 + 23},
    {0xfffff8ff, 0xd503407f, "SME", HWCAP2 + 23}, /* smstart, smstop */
    {0x3f208c00, 0x38200000, "LSE", 8},           /* ldadd and its kin */
    {0x3f20fc00, 0x38208000, "LSE", 8},           /* swp */
    {0x3fa07c00, 0x08a07c00, "LSE", 8},           /* cas */
    {0xbfa07c00, 0x08207c00, "LSE", 8},           /* casp */
    {0x3ffffc00, 0x38bfc000, "RCpc", 15},         /* ldapr */
    {0x3f200c00, 0x19000000, "RCpc2", 26},        /* ldapur, stlur */
    {0x7fe0e000, 0x1ac04000, "CRC32", 7},
    {0xffffcc00, 0x4e284800, "AES", 3},
    {0xffe0cc00, 0x5e004000, "SHA2", 6},
    {0xffc08000, 0xce000000, "SHA3", 17}, /* eor3, bcax */
    {0xbf20f400, 0x2e008400, "RDM", 12},  /* sqrdmlah, sqrdmlsh */
    {0x9fe0fc00, 0x0e809400, "DotProd", 20},
    {0x9fc0f400, 0x0f80e000, "DotProd", 20},       /* by element */
    {0xdfe0fc00, 0x4e80a400, "I8MM", HWCAP2 + 13}, /* smmla, ummla */
    {0xbfe0fc00, 0x0e809c00, "I8MM", HWCAP2 + 13}, /* usdot */
    {0xbfe0fc00, 0x2e40fc00, "BF16", HWCAP2 + 14}, /* bfdot */
    {0xffe0fc00, 0x6e40ec00, "BF16", HWCAP2 + 14}, /* bfmmla */
    {0xffe00c00, 0x1ee00800, "FP16", 9},           /* scalar arithmetic */
    {0x9f60c400, 0x0e400400, "FP16", 10},          /* vector arithmetic */
    {0xfffffbff, 0xd65f0bff, "PAuth", 30},         /* retaa, retab */
    {0xffffc000, 0xdac10000, "PAuth", 30},         /* pacia, autia and their kin */
    {0xffe0fc00, 0x9ac01000, "MTE", HWCAP2 + 18},  /* irg */
    {0xfb200c00, 0x19000400, "MOPS", HWCAP2 + 43},
};

Extension aarch64_extension(const Arch *arch, Reader code, Features features)
{
    uint32_t bits = (uint32_t)read_uint(&code, 4);
    for (size_t i = 0; i < COUNT_OF(ENCODINGS); i++) {
        if ((bits & ENCODINGS[i].mask) != ENCODINGS[i].bits)
            continue;
        unsigned capability = ENCODINGS[i].capability;
        uint64_t present = capability < HWCAP2 ? features.hwcap : features.hwcap2;
        return (Extension){ENCODINGS[i].name,
                           features.hwcap && !(present >> capability % HWCAP2 & 1)};
    }
    return (Extension){0};
}
