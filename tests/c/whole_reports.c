/* whole_reports CACHE SYMBOLS DUMP...: prints each dump's fingerprint, or `error`. */
#include "check.h"
#include "dump/open.h"
#include "report/report.h"

/* A context gives every register; each later frame that keeps any has its own sp among them. */
static void check_registers(const Arch *arch, const Stack *stack)
{
    size_t physical = 0;
    VEC_EACH (frame, &stack->frames) {
        Registers kept = stack_registers(stack, frame);
        physical += frame->trust != TRUST_TAIL_CALL;
        bool has_any = register_known(&kept, arch->sp);
        CHECK(!has_any || kept.value[arch->sp] == frame->sp);
        CHECK(frame->trust != TRUST_CONTEXT ||
              __builtin_popcount(kept.known) == arch->register_count);
        if (!stack->interruptions.count)
            CHECK(has_any == (physical <= 16 && frame->trust != TRUST_TAIL_CALL));
    }
}

int main(int argc, char **argv)
{
    CHECK(argc > 3);
    CLEANUP(session_end)
    Session session = {.options = {.system_debug = "/usr/lib/debug",
                                   .address_cache = argv[1],
                                   .disassembler = "libcapstone.so",
                                   .use_recorded_paths = true,
                                   .downloads.cache = argv[1]}};
    CHECK(VEC_PUSH(&session.options.folders, argv[2]));
    session_start(&session);
    for (int i = 3; i < argc; i++) {
        Progress progress = {0};
        Error error = {0};
        CLEANUP(close_dump_at) Dump *dump = dump_open(argv[i], &progress, &error);
        CLEANUP(analysis_free) Analysis analysis = {0};
        bool built =
            dump && report_make(&analysis, dump, &session, &(ReportOptions){0}, &progress, &error);
        CHECK(built || error.message[0]);
        for (size_t n = 0; built && !dump->lacks_stacks && n < analysis.stacks.count; n++)
            check_registers(dump->arch, &analysis.stacks.items[n]);
        puts(built ? analysis.report.fingerprint.id : "error");
    }
    return 0;
}
