#include "report/overwritten.h"

void judge_overwritten(Report *report)
{
    VEC_EACH (module, &report->process.dump->modules) {
        if (!module->is_overwritten)
            continue;
        report->complete = false;
        report_warn(report,
                    "%s was overwritten while it was loaded, so any use of it could crash, and its "
                    "frames have no names. Install a library under another name and rename it, as "
                    "`install` and `mv` do; do not `cp` over it.",
                    module->path ?: module->name);
    }
}
