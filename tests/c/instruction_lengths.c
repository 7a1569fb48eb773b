/* instruction_lengths 32|64: for each line of hex bytes, prints the first instruction's length. */
#include "arch/processors.h"
#include "check.h"
#include "io/elf_headers.h"

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    const Arch *arch = arch_named(argv[1][0] == '6' ? "x86_64" : "i386");
    for (char line[128]; fgets(line, sizeof line, stdin);) {
        BuildId bytes; /* a handy holder for parsed hex */
        line[strcspn(line, "\n")] = '\0';
        CHECK(build_id_parse(line, &bytes));
        printf("%d\n", arch->decode(arch, reader_over(bytes.bytes, bytes.size), 0).length);
    }
    return 0;
}
