#include "fingerprint/detail.h"

#include <ctype.h>

#include "fingerprint/names.h"
#include "layout/fatal_line.h"

/* These rules decide fingerprints: changing one needs a new FINGERPRINT_VERSION. */

/* The end of a run without spaces, or with spaces only inside brackets and quotes. */
static const char *skip_operand(const char *at)
{
    char quote = 0;
    for (int depth = 0; *at && (quote || depth > 0 || !isspace((unsigned char)*at)); at++) {
        if (quote && *at == '\\' && at[1])
            at++;
        else if (quote ? *at == quote : *at == '"')
            quote = quote ? 0 : '"';
        else if (!quote && *at == '\'' && at[1] && at[2] == '\'')
            at += 2;
        else if (!quote)
            depth += strchr("([{", *at) ? 1 : strchr(")]}", *at) ? -1 : 0;
    }
    return at;
}

/* In glog's and Abseil's `count <= limit (7 vs. 5) too many`, only a space separates the expression
 * from the run's values. So it is taken to go on for as long as operators join its parts. */
static void append_checked(Text *detail, const char *start)
{
    const char *end = skip_operand(start);
    for (size_t length;
         *end == ' ' && (length = strspn(end + 1, "=!<>&|+-*/%^")) && end[1 + length] == ' ';)
        end = skip_operand(end + length + 2);
    text_append(detail, start, (size_t)(end - start));
}

/* glibc's message also has the program, path, line and signature, which vary with the build. */
static void append_asserted(Text *detail, const char *message)
{
    const char *start = strstr(message, "ssertion `") ?: strstr(message, "ssertion '");
    const char *end = strrchr(message, '\'');
    if (start && end >= start + strlen("ssertion `")) {
        start += strlen("ssertion `");
    } else if (ends_with(message, "' is not true") && strchr(message, '\'') < end) { /* Redis */
        start = strchr(message, '\'') + 1;
    } else { /* translated */
        start = message;
        for (const char *colon; (colon = strstr(start, ": "));)
            start = colon + 2;
        end = start + strlen(start);
    }
    text_append(detail, start, (size_t)(end - start));
}

const char *failed_check(Kind kind, const char *message)
{
    bool aborted = kind == KIND_ASSERTION || kind == KIND_ABORT;
    const char *check = aborted && message ? strstr(message, CHECK_FAILED) : NULL;
    return check ? check + strlen(CHECK_FAILED) : NULL;
}

/* what() varies from run to run. */
static void append_thrown_type(Text *detail, const char *message, Rules rules)
{
    AUTO_FREE Text type = {0};
    text_append(rules == RULES_CURRENT ? &type : detail, message,
                (size_t)((strstr(message, ": ") ?: strchr(message, 0)) - message));
    append_unversioned(detail, text_string(&type), true);
}

void append_detail(Text *detail, Kind kind, const char *message, Rules rules)
{
    const char *check = failed_check(kind, message);
    if (check)
        append_checked(detail, check);
    else if (message && kind == KIND_ASSERTION)
        append_asserted(detail, message);
    else if (message && kind == KIND_UNCAUGHT_EXCEPTION)
        append_thrown_type(detail, message, rules);
}
