#include "languages/cpython/locate.h"

#include <ctype.h>
#include <stdio.h>

#include "languages/cpython/layout.h"

enum { DATA_SEARCHED_MAX = 16 << 20, RELEASE_CANDIDATE = 0xc, RELEASE_FINAL = 0xf };

enum { NEXT_ID_MAX = 1 << 20 }; /* below any address, so that a pointer does not pass for it */

static const char COOKIE[8] = "xdebugpy";

bool is_python_module(const char *name)
{
    if (!name)
        return false;
    name += starts_with(name, "libpython") ? strlen("lib") : 0;
    name += starts_with(name, "platform-python") ? strlen("platform-") : 0;
    if (!starts_with(name, "python"))
        return false;
    name += strlen("python");
    name += strspn(name, "0123456789.dmt");
    return !*name || (name[-1] == '.' && starts_with(name, "so"));
}

bool is_eval_loop(const char *function)
{
    return function && starts_with(function, "_PyEval_EvalFrameDefault");
}

uint64_t search_data(Dump *dump, const Module *module, Matcher *match, const void *context)
{
    uint64_t words[DUMP_PAGE / 8], budget = DATA_SEARCHED_MAX;
    SEGMENTS_FROM (segment, dump, module->start) {
        /* What follows the last page of the file is .bss. */
        if (segment->start > module->end)
            break;
        for (uint64_t at = segment->start; (segment->flags & PF_W) && at < segment->end && budget;
             at += DUMP_PAGE, budget -= DUMP_PAGE) {
            size_t count = dump_peek(dump, at, words, sizeof words) / 8;
            for (size_t i = 0; i < count; i++) {
                if (match(dump, at + 8 * i, words[i], context))
                    return at + 8 * i;
            }
        }
    }
    return 0;
}

static bool is_cookie(Dump *dump, uint64_t address, uint64_t word, const void *context)
{
    return memcmp(&word, COOKIE, sizeof COOKIE) == 0;
}

/* The buffer of Py_GetVersion: "3.9.18 (main, ...". */
static bool is_version_text(Dump *dump, uint64_t address, uint64_t word, const void *context)
{
    char text[24] = {0};
    if (memcmp(&word, "3.", 2) != 0 || !dump_read(dump, address, text, sizeof text - 1))
        return false;
    const char *dot = text + 2 + strspn(text + 2, DIGITS);
    return dot > text + 2 && *dot == '.' && isdigit((unsigned char)dot[1]) &&
           (starts_with(dot + strspn(dot, ".0123456789abrc+"), " (") ||
            starts_with(dot + strspn(dot, ".0123456789abrc+"), " | "));
}

static void take_version_number(PythonWhereabouts *found, uint64_t number)
{
    unsigned level = number >> 4 & 0xf, minor = number >> 16 & 0xff, micro = number >> 8 & 0xff;
    if (number >> 24 != 3)
        return;
    found->minor = minor;
    found->is_final = level >= RELEASE_CANDIDATE;
    int length = snprintf(found->version, sizeof found->version, "3.%u.%u", minor, micro);
    if (level != RELEASE_FINAL)
        snprintf(found->version + length, sizeof found->version - (size_t)length, "%s%u",
                 found->is_final ? "rc"
                 : level == 0xb  ? "b"
                                 : "a",
                 (unsigned)number & 0xf);
}

static void take_version_text(PythonWhereabouts *found, Dump *dump)
{
    uint64_t address = search_data(dump, found->module, is_version_text, NULL);
    if (!address || !dump_read(dump, address, found->version, sizeof found->version - 1))
        return;
    found->version[strcspn(found->version, " ")] = '\0';
    found->minor = (unsigned)strtoul(found->version + 2, NULL, 10);
    found->is_final = !strpbrk(found->version, "ab");
}

static void find_version(Process *process, PythonWhereabouts *found)
{
    Dump *dump = process->dump;
    uint64_t number = 0, symbol;
    if (found->runtime && is_cookie(dump, found->runtime, dump_word(dump, found->runtime), NULL)) {
        take_version_number(found, dump_word(dump, found->runtime + 8));
        found->free_threaded = dump_word(dump, found->runtime + 16) != 0;
    } else if ((symbol = process_symbol(process, found->module, "Py_Version")) &&
               process_read(process, symbol, &number, 4) == 4) {
        take_version_number(found, number);
    } else {
        take_version_text(found, dump);
    }
}

static uint64_t member(Dump *dump, const Layout *layout, uint64_t base, Field field)
{
    return dump_word(dump, base + (uint64_t)layout->of[field]);
}

/* The newest interpreter, the main one, and the next id. */
static bool is_interpreter_list(Dump *dump, uint64_t address, uint64_t newest, const void *layout)
{
    uint64_t oldest = newest ? dump_word(dump, address + 8) : 0;
    uint64_t next_id = oldest ? dump_word(dump, address + 16) : 0;
    if (!next_id || next_id > NEXT_ID_MAX)
        return false;
    uint64_t thread = member(dump, layout, oldest, PY_INTERPRETER_THREADS);
    uint64_t newest_id = member(dump, layout, newest, PY_INTERPRETER_ID);
    return member(dump, layout, thread, PY_THREAD_INTERPRETER) == oldest &&
           member(dump, layout, thread, PY_THREAD_IDENT) &&
           !member(dump, layout, oldest, PY_INTERPRETER_NEXT) &&
           !member(dump, layout, oldest, PY_INTERPRETER_ID) && newest_id < next_id &&
           (newest_id == 0) == (newest == oldest);
}

/* For a version that has no cookie, when there is no symbol either. */
static uint64_t runtime_by_shape(Dump *dump, const PythonWhereabouts *found)
{
    Layout layout;
    uint64_t list = dump->arch->word == 8 && layout_for(found->minor, false, &layout)
                        ? search_data(dump, found->module, is_interpreter_list, &layout)
                        : 0;
    return list ? list - (uint64_t)layout.of[PY_RUNTIME_INTERPRETERS] : 0;
}

/* An embedding program may be stripped of the symbol, but from 3.10 on it has the section. */
static uint64_t runtime_in(const Binary *binary, const Module *module)
{
    uint64_t offset;
    bool found = binary_symbol(binary, "_PyRuntime", &offset) ||
                 elf_file_section_offset(binary->code, ".PyRuntime", &offset);
    return found ? module->start + offset : 0;
}

static const Module *module_by_name(const Dump *dump)
{
    const Module *found = NULL;
    VEC_EACH (module, &dump->modules) {
        /* libpython3.so only forwards to the real library, and `python` may be a mere launcher. */
        if (is_python_module(module->name) && !same_text(module->name, "libpython3.so") &&
            (!found || found == dump->executable))
            found = module;
    }
    return found;
}

static const Module *module_by_stacks(Process *process, const Stack *stacks, size_t count)
{
    CLEANUP(map_free) Map seen = {0};
    for (const Stack *stack = stacks; stack < stacks + count; stack++) {
        VEC_EACH (frame, &stack->frames) {
            uint64_t address = frame_address(frame);
            if (map_add_new(&seen, address) &&
                is_eval_loop(process_physical_function(process, address)))
                return dump_module_at(process->dump, address);
        }
    }
    return NULL;
}

PythonWhereabouts locate_python(Process *process, const Stack *stacks, size_t count)
{
    Dump *dump = process->dump;
    PythonWhereabouts found = {module_by_name(dump) ?: module_by_stacks(process, stacks, count)};
    /* The executable comes first: a copy relocation moves a library's variable into it. */
    if (dump->executable)
        found.runtime = runtime_in(process_binary(process, dump->executable), dump->executable);
    if (found.runtime && !found.module)
        found.module = dump->executable;
    if (!found.module)
        return found;
    if (!found.runtime)
        found.runtime = runtime_in(process_binary_with_code(process, found.module), found.module)
                            ?: search_data(dump, found.module, is_cookie, NULL);
    find_version(process, &found);
    found.runtime = found.runtime ?: runtime_by_shape(dump, &found);
    return found;
}
