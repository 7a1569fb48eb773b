#include "report/overwritten.h"

void judge_overwritten(Analysis *analysis)
{
    VEC_EACH (module, &analysis->process.dump->modules) {
        if (!module->is_overwritten)
            continue;
        analysis->report.complete = false;
        report_warn(&analysis->report,
                    "%s was overwritten while it was loaded, so any use of it could crash, and its "
                    "frames have no names. Install a library under another name and rename it, as "
                    "`install` and `mv` do; do not `cp` over it.",
                    module->path ?: module->name);
    }
}
