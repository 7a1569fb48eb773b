/* whole_reports CACHE SYMBOLS DUMP...: prints each dump's fingerprint, or `error`. */
#include "check.h"
#include "dump/open.h"
#include "report/report.h"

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
        CLEANUP(analysis_free) Analysis analysis = {0};
        bool built =
            dump && report_make(&analysis, dump, &session, &(ReportOptions){0}, &progress, &error);
        CHECK(built || error.message[0]);
        puts(built ? analysis.report.fingerprint.id : "error");
    }
    return 0;
}
