#include "symbolize/fit.h"

#include <ctype.h>
#include <stdio.h>

#include "arch/processors.h"
#include "elf/demangle.h"
#include "log/listed_frames.h"
#include "symbolize/candidates.h"
#include "unwind/instruction.h"
#include "unwind/signal_frame.h"

enum {
    PROBE_BASE = 1 << 28,
    START_ROUTINE_SIZE = 64,
    DECODED_MAX = 64 << 10,

    RECURSION_REACH = 32,
    PROGRAM_MARGIN = 4 << 20,
};

typedef enum { DIFFERS, NO_VERDICT, AGREES } Verdict;

bool probe_open(Probe *probe, Binary *binary, Progress *progress)
{
    const ElfFile *file = binary->code ?: binary->debug;
    GElf_Ehdr header;
    if (!file || !file->loads.count || !gelf_getehdr(file->elf, &header))
        return false;
    *probe = (Probe){binary,
                     file,
                     {UINT64_MAX, 0},
                     .entry = header.e_entry - file->link_base,
                     .is_fixed = header.e_type == ET_EXEC};
    VEC_EACH (load, &file->loads) {
        uint64_t start = load->p_vaddr - file->link_base, end = start + load->p_memsz;
        probe->size = max_u64(probe->size, end);
        if (load->p_flags & PF_X)
            probe->code = (Range){min_u64(probe->code.start, start), max_u64(probe->code.end, end)};
    }
    probe->module = (Module){PROBE_BASE,
                             PROBE_BASE + probe->size,
                             {PROBE_BASE + probe->code.start, PROBE_BASE + probe->code.end}};
    probe->dump.arch = arch_of_elf(&header);
    probe->dump.modules.items = &probe->module;
    probe->dump.modules.count = 1;
    probe->process = (Process){&probe->dump, binary->session, progress, &probe->binary};
    return probe->code.start < probe->code.end && probe->code.end <= UINT32_MAX;
}

static uint64_t page_start(uint64_t address)
{
    return address / DUMP_PAGE * DUMP_PAGE;
}

/* The kernel logs the executable mapping, not the module's start. */
static bool offset_in_mapping(const Probe *probe, const LogTrace *trace, const LogFrame *frame,
                              uint64_t *offset)
{
    VEC_EACH (load, &probe->file->loads) {
        uint64_t start = page_start(load->p_vaddr);
        uint64_t size = page_start(load->p_vaddr + load->p_memsz + DUMP_PAGE - 1) - start;
        /* A file of debug information alone has lost its file offsets. */
        uint64_t skip = frame->base == FROM_CODE_MAPPING || !probe->binary->code
                            ? frame->address - trace->mapping.start
                            : frame->offset - page_start(load->p_offset);
        bool size_fits = size == trace->mapping.end - trace->mapping.start || trace->bytes_count;
        *offset = start + skip - probe->file->link_base;
        if ((load->p_flags & PF_X) && skip < size && size_fits)
            return true;
    }
    return false;
}

bool tells_start(const LogFrame *frame)
{
    /* A demangled name cannot be looked up. */
    return frame->module && frame->base != FROM_NOWHERE &&
           !(frame->base == FROM_SYMBOL && strpbrk(frame->name, "(: "));
}

bool probe_start(const Probe *probe, const LogTrace *trace, const LogFrame *frame, uint64_t *start)
{
    uint64_t offset = frame->offset, symbol = 0;
    if (frame->base == FROM_LINK_ZERO)
        offset -= probe->file->link_base;
    else if (frame->base == FROM_SYMBOL ? !binary_symbol(probe->binary, frame->name, &symbol)
                                        : frame->base != FROM_MODULE_START &&
                                              !offset_in_mapping(probe, trace, frame, &offset))
        return false;
    *start = frame->address - offset - symbol;
    return trace->lacks_addresses ||
           (probe->is_fixed ? *start == probe->file->link_base : *start && *start % DUMP_PAGE == 0);
}

static Instruction call_before(Probe *probe, uint64_t offset)
{
    if (!probe->dump.arch || !probe->binary->code)
        return (Instruction){.transfer = UNREADABLE};
    /* Sanitizers print an address within the call. */
    offset += -offset % probe->dump.arch->instruction_alignment;
    return transfer_before(&probe->process, PROBE_BASE + offset, CALLS);
}

bool probe_follows_call(Probe *probe, uint64_t offset)
{
    return call_before(probe, offset).transfer == CALLS;
}

static bool enters(Probe *probe, Instruction call, uint64_t callee)
{
    const Symbol *entered = binary_function_at(probe->binary, callee);
    return call.transfer == CALLS && entered && call.target == PROBE_BASE + entered->start;
}

bool probe_calls(Probe *probe, uint64_t offset, uint64_t callee)
{
    return enters(probe, call_before(probe, offset), callee);
}

bool probe_is_trampoline(Probe *probe, uint64_t offset)
{
    return probe->dump.arch && probe->binary->code &&
           trampoline_at(&probe->process, PROBE_BASE + offset);
}

/* The function's own identifier, which is all that demanglers agree on. Its length is 0 for
 * operators and lambdas. */
static const char *identifier_of(const char *name, size_t *length)
{
    const char *found = name;
    int depth = 0;
    *length = 0;
    if (strstr(name, "operator") || strchr(name, '{'))
        return name;
    for (const char *at = name; *at; at++) {
        size_t size = 0;
        while (isalnum((unsigned char)at[size]) || at[size] == '_')
            size++;
        if (size && !depth &&
            (at[size] == '(' || at[size] == '<' || at[size] == '[' || !*length || at[-1] == ':')) {
            found = at;
            *length = size;
        }
        if (size)
            at += size - 1;
        else
            depth += strchr("<([", *at) ? 1 : strchr(">)]", *at) ? -1 : 0;
    }
    return found;
}

static Verdict compare_name(Probe *probe, uint64_t offset, const char *name)
{
    const Symbol *symbol = name ? binary_function_at(probe->binary, offset) : NULL;
    if (!symbol)
        return NO_VERDICT;
    size_t plain = strcspn(name, "@.(");
    if (strncmp(name, symbol->name, plain) == 0 && strchr("@.", symbol->name[plain]))
        return AGREES;
    /* backward-cpp has a C++ function's identifier alone, so the symbol may still hold it. */
    if (!strpbrk(name, "(:") && !strstr(symbol->name, name))
        return DIFFERS;
    size_t length;
    const char *identifier = identifier_of(name, &length);
    char mangled[256];
    if (!length || length > sizeof mangled / 2)
        return NO_VERDICT;
    if (is_mangled(symbol->name) &&
        memmem(symbol->name, strlen(symbol->name), identifier, length)) {
        snprintf(mangled, sizeof mangled, "%zu%.*s", length, (int)length, identifier);
        if (strstr(symbol->name, mangled))
            return AGREES;
    }
    /* Mangling abbreviates the standard library's names. */
    return starts_with(name, "std::") ? NO_VERDICT : DIFFERS;
}

bool probe_has_name(Probe *probe, uint64_t offset, const char *name)
{
    return compare_name(probe, offset, name) == AGREES;
}

/* A log may name a function by another alias than ours: gsignal for raise. */
static bool is_alias(Probe *probe, uint64_t offset, const char *name)
{
    uint64_t start;
    return binary_symbol(probe->binary, name, &start) &&
           start == binary_function_at(probe->binary, offset)->start;
}

bool probe_splits_instruction(Probe *probe, uint64_t offset)
{
    const Symbol *symbol = binary_function_at(probe->binary, offset);
    if (!symbol || !probe->dump.arch || !probe->binary->code ||
        offset - symbol->start > DECODED_MAX)
        return false;
    uint64_t at = symbol->start;
    while (at < offset) {
        Instruction instruction = instruction_at(&probe->process, PROBE_BASE + at);
        if (instruction.transfer >= UNDECODABLE || !instruction.length)
            return false;
        at += instruction.length;
    }
    return at != offset;
}

static Verdict compare_bytes(const Probe *probe, const LogTrace *trace, uint64_t offset)
{
    uint8_t bytes[CODE_BYTES_MAX];
    size_t size = trace->bytes_count && probe->binary->code
                      ? elf_file_read(probe->binary->code, offset - trace->bytes_before, bytes,
                                      trace->bytes_count)
                      : 0;
    return !size ? NO_VERDICT : memcmp(bytes, trace->bytes, size) == 0 ? AGREES : DIFFERS;
}

/* Some addresses on a stack follow no call: a signal's trampoline, the frame that it interrupted,
 * and where makecontext has a coroutine return to. */
static bool needs_no_call(Probe *probe, const LogFrame *frame, const LogFrame *callee,
                          uint64_t start)
{
    uint64_t offset = frame->address - start;
    const Symbol *symbol = binary_function_at(probe->binary, offset);
    if (probe_is_trampoline(probe, offset) || (symbol && symbol->start == offset))
        return true;
    if (!callee)
        return false;
    if (callee->lacks_address)
        return is_trampoline_name(callee->name);
    if (callee->address - start < probe->size)
        return probe_is_trampoline(probe, callee->address - start);
    bool in_vdso = callee->module && strstr(callee->module, "vdso");
    return (in_vdso || callee->address % TRAMPOLINE_ALIGNMENT == 0) &&
           !probe_splits_instruction(probe, offset);
}

static void judge_return(Probe *probe, const LogFrame *frame, const LogFrame *callee,
                         uint64_t start, Fit *fit)
{
    uint64_t offset = frame->address - start;
    Instruction call = call_before(probe, offset);
    if (call.transfer != CALLS) {
        /* What is no return address is an instruction's, to which ClickHouse adds 1. */
        bool is_wrong =
            frame->kind == ADDRESS_UNSURE
                ? probe_splits_instruction(probe, offset) &&
                      probe_splits_instruction(probe, offset - 1)
                : frame->kind == ADDRESS_RETURN && !needs_no_call(probe, frame, callee, start);
        fit->refuted |= call.transfer != UNREADABLE && is_wrong;
        return;
    }
    bool linked = callee && enters(probe, call, log_frame_address(callee) - start);
    bool starts_program = offset - probe->entry < START_ROUTINE_SIZE;
    fit->bits += BITS_OF_CALL + (linked || starts_program ? BITS_OF_LINK : 0);
}

static bool repeats(const LogTrace *trace, const LogFrame *frame)
{
    size_t reach = min_u64((size_t)(frame - trace->frames.items), RECURSION_REACH);
    for (const LogFrame *earlier = frame - reach; earlier < frame; earlier++) {
        if (earlier->address == frame->address)
            return true;
    }
    return false;
}

typedef enum { ELSEWHERE, IN_CODE, MISPLACED } Position;

static Position position_of(const Probe *probe, const LogTrace *trace, const LogFrame *frame,
                            uint64_t start, const char *module)
{
    uint64_t offset = log_frame_address(frame) - start, own_start;
    bool in_code = offset >= probe->code.start && offset < probe->code.end;
    if (frame->lacks_address || (frame->module && !same_text(frame->module, module)))
        return ELSEWHERE;
    if (tells_start(frame) && !(probe_start(probe, trace, frame, &own_start) && own_start == start))
        return offset < probe->size ? MISPLACED : ELSEWHERE;
    if (in_code)
        return IN_CODE;
    /* A call may have gone to data, and a walk by frame pointers may list anything. */
    if ((frame->kind == ADDRESS_EXACT && frame->address == trace->address) ||
        frame->kind == ADDRESS_TRAMPOLINE || (frame->by_frame_pointer && !frame->name))
        return ELSEWHERE;
    /* Libraries lie side by side, but no other code lies close to a program. */
    uint64_t margin = is_library_name(probe->binary->name) ? 0 : PROGRAM_MARGIN;
    return frame->module || offset + margin < probe->size + 2 * margin ? MISPLACED : ELSEWHERE;
}

static void judge_exact(Probe *probe, const LogTrace *trace, uint64_t offset, Fit *fit)
{
    Verdict bytes = compare_bytes(probe, trace, offset);
    fit->bits += bytes == AGREES ? trace->bytes_count : 0;
    fit->refuted |=
        bytes == DIFFERS || (bytes != AGREES && probe_splits_instruction(probe, offset));
}

static Verdict judge_name(Probe *probe, const LogTrace *trace, const LogFrame *frame,
                          uint64_t start)
{
    uint64_t offset = log_frame_address(frame) - start;
    bool may_return_from_signal =
        frame->kind == ADDRESS_TRAMPOLINE ||
        (trace->format == LOG_BACKTRACE && may_be_trampoline(trace, frame));
    if (may_return_from_signal && probe_is_trampoline(probe, frame->address - start))
        return AGREES;
    if (trace->format == LOG_SANITIZER)
        return NO_VERDICT;
    Verdict verdict = compare_name(probe, offset, frame->name);
    if (verdict == DIFFERS && is_alias(probe, offset, frame->name))
        verdict = AGREES;
    /* A name from debug information may be that of an inlined call. And dladdr, given the return
     * address of a function's last call, names the next function. */
    if (verdict == DIFFERS &&
        (frame->file || probe_has_name(probe, frame->address - start, frame->name)))
        return NO_VERDICT;
    bool is_shifted =
        verdict == AGREES && frame->base == FROM_SYMBOL &&
        frame->address - frame->offset - start != binary_function_at(probe->binary, offset)->start;
    return is_shifted ? DIFFERS : verdict;
}

Fit probe_fit(Probe *probe, const LogTrace *trace, uint64_t start, const char *module)
{
    Fit fit = {0};
    unsigned wrong_names = 0;
    for (size_t i = 0; i < trace->frames.count && !fit.refuted; i++) {
        const LogFrame *frame = &trace->frames.items[i];
        Position position = position_of(probe, trace, frame, start, module);
        if (position == ELSEWHERE || repeats(trace, frame))
            continue;
        /* A sanitizer's other stacks come from frame pointers, so they count only in favour. */
        if (frame->aside && trace->format == LOG_SANITIZER) {
            fit.bits += probe_follows_call(probe, frame->address - start) ? BITS_OF_CALL / 2 : 0;
            continue;
        }
        fit.refuted = position == MISPLACED;
        uint64_t offset = log_frame_address(frame) - start;
        Verdict name = judge_name(probe, trace, frame, start);
        fit.names += name == AGREES;
        wrong_names += name == DIFFERS && frame->kind != ADDRESS_TRAMPOLINE;
        if (frame->kind == ADDRESS_EXACT)
            judge_exact(probe, trace, offset, &fit);
        else
            judge_return(probe, frame, i ? frame - 1 : NULL, start, &fit);
    }
    /* A linker that folds identical functions leaves several names at one address. */
    fit.refuted |= wrong_names * 2 > fit.names;
    return fit;
}
