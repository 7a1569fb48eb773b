#include "cli/progress_line.h"

#include <stdio.h>
#include <sys/ioctl.h>

#include "base/vec.h"
#include "render/terminal.h"

void show_progress(const char *activity, uint64_t done, uint64_t total)
{
    static bool is_shown;
    struct winsize window;
    activity = activity && *activity ? activity : NULL;
    if (!(activity || is_shown) || ioctl(STDERR_FILENO, TIOCGWINSZ, &window) != 0)
        return;
    AUTO_FREE Text line = {0};
    paint((Terminal){&line}, PLAIN, activity);
    if (activity && total)
        text_printf(&line, " %d%%", (int)(100.0 * (double)done / (double)total));
    else if (activity)
        text_add(&line, "...");
    const char *start = text_string(&line), *end = start;
    for (int width = window.ws_col ?: 80; *end && --width;)
        next_character(&end, start + line.size);
    dprintf(STDERR_FILENO, "\r\033[K%.*s", (int)(end - start), start);
    is_shown = activity != NULL;
}
