/* accesses HOW: dies of one instruction, or of one call, that is given a bad pointer. */
#include <stdlib.h>
#include <string.h>

#define KEEP __attribute__((noinline, noipa))

struct link {
    struct link *next;
    void (*on_done)(struct link *);
    int (*rows)[8];
    unsigned low : 3, high : 9;
};

char buffer[1 << 16];
volatile long sink;

KEEP void copy(char *to, const char *from, size_t size)
{
    memcpy(to, from, size);
    sink = 1;
}
KEEP void copy_text(char *to, const char *from)
{
    strcpy(to, from);
    sink = 1;
}
KEEP void compare(const char *left, const char *right)
{
    sink = strcmp(left, right);
}
KEEP void length(const char *text)
{
    sink = (long)strlen(text);
}
KEEP void delegate(struct link *link)
{
    link->next->on_done(link->next);
}
KEEP void finish(struct link *link)
{
    link->on_done(link);
    sink = 1;
}
KEEP void set_cell(struct link *link, int row, int column)
{
    link->rows[row][column] = 1;
}
KEEP void set_bits(struct link *link)
{
    link->next->high = 3;
}

#ifdef __aarch64__
#define RUN(name, text)                                                                            \
    if (strcmp(how, name) == 0)                                                                    \
    __asm__ volatile(".arch armv8.3-a; mov x0, 0; " text ::: "x0", "x1", "x2", "memory")
#else
#define RUN(name, text)                                                                            \
    if (strcmp(how, name) == 0)                                                                    \
    __asm__ volatile(text ::"D"(0L), "S"(buffer), "c"(8L), "a"(0L) : "memory")
#endif

static void run_instruction(const char *how)
{
#ifdef __x86_64__
    RUN("stosb", "rep stosb");
    RUN("stosq", "rep stosq");
    RUN("movs-to", "rep movsq");
    RUN("movs-from", "xchg %%rsi,%%rdi; rep movsb");
    RUN("cmps", "cmpsq");
    RUN("scas", "repne scasb");
    RUN("lods", "xchg %%rsi,%%rdi; lodsq");
    RUN("fisttp", "fld1; fisttpq (%%rdi)");
    RUN("fstp", "fld1; fstpt (%%rdi)");
    RUN("fnstcw", "fnstcw (%%rdi)");
    RUN("fld", "fldl (%%rdi)");
    RUN("fiadd", "fld1; fiaddl (%%rdi)");
    RUN("stmxcsr", "stmxcsr (%%rdi)");
    RUN("ldmxcsr", "ldmxcsr (%%rdi)");
    RUN("setne", "setne (%%rdi)");
    RUN("cmpxchg", "lock cmpxchg %%ecx,(%%rdi)");
    RUN("cmpxchg16b", "lock cmpxchg16b (%%rdi)");
    RUN("shl", "shll %%cl,(%%rdi)");
    RUN("rol", "roll (%%rdi)");
    RUN("imul", "imull (%%rdi)");
    RUN("test", "test %%ecx,(%%rdi)");
    RUN("pextrw", "pextrw $1,%%xmm0,(%%rdi)");
    RUN("masked-store", "kxnorw %%k1,%%k1,%%k1; vmovdqu8 %%ymm16,(%%rdi)%{%%k1%}");
    RUN("masked-load", "kxnorw %%k1,%%k1,%%k1; vmovdqu8 (%%rdi),%%ymm16%{%%k1%}");
#else
    RUN("ldadd", "ldaddal x1, x2, [x0]");
    RUN("swp", "swp x1, x2, [x0]");
    RUN("cas", "casal x1, x2, [x0]");
    RUN("stlr", "stlr x1, [x0]");
    RUN("st1", "st1 {v0.16b}, [x0]");
    RUN("ldapr", "ldapr x1, [x0]");
    RUN("ldaxr", "ldaxr x1, [x0]");
#endif
}

int main(int argc, char **argv)
{
    const char *how = argv[1];
    char *bad = argc > 2 ? (char *)strtoul(argv[2], NULL, 0) : NULL;
    struct link last = {0}, first = {&last, delegate};
    run_instruction(how);
    if (strcmp(how, "copy-to") == 0)
        copy(bad, buffer, 800);
    if (strcmp(how, "copy-from") == 0)
        copy(buffer + 1, bad, 5000);
    if (strcmp(how, "copy-text") == 0)
        copy_text(buffer, bad);
    if (strcmp(how, "compare") == 0)
        compare(buffer, bad);
    if (strcmp(how, "length") == 0)
        length(bad);
    if (strcmp(how, "delegated") == 0)
        finish(&first);
    if (strcmp(how, "cell") == 0)
        set_cell(&last, 3, 2);
    if (strcmp(how, "bits") == 0)
        set_bits(&last);
    return 0;
}
