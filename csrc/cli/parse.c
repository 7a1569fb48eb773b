#include "cli/parse.h"

#include <getopt.h>

enum { OPERAND = 1, FIRST_OPTION = 256 };

#define FAIL_USAGE(format, ...)                                                                    \
    FAIL(error, ERROR_USAGE, format "; see `%s --help`", __VA_ARGS__, words->items[0])

static bool is_option(const char *word)
{
    return word[0] == '-' && word[1];
}

static bool store(const Option *option, const char *value, const Strings *words,
                  Arguments *arguments, Error *error)
{
    void *member = (char *)arguments + option->offset;
    const char *complaint = option->complaint ? option->complaint(value) : NULL;
    if (complaint)
        return FAIL_USAGE("argument --%s: '%.80s': %s", option->name, value, complaint);
    if (option->takes == NO_VALUE)
        *(bool *)member = true;
    else if (option->takes != MANY_VALUES)
        *(const char **)member = value;
    else if (!VEC_PUSH((Strings *)member, value))
        return fail_memory(error);
    return true;
}

static bool take_option(const Option *option, const char *word, const Strings *words,
                        Arguments *arguments, Error *error)
{
    /* getopt_long would take --sym for --symbols, and scripts would come to rely on that. */
    if (!option || (word[1] == '-' && strcspn(word + 2, "=") != strlen(option->name)))
        return FAIL_USAGE("unrecognized arguments: %.200s", word);
    const char *value = optarg;
    bool has_next = (size_t)optind < words->count && !is_option(words->items[optind]);
    if (!value && option->takes != NO_VALUE && has_next)
        value = words->items[optind++];
    if (!value && option->takes != NO_VALUE && option->takes != OPTIONAL_VALUE)
        return FAIL_USAGE("argument %s: expected one argument", word);
    return store(option, value ? value + (word[1] != '-' && word[2] == '=') : "", words, arguments,
                 error);
}

static bool check_presence(const Syntax *syntax, const Strings *words, const Arguments *arguments,
                           Error *error)
{
    if (arguments->operands.count > 1 && syntax->operand.takes != MANY_VALUES)
        return FAIL_USAGE("unrecognized arguments: %.200s", arguments->operands.items[1]);
    AUTO_FREE Text lacking = {0};
    if (!arguments->operands.count && syntax->operand.takes == REQUIRED_VALUE)
        text_printf(&lacking, ", %s", syntax->operand.value);
    OPTION_EACH (option, syntax) {
        if ((*option)->takes == REQUIRED_VALUE &&
            !*(const char **)((char *)arguments + (*option)->offset))
            text_printf(&lacking, ", -%c", (*option)->letter);
    }
    return !lacking.size ||
           FAIL_USAGE("the following arguments are required:%s", lacking.bytes + 1);
}

bool parse_arguments(const Syntax *syntax, const Strings *words, Arguments *arguments, Error *error)
{
    /* Each value is optional to getopt_long, so that `-o --all` is an error and not a file. */
    struct option known[COUNT_OF(syntax->options) + 1] = {0};
    char letters[3 * COUNT_OF(known)] = "-:", *letter = strchr(letters, '\0');
    OPTION_EACH (option, syntax) {
        int index = (int)(option - syntax->options);
        known[index] = (struct option){
            (*option)->name, (*option)->takes == NO_VALUE ? no_argument : optional_argument, NULL,
            FIRST_OPTION + index};
        if ((*option)->letter)
            letter = mempcpy(letter, (char[]){(*option)->letter, ':', ':'}, 3);
    }
    VEC_EACH (word, words) {
        if (same_text(*word, "--"))
            break;
        if ((arguments->help = same_text(*word, "-h") || same_text(*word, "--help")))
            return true;
    }
    optind = 0;
    for (int at = 1, found; (found = getopt_long((int)words->count, (char **)words->items, letters,
                                                 known, NULL)) != -1;
         at = optind) {
        const Option *chosen = NULL;
        OPTION_EACH (option, syntax) {
            if (found == (*option)->letter || found == FIRST_OPTION + (option - syntax->options))
                chosen = *option;
        }
        if (found == OPERAND)
            VEC_ADD(&arguments->operands, optarg);
        else if (!take_option(chosen, words->items[at], words, arguments, error))
            return false;
    }
    for (size_t i = (size_t)optind; i < words->count; i++) /* after -- */
        VEC_ADD(&arguments->operands, words->items[i]);
    return check_presence(syntax, words, arguments, error);
}

void arguments_free(Arguments *arguments)
{
    VEC_FREE(&arguments->operands);
    VEC_FREE(&arguments->addresses);
    VEC_FREE(&arguments->places.symbols);
}
