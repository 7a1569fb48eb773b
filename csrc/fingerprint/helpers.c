#include "fingerprint/helpers.h"

#include <ctype.h>

#include "elf/plain_name.h"
#include "fingerprint/names.h"

/* These lists decide fingerprints: changing one needs a new FINGERPRINT_VERSION. */

/* Words in the name of a function that ends the program on behalf of its callers. */
static const char FAILING_WORDS[] = "abort assert assertion bail die fail failed failure fatal "
                                    "panic throw unreachable";
/* These may also end it by a fault, as in `*(volatile int *)0 = 0`. */
static const char FAULTING_WORDS[] = "die fatal panic unreachable";
/* These count only in a helper's caller, as in `die < report_error < parse`. */
static const char REPORTING_WORDS[] = "err error report";
/* Of a class such as `LogMessage`, whose destructor prints it and ends the program. */
static const char LOGGING_WORDS[] = "log logger logging check checker";
/* A function whose name ends in one of these does nothing but end the program. */
static const char FINAL_WORDS[] = "abort die fatal panic";
static const char CHECKING_WORDS[] = "check ensure expect invariant precondition require verify";
static const char COMPARING_WORDS[] = "eq equal equals ne lt le gt ge true false that null ok impl";

/* Appends the words of a name in snake_case or CamelCase, in lower case, each after a space. */
static void append_words(const char *name, Text *words)
{
    for (const char *at = name; *at; at++) {
        int own = (unsigned char)*at, before = at == name ? '_' : (unsigned char)at[-1];
        if (!isalpha(own))
            continue;
        if (!isalpha(before) || (isupper(own) && islower(before)))
            text_add(words, " ");
        text_append(words, &(char){(char)tolower(own)}, 1);
    }
}

bool is_deliberate(Kind kind)
{
    return kind == KIND_ABORT || kind == KIND_ASSERTION || kind == KIND_UNCAUGHT_EXCEPTION ||
           kind == KIND_PANIC || kind == KIND_TRAP || kind == KIND_ILLEGAL_INSTRUCTION;
}

bool is_named_like_helper(const char *function, Kind kind, Rules rules, bool calls_helper)
{
    AUTO_FREE Text name = {0}, words = {0};
    plain_name(function, &name);
    /* That of a coroutine's promise. */
    if (is_deliberate(kind) && ends_with(text_string(&name), "::unhandled_exception"))
        return true;
    append_words(strrchr(text_string(&name), ':') ?: text_string(&name), &words);
    if (!words.size || words.failed)
        return false;
    bool may_fault =
        rules == RULES_CURRENT && (kind == KIND_NULL_DEREFERENCE || kind == KIND_BAD_ACCESS);
    bool is_destructor = rules == RULES_CURRENT && strchr(name.bytes, '~'), checks = false;
    const char *last = "";
    for (char *rest = words.bytes + 1, *word; (word = strsep(&rest, " "));) {
        if ((is_deliberate(kind) && in_word_list(FAILING_WORDS, word)) ||
            (calls_helper && in_word_list(REPORTING_WORDS, word)) ||
            (may_fault && in_word_list(FAULTING_WORDS, word)) ||
            (is_destructor && (is_deliberate(kind) || may_fault) &&
             in_word_list(LOGGING_WORDS, word)))
            return true;
        checks |= in_word_list(CHECKING_WORDS, word);
        last = word;
    }
    /* check() and check_equal() serve many callers; check_balance() is about one thing. */
    return is_deliberate(kind) && checks &&
           (in_word_list(CHECKING_WORDS, last) || in_word_list(COMPARING_WORDS, last));
}

/* `OS::Abort` and `~LogMessage` are, but `abort_order` and `check` may call any code. */
static bool only_fails(const char *function)
{
    AUTO_FREE Text name = {0}, words = {0};
    plain_name(function, &name);
    append_words(strrchr(text_string(&name), ':') ?: text_string(&name), &words);
    const char *last = strrchr(text_string(&words), ' ');
    return ends_with(text_string(&name), "~LogMessage") ||
           (last && in_word_list(FINAL_WORDS, last + 1));
}

const Frame *outermost_helper(const Frames *frames)
{
    enum { REACH = 6 };
    const Frame *helper = NULL;
    size_t seen = 0;
    VEC_EACH (frame, frames) {
        if (!is_kept(frame))
            continue;
        if (seen++ == REACH)
            break;
        if (frame->function && only_fails(frame->function))
            helper = frame;
    }
    return helper;
}
