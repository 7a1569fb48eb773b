/* instruction_lengths 32|64: for each line of hex bytes, prints the first instruction's length. */
#include "check.h"
#include "unwind/instruction.h"

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    for (char line[128]; fgets(line, sizeof line, stdin);) {
        BuildId bytes; /* a handy holder for parsed hex */
        line[strcspn(line, "\n")] = '\0';
        CHECK(build_id_parse(line, &bytes));
        printf("%d\n",
               decode_x86(reader_over(bytes.bytes, bytes.size), 0, argv[1][0] == '6').length);
    }
    return 0;
}
