#include "cause/call_arguments.h"

#include <inttypes.h>

#include "cause/abort_message.h"
#include "dump/runtimes.h"
#include "elf/demangle.h"
#include "elf/relocations.h"
#include "unwind/instruction.h"

enum { LOOK_BACK = 96, TEXT_MAX = 4096, FUNCTION_MAX = 256 << 10 };

static uint64_t last_target_in(Process *process, Range code, Range window)
{
    uint64_t last = 0;
    for (uint64_t at = code.start; at < code.end && at - code.start < FUNCTION_MAX;) {
        Instruction next = instruction_at(process, at);
        if (next.transfer != CALLS && next.target >= window.start && next.target <= window.end)
            last = max_u64(last, next.target);
        at += next.length ?: 1;
    }
    return last;
}

/* Two failing checks may share one call, each setting some arguments and one then jumping into the
 * other's code. This is the last place before `call` that is jumped to, or 0. */
static uint64_t last_join(Process *process, uint64_t call)
{
    Range part, window = {call - LOOK_BACK, call};
    const char *name = process_function_at(process, call, &part);
    uint64_t last = name ? last_target_in(process, part, window) : 0;
    uint64_t hot = process_hot_part(process, call, name);
    return hot && process_function_at(process, hot, &part)
               ? max_u64(last, last_target_in(process, part, window))
               : last;
}

static void forget_constants(Process *process, uint64_t at, Constant *registers)
{
    memset(registers, 0, REGISTER_COUNT * sizeof *registers);
    registers[process->dump->arch->toc.pointer].value = toc_at(process, at);
}

static bool run_to(Process *process, uint64_t at, uint64_t call, Constant *registers)
{
    forget_constants(process, at, registers);
    while (at < call) {
        Instruction next = instruction_at(process, at);
        uint8_t bytes[INSTRUCTION_WINDOW];
        if (next.transfer == UNDECODABLE || next.transfer == UNREADABLE || !next.length)
            return false;
        const Arch *arch = decoder_at(process, at);
        bool followed = arch->track_constants(arch, code_window(process, at, bytes), at, registers);
        if (!followed || next.transfer != GOES_ON)
            forget_constants(process, at, registers);
        for (Constant *each = registers; each < registers + REGISTER_COUNT; each++) {
            if (each->is_literal)
                *each = (Constant){process_word(process, each->value)};
        }
        at += next.length;
    }
    return at == call;
}

/* The first arguments of the call that made `frame`. Instructions of varying length cannot be
 * decoded backwards, but decoding from an earlier byte soon synchronises. */
static bool arguments_of(Process *process, const ThreadReport *thread, const Frame *frame,
                         Constant *arguments)
{
    const Arch *arch = process->dump->arch;
    const Stack *stack = thread->stack;
    const StackFrame *caller = &stack->frames.items[frame->physical + 1];
    if (frame->inlined || caller > VEC_LAST(&stack->frames) ||
        (caller->after_gap && !frame->within))
        return false;
    Instruction call = transfer_before(process, caller->pc, CALLS);
    Constant registers[REGISTER_COUNT];
    bool found = call.transfer == CALLS && arch->arguments_on_stack;
    uint64_t join =
        call.transfer == CALLS && !found ? last_join(process, caller->pc - call.length) : 0;
    found = found || (join && run_to(process, join, caller->pc - call.length, registers));
    for (uint64_t back = LOOK_BACK; !found && call.transfer == CALLS && back > LOOK_BACK / 2;
         back -= arch->instruction_alignment)
        found = run_to(process, caller->pc - back, caller->pc - call.length, registers);
    for (size_t i = 0; found && i < CALL_ARGUMENTS; i++)
        arguments[i] = arch->arguments_on_stack
                           ? (Constant){dump_word(process->dump, caller->sp + arch->word * i)}
                           : registers[arch->arguments[i]];
    return found;
}

static const char *string_at(Process *process, Constant pointer, Arena *arena)
{
    return pointer.value && !pointer.is_loaded
               ? process_string(process, pointer.value, TEXT_MAX, arena)
               : NULL;
}

static const char *describe_assertion(Process *process, const Constant *arguments, Arena *arena)
{
    const char *expression = string_at(process, arguments[0], arena);
    const char *file = string_at(process, arguments[1], arena);
    const char *function = string_at(process, arguments[3], arena);
    if (!expression)
        return NULL;
    if (!file || !function || !arguments[2].value || arguments[2].is_loaded)
        return arena_printf(arena, "Assertion `%s' failed.", expression);
    return arena_printf(arena, "%s:%" PRIu64 ": %s: Assertion `%s' failed.", file,
                        arguments[2].value, function, expression);
}

/* Newer glibcs' __assert_fail ends in a jump, so the frame that the program's call leaves is
 * __assert_fail_base's, which only libc's debug information names. */
static bool stands_for_assert_fail(Process *process, const ThreadReport *thread, const Frame *frame,
                                   const Constant *arguments, Arena *arena)
{
    const char *name = name_of_work(frame);
    return (!name || starts_with(name, "__assert_fail_base")) &&
           frame < VEC_LAST(&thread->frames) && frame[1].role != ROLE_MACHINERY &&
           string_at(process, arguments[1], arena) && string_at(process, arguments[3], arena);
}

const char *message_from_calls(Analysis *analysis)
{
    Process *process = &analysis->process;
    const ThreadReport *thread = crashed_thread(analysis);
    Arena *arena = &analysis->report.arena;
    bool in_glibc = false;
    VEC_EACH (frame, &thread->frames) {
        if (frame->role == ROLE_HANDLER)
            continue;
        if (frame->role != ROLE_MACHINERY)
            break;
        const char *name = name_of_work(frame),
                   *module = module_of(&analysis->report.modules, frame)->name;
        /* musl keeps no message, so its cores have none, and the fingerprints must agree. */
        in_glibc |= is_glibc_module(module) || starts_with(name ?: "", "__assert_fail_base") ||
                    starts_with(name ?: "", "__libc_message");
        Constant arguments[CALL_ARGUMENTS];
        if (!in_glibc || !arguments_of(process, thread, frame, arguments))
            continue;
        if (same_text(name, "__assert_fail") ||
            stands_for_assert_fail(process, thread, frame, arguments, arena))
            return describe_assertion(process, arguments, arena);
        /* Without libc's debug information, malloc_printerr is recognised by its message
         * argument. */
        const char *text = string_at(process, arguments[0], arena);
        if (text && kind_of_abort_message(text) == KIND_HEAP_CORRUPTION)
            return text;
    }
    return NULL;
}

/* Where libstdc++'s file is missing, the frame has no name and the arguments have to tell. */
static bool may_be_library_assertion(const Frame *frame, const ModuleReports *modules)
{
    const char *name = name_of_work(frame);
    return name ? starts_with(name, "std::__glibcxx_assert_fail") ||
                      starts_with(name, "std::__replacement_assert")
                : starts_with(module_of(modules, frame)->name ?: "", "libstdc++");
}

const char *library_assertion_from_calls(Analysis *analysis)
{
    Process *process = &analysis->process;
    const ThreadReport *thread = crashed_thread(analysis);
    Arena *arena = &analysis->report.arena;
    enum { LINE_MAX_PLAUSIBLE = 1 << 16 };
    VEC_EACH (frame, &thread->frames) {
        Constant arguments[CALL_ARGUMENTS];
        if (frame->role == ROLE_USER)
            break;
        if (!may_be_library_assertion(frame, &analysis->report.modules) ||
            !arguments_of(process, thread, frame, arguments))
            continue;
        const char *file = string_at(process, arguments[0], arena);
        const char *function = string_at(process, arguments[2], arena);
        const char *condition = string_at(process, arguments[3], arena);
        uint64_t line = arguments[1].is_loaded ? 0 : arguments[1].value;
        if (condition && file && function && line && line < LINE_MAX_PLAUSIBLE)
            return arena_printf(arena, "%s:%" PRIu64 ": %s: Assertion '%s' failed.", file, line,
                                function, condition);
        if (condition && name_of_work(frame))
            return arena_printf(arena, "Assertion '%s' failed.", condition);
    }
    return NULL;
}

static const char *mangled_type(Process *process, Constant type, Arena *arena)
{
    const Module *module = dump_module_at(process->dump, type.value);
    const ElfFile *file = process_code_file(process, module);
    if (!file)
        return NULL;
    size_t word = process->dump->arch->word;
    /* The type_info is another module's if the GOT or a copy relocation names it. */
    uint64_t offset = type.value - module->start;
    Pointee pointee = elf_file_pointee(file, offset);
    if (starts_with(pointee.symbol ?: "", "_ZTI"))
        return pointee.symbol + strlen("_ZTI");
    pointee = elf_file_pointee(file, (type.is_loaded ? pointee.offset : offset) + word);
    if (pointee.symbol)
        return starts_with(pointee.symbol, "_ZTS") ? pointee.symbol + strlen("_ZTS") : NULL;
    return pointee.offset ? process_string(process, module->start + pointee.offset, TEXT_MAX, arena)
                          : NULL;
}

const char *thrown_type_from_calls(Process *process, const ThreadReport *thread, Arena *arena)
{
    VEC_EACH (frame, &thread->frames) {
        if (!in_word_list("__cxa_throw __cxxabiv1::__cxa_throw", name_of_work(frame)))
            continue;
        Constant arguments[CALL_ARGUMENTS];
        const char *mangled = arguments_of(process, thread, frame, arguments)
                                  ? mangled_type(process, arguments[1], arena)
                                  : NULL;
        AUTO_FREE Text type = {0};
        if (mangled && *mangled)
            demangle_type(mangled, &type);
        return arena_strdup(arena, type.bytes);
    }
    return NULL;
}
