/* whole_reports CACHE SYMBOLS DUMP...: prints each dump's fingerprint, or `error`. */
#include "report/report.h"
#include "check.h"

int main(int argc, char **argv)
{
    CHECK(argc > 3);
    CLEANUP(session_end)
    Session session = {.options = {.system_debug = "/usr/lib/debug",
                                   .address_cache = argv[1],
                                   .use_recorded_paths = true,
                                   .downloads.cache = argv[1]}};
    CHECK(VEC_PUSH(&session.options.folders, argv[2]));
    session_start(&session);
    for (int i = 3; i < argc; i++) {
        Progress progress = {0};
        Error error = {0};
        CLEANUP(close_dump_at) Dump *dump = dump_open(argv[i], &progress, &error);
        CLEANUP(report_free) Report report = {0};
        bool built = dump && report_build(&report, dump, &session, &(Noise){0}, &progress, &error);
        CHECK(built || error.message[0]);
        puts(built ? report.fingerprint.id : "error");
    }
    return 0;
}
