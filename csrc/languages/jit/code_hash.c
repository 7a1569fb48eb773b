#include "languages/jit/code_hash.h"

#include <sha2.h>

#include "arch/generated_code.h"
#include "unwind/instruction.h"

/* This decides fingerprints. The handler's cores have just so many bytes after a frame's pc. */
enum { HASHED_BYTES = 16, DIGEST_BYTES = 4 };

const char *hash_code_at(Process *process, uint64_t pc, Arena *arena)
{
    uint8_t window[INSTRUCTION_WINDOW], digest[SHA256_DIGEST_LENGTH];
    SHA2_CTX context;
    SHA256Init(&context);
    uint64_t at = pc;
    /* What follows a return or a jump may be data, or another function. */
    for (Transfer last = GOES_ON; last == GOES_ON || last == CALLS || last == BRANCHES;) {
        Instruction instruction = instruction_at(process, at);
        last = instruction.transfer;
        if (last == UNDECODABLE || last == UNREADABLE || !instruction.length ||
            at + instruction.length - pc > HASHED_BYTES)
            break;
        uint32_t shape[] = {instruction.length, stable_bits(process->dump->arch, &instruction,
                                                            code_window(process, at, window))};
        SHA256Update(&context, (const uint8_t *)shape, sizeof shape);
        at += instruction.length;
    }
    char hex[2 * DIGEST_BYTES + 1];
    SHA256Final(digest, &context);
    to_hex(digest, DIGEST_BYTES, hex);
    return at > pc ? arena_strdup(arena, hex) : NULL;
}
