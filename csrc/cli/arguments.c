#include "cli/arguments.h"

Status status_for(const char *fail_on, bool crash, bool is_new, bool incomplete)
{
    Status status = STATUS_DONE;
    if (!fail_on || same_text(fail_on, "none"))
        return status;
    for (const char *word = fail_on, *end = ","; *end; word = end + 1) {
        end = strchrnul(word, ',');
        size_t length = (size_t)(end - word);
        if (length == 5 && starts_with(word, "crash"))
            status = crash ? STATUS_CRASH : status;
        else if (length == 3 && starts_with(word, "new"))
            status = is_new ? STATUS_CRASH : status;
        else if (length == 10 && starts_with(word, "incomplete"))
            status = incomplete && !status ? STATUS_INCOMPLETE : status;
        else
            return STATUS_USAGE;
    }
    return status;
}

bool wants_json(const Arguments *arguments)
{
    const char *ending = strrchr(arguments->output ?: "", '.');
    return arguments->format ? same_text(arguments->format, "json")
                             : ending && strcasecmp(ending, ".json") == 0;
}

static const char *fail_on_complaint(const char *value)
{
    return status_for(value, false, false, false) ? "choose none, or any of crash,new,incomplete"
                                                  : NULL;
}

static const char *format_complaint(const char *value)
{
    return same_text(value, "text") || same_text(value, "json") ? NULL : "choose text or json";
}

static const char *build_id_complaint(const char *value)
{
    return build_id_parse(value, &(BuildId){0}) ? NULL
                                                : "a build ID is an even number of hex digits";
}

bool is_address(const char *word)
{
    word += strncasecmp(word, "0x", 2) == 0 ? 2 : 0;
    size_t digits = strspn(word, HEX_DIGITS "ABCDEF");
    return digits && digits <= 16 && !word[digits];
}

static const char *address_complaint(const char *value)
{
    return is_address(value) ? NULL : "give hex digits, as in 0x55d0c0de12a0";
}

static const char *crash_complaint(const char *value)
{
    bool is_number = *value > '0' && !value[strspn(value, DIGITS)];
    return is_number || in_word_list("last all", value) ? NULL
                                                        : "give a number from 1, last or all";
}

#define AT(member) offsetof(Arguments, member)

static const Option SYMBOLS = {
    "symbols", MANY_VALUES, AT(places.symbols), "DIR",
    "a symbol store, a .build-id tree, any folder, package or archive of unstripped files, "
    "or a perf map; repeatable"};
static const Option EXE = {"exe", MANY_VALUES, AT(places.symbols), "FILE",
                           "the program or a library, for a log that has no build IDs; repeatable"};
static const Option SYSROOT = {
    "sysroot", ONE_VALUE, AT(places.sysroot), "DIR",
    "a copy of the crashed machine's files: a folder, an archive or a container image"};
static const Option OFFLINE = {"offline", NO_VALUE, AT(places.offline), NULL,
                               "do not use debuginfod servers"};
static const Option CONFIG = {
    "config", ONE_VALUE, AT(config), "FILE",
    "your own noise rules for fingerprints; default: the nearest gdbext.ini"};
static const Option FORMAT = {"format",
                              ONE_VALUE,
                              AT(format),
                              .help =
                                  "the result's format; default: text, or json for -o FILE.json",
                              .complaint = format_complaint,
                              .choices = {"text", "json"}};
static const Option OUTPUT = {
    "output", ONE_VALUE, AT(output), "FILE", "write the result to this file", 'o'};
static const Option FAIL_ON = {"fail-on",
                               ONE_VALUE,
                               AT(fail_on),
                               "WHAT",
                               "crash or new (exit status 4), incomplete (3), several of them with "
                               "commas, or none; default: none",
                               .complaint = fail_on_complaint};

#define SYMBOL_OPTIONS &SYMBOLS, &EXE, &SYSROOT, &OFFLINE, &CONFIG
#define DUMP_OPERAND                                                                               \
    {                                                                                              \
        "dump", OPTIONAL_VALUE, AT(operands), "DUMP",                                              \
            "a core, an apport file, a minidump, a crash log or a saved JSON report, also "        \
            "compressed or as ARCHIVE[/MEMBER]; - for standard input; in gdb, leave it out for "   \
            "the loaded core or "                                                                  \
            "stopped "                                                                             \
            "process"                                                                              \
    }

const Syntax REPORT_SYNTAX = {
    "Show why a process died, which bug it is, and every thread's frames.\n\n"
    "The executable and its symbols are found by build ID: in --symbols folders, at their "
    "recorded\n"
    "paths, in the system's debug folders, then on the servers in DEBUGINFOD_URLS.\n",
    DUMP_OPERAND,
    {&(const Option){"latest", OPTIONAL_VALUE, AT(latest), "MATCH",
                     "take the newest crash from coredumpctl; MATCH is a pid, a name or a path"},
     &(const Option){"crash", ONE_VALUE, AT(crash), "N",
                     "which crash of a log: a number from 1, last or all; default: the first",
                     .complaint = crash_complaint},
     SYMBOL_OPTIONS, &FORMAT, &OUTPUT,
     &(const Option){"all", NO_VALUE, AT(all), NULL, "show all frames in the text report"},
     &(const Option){"full", NO_VALUE, AT(full), NULL, "add arguments and local variables"},
     &(const Option){"env", NO_VALUE, AT(env), NULL, "add the environment and command line"},
     &FAIL_ON}};

const Syntax MODULES_SYNTAX = {
    "Show each module's build ID, and where its symbols were found or which places were searched.",
    DUMP_OPERAND,
    {SYMBOL_OPTIONS, &FORMAT, &OUTPUT, &FAIL_ON}};

const Syntax SYMBOLIZE_SYNTAX = {
    "Add functions, files, lines and inlined frames to the stack traces in a log.\n\n"
    "  gdbext symbolize [LOG]                      a filter; other lines pass through unchanged\n"
    "  gdbext symbolize --exe FILE ADDRESS...      addresses as the ELF file has them, like "
    "addr2line\n"
    "  gdbext symbolize --build-id ID OFFSET...    offsets from the module's start, as in a "
    "report\n\n"
    "It reads the lines of gdbext's handler, glog, Abseil, backtrace_symbols, the sanitizers, "
    "LLVM's\n"
    "symbolizer markup and the kernel. Addresses may also come in LOG or on standard input, one a "
    "line.\n",
    {"inputs", MANY_VALUES, AT(operands), "LOG | ADDRESS",
     "a log, plain or compressed (default: standard input), or hexadecimal addresses"},
    {&(const Option){"build-id", ONE_VALUE, AT(build_id), "ID", "the offsets' module",
                     .complaint = build_id_complaint},
     SYMBOL_OPTIONS, &FORMAT, &OUTPUT, &FAIL_ON}};

const Syntax SLIM_SYNTAX = {
    "Shrink a dump to a compressed core that holds only what a report needs.\n\n"
    "Run it on the machine that crashed: the result carries what the report uses of that machine's "
    "system\n"
    "libraries. It holds the threads' stacks, and of the heap only what the report shows.\n\n"
    "Exit status 3 means that the slim core was written, but DUMP is damaged or cut short.\n",
    {"dump", REQUIRED_VALUE, AT(operands), "DUMP", "a core or a minidump; - for standard input"},
    {&(const Option){"output", REQUIRED_VALUE, AT(output), "FILE", "- for standard output", 'o'},
     &(const Option){"env", NO_VALUE, AT(env), NULL, "keep the environment and command line"},
     SYMBOL_OPTIONS}};

const Syntax SLIM_PROCESS_SYNTAX = {
    "Only the crash handler uses this command.", DUMP_OPERAND, {&OFFLINE}};

const Syntax HEAP_SYNTAX = {
    "Show what fills glibc's heap, how much of it is unreferenced, and where it is damaged.\n\n"
    "Blocks are counted by size and, for C++ objects with a vtable, by class. It needs no debug\n"
    "information, and shows none of the blocks' content.\n",
    {"dump", OPTIONAL_VALUE, AT(operands), "DUMP",
     "a whole core or an apport file, also compressed or as ARCHIVE[/MEMBER]; - for standard "
     "input; in gdb, "
     "leave it out for the loaded core or stopped process"},
    {&(const Option){"address", MANY_VALUES, AT(addresses), "A",
                     "describe only the block at this hexadecimal address; repeatable",
                     .complaint = address_complaint},
     &SYMBOLS, &SYSROOT, &OFFLINE, &FORMAT, &OUTPUT,
     &(const Option){"all", NO_VALUE, AT(all), NULL, "list every class and size in the text"}}};
