/* Runs an instruction of the set that its argument names. */
#include <string.h>

#define RUN(name, code)                                                                            \
    if (strcmp(argv[1], name) == 0)                                                                \
    __asm__ volatile(code)

int main(int count, char **argv)
{
#ifdef __aarch64__
    RUN("SVE", ".arch armv8-a+sve\n ptrue p0.b");
    RUN("LSE", ".arch armv8.1-a\n ldadd xzr, xzr, [sp]");
    RUN("DotProd", ".arch armv8.4-a\n sdot v0.4s, v1.16b, v2.16b");
    RUN("I8MM", ".arch armv8.6-a\n smmla v0.4s, v1.16b, v2.16b");
    RUN("none", "udf 0");
#else
    RUN("AVX", "vaddps %ymm0, %ymm1, %ymm2");
    RUN("AVX2", "vpaddd %ymm0, %ymm1, %ymm2");
    RUN("AVX-512", "vpaddd %zmm0, %zmm1, %zmm2");
    RUN("FMA", "vfmadd132ps %xmm0, %xmm1, %xmm2");
    RUN("BMI2", "shlx %eax, %eax, %eax");
    RUN("SSE4.2", "pcmpgtq %xmm0, %xmm1");
    RUN("none", ".byte 0x0f, 0xff, 0xc0");
#endif
#ifdef __x86_64__
    RUN("AMX", "tilezero %tmm0");
#endif
}
