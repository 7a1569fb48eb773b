/* A plan says what the code does; this checks it against the registers. The answer never rests on
 * the heap, so a slim core or a minidump gives the same one. */
#include "cause/pointer.h"

#include "cause/address.h"
#include "cause/pointer_arguments.h"
#include "cause/pointer_plan.h"
#include "elf/demangle.h"
#include "unwind/callees.h"

enum { CALLERS_MAX = 4, WIDEST_ACCESS = 64, TEXT_MIN = 4 };

/* An instruction that was reached, or a call that is under way. */
typedef struct {
    size_t frame;
    Registers registers;
    uint64_t bias; /* from an address in its module's file to one in the process */
    PointerPlan plan;
    const char *function;
} Use;

static bool is_mapped(const Dump *dump, uint64_t address)
{
    return dump_segment_at(dump, address) || dump_mapping_at(dump, address) ||
           dump_module_at(dump, address);
}

static const Frame *outermost_at(const Analysis *analysis, size_t physical)
{
    VEC_EACH (frame, &crashed_thread(analysis)->frames) {
        if (frame->physical == physical && !frame->inlined)
            return frame;
    }
    return NULL;
}

/* Names are not read for libc, whose `mutex->__data.__kind` says less than its caller's do. Nor for
 * code that identical functions share, where they may be another function's. */
static bool plan_use(Analysis *analysis, Use *use, int number)
{
    Process *process = &analysis->process;
    uint64_t pc = use->registers.pc;
    const Module *module = dump_module_at(process->dump, pc);
    const Frame *frame = outermost_at(analysis, use->frame);
    bool with_names =
        module && !starts_with(module->name, "libc.so") && frame && frame->role != ROLE_MACHINERY;
    if (with_names) {
        const char **twins =
            resolve_one(process_binary(process, module), pc - module->start, process->progress)
                ->twins;
        with_names = !twins || !*twins;
    }
    bool is_planned = plan_pointer(process, pc, number, with_names, &use->plan, &use->function);
    const ElfFile *file = module ? process_binary_with_code(process, module)->code : NULL;
    use->bias = file ? module->start - file->link_base : 0;
    return is_planned;
}

typedef enum { UNKNOWN, AGREED, DISPUTED } Testimony;

static Testimony ask_witnesses(const Use *use, const PlanLink *link, Testimony so_far,
                               uint64_t *value)
{
    for (size_t i = 0; i < link->witness_count; i++) {
        uint64_t held;
        if (!sum_value(&link->witnesses[i], &use->registers, use->bias, &held))
            continue;
        if (so_far == AGREED && held != *value)
            return DISPUTED;
        *value = held;
        so_far = AGREED;
    }
    return so_far;
}

/* The first link's value, given the address that was used. False if the registers refute the plan:
 * two copies of the pointer differ, or it was loaded from where no memory is. */
static bool first_value(const Use *use, uint64_t address, uint64_t *value)
{
    const PointerPlan *plan = &use->plan;
    *value = address - (uint64_t)plan->links[0].offset;
    if (!plan->link_count ||
        ask_witnesses(use, plan->links, plan->links[0].is_indexed ? UNKNOWN : AGREED, value) !=
            AGREED)
        return false;
    for (const PlanLink *link = plan->links + 1; link < plan->links + plan->link_count; link++) {
        uint64_t parent;
        Testimony testimony = ask_witnesses(use, link, UNKNOWN, &parent);
        if (testimony == DISPUTED || (testimony == AGREED && !link->is_indexed &&
                                      is_near_null(parent + (uint64_t)link->offset)))
            return false;
    }
    return true;
}

static const char *kept(Analysis *analysis, const char *text)
{
    return text && *text ? arena_strdup(&analysis->report.arena, text) : NULL;
}

static void add_suspect(Cause *cause, uint64_t value, const char *expression)
{
    if (cause->suspect_count < SUSPECTS_MAX)
        cause->suspects[cause->suspect_count++] = (Suspect){value, expression};
}

/* A link that no register holds is loaded again from the one above it. */
static void add_parents(Analysis *analysis, const Use *use, size_t first)
{
    const PointerPlan *plan = &use->plan;
    uint64_t values[PLAN_LINKS + 1] = {0};
    for (size_t i = plan->link_count; i-- > first;) {
        const PlanLink *above = &plan->links[i + 1];
        if (ask_witnesses(use, &plan->links[i], UNKNOWN, &values[i]) != AGREED)
            values[i] = values[i + 1] && !above->is_indexed
                            ? dump_peek_word(analysis->process.dump,
                                             values[i + 1] + (uint64_t)above->offset)
                            : 0;
    }
    for (size_t i = first; i < plan->link_count; i++) {
        if (values[i])
            add_suspect(&analysis->cause, values[i], kept(analysis, plan->links[i].expression));
    }
}

/* A pointer that text has overwritten, as by "GET /ind". */
static const char *as_text(Analysis *analysis, uint64_t value)
{
    char bytes[sizeof value + 1] = {0};
    memcpy(bytes, &value, sizeof value);
    size_t length = 0;
    while (bytes[length] >= ' ' && bytes[length] <= '~')
        length++;
    /* 0x555555556041 is "A`UUUU", and an address that a process might well have had. */
    bool is_text = length >= TEXT_MIN && (length == sizeof value || !(value >> 8 * length)) &&
                   !(length == 6 && strchr("UV", bytes[5]));
    return is_text && !is_mapped(analysis->process.dump, value) ? kept(analysis, bytes) : NULL;
}

static BadPointer *blame(Analysis *analysis, uint64_t value, const char *expression,
                         const char *function)
{
    Cause *cause = &analysis->cause;
    BadPointer pointer = {value, kept(analysis, expression), NULL, as_text(analysis, value)};
    pointer.function = pointer.expression ? kept(analysis, function) : NULL;
    cause->suspect_count = 0;
    add_suspect(cause, value, pointer.expression);
    return cause->pointer = arena_copy(&analysis->report.arena, &pointer, sizeof pointer);
}

/* With a good base, it was the index that led out of the mapping. A minidump may not list the heap,
 * but no array is that long. */
static void blame_index(Analysis *analysis, int64_t index, const char *expression)
{
    enum { LONGEST_ARRAY = 1 << 30 };
    const Dump *dump = analysis->process.dump;
    Cause *cause = &analysis->cause;
    uint64_t address = cause->signal.address, base = cause->pointer->value;
    const Segment *home = dump_segment_at(dump, base);
    bool is_far = address - base + LONGEST_ARRAY > 2 * (uint64_t)LONGEST_ARRAY;
    bool is_good = is_mapped(dump, base)
                       ? !home || home->flags
                       : dump->lacks_map && is_far && !is_near_null(base) && !cause->pointer->text;
    if (index && is_good && cause->has_address && !is_mapped(dump, address))
        cause->pointer->bad_index =
            arena_copy(&analysis->report.arena, &(BadIndex){index, kept(analysis, expression)},
                       sizeof(BadIndex));
}

static void describe_target(Analysis *analysis, const Use *use)
{
    MemoryAccess *access = &analysis->cause.access;
    access->expression = kept(analysis, use->plan.target);
    access->virtual = use->plan.is_virtual && access->expression;
    access->type = access->virtual ? ACCESS_CALL : access->type;
}

/* The call that made a frame. False unless its place and the caller's registers are certain. */
static bool call_into(Analysis *analysis, size_t frame, Use *call, Instruction *instruction)
{
    const Stack *stack = crashed_thread(analysis)->stack;
    if (frame + 1 >= stack->frames.count)
        return false;
    const StackFrame *caller = &stack->frames.items[frame + 1];
    if (caller->trust == TRUST_TAIL_CALL || caller->is_unsure || caller->is_trampoline ||
        caller->exact)
        return false;
    *instruction = transfer_before(&analysis->process, caller->pc, CALLS);
    *call = (Use){frame + 1, stack_registers(stack, caller)};
    const Arch *arch = analysis->process.dump->arch;
    call->registers.known &= arch->callee_saved | register_bit(arch->sp);
    call->registers.pc = caller->pc - instruction->length;
    return instruction->transfer == CALLS;
}

/* Whether a call led straight to the function that `pc` is in, with no tail call on the way. A
 * library's functions are compared by name, since a minidump lacks the offset table. */
static bool calls_function_at(Analysis *analysis, const Instruction *call, uint64_t pc)
{
    Process *process = &analysis->process;
    Range extent;
    const char *import = import_called(process, call);
    const Module *module = dump_module_at(process->dump, pc);
    if (!module || !process_extent_at(process, pc, &extent))
        return false;
    return destination_of(process, call) == extent.start ||
           (import && process_symbol(process, module, import) == extent.start);
}

/* Follows an argument up through the callers that only passed it on. */
static size_t frame_that_made(Analysis *analysis, Use use)
{
    size_t frame = use.frame;
    for (int depth = 1; use.plan.links[0].is_argument; depth++) {
        int number = use.plan.links[0].argument;
        uint64_t pc = use.registers.pc;
        Instruction instruction;
        if (!call_into(analysis, frame++, &use, &instruction) || depth == CALLERS_MAX ||
            !calls_function_at(analysis, &instruction, pc) ||
            !plan_pointer(&analysis->process, use.registers.pc, number, false, &use.plan,
                          &use.function))
            break;
    }
    return frame;
}

static bool blame_link(Analysis *analysis, const Use *use, uint64_t address)
{
    const PointerPlan *plan = &use->plan;
    uint64_t value;
    /* Without a type, `table + i` in a program at a fixed address looks like a pointer `i`. */
    bool may_be_index = !plan->links[0].expression[0] &&
                        dump_module_at(analysis->process.dump, (uint64_t)plan->links[0].offset);
    if (may_be_index || !first_value(use, address, &value) ||
        !blame(analysis, value, plan->links[0].expression, use->function))
        return false;
    analysis->cause.pointer->made_in = (uint32_t)frame_that_made(analysis, *use);
    analysis->cause.pointer->is_parameter = plan->is_parameter;
    describe_target(analysis, use);
    add_parents(analysis, use, 1);
    if (plan->links[0].is_indexed && plan->element_size) {
        int64_t distance = (int64_t)(address - value - (uint64_t)plan->array_start);
        blame_index(analysis, distance / plan->element_size - (distance % plan->element_size < 0),
                    plan->index);
    } else if (plan->links[0].is_indexed) {
        int64_t index;
        if (plan->address.scale > 1 && sum_index(&plan->address, &use->registers, &index))
            blame_index(analysis, index, NULL);
    }
    return true;
}

/* By the operand alone. In `(%rax,%rdx,1)` either register may be the pointer. */
static void blame_register(Analysis *analysis, const Use *use)
{
    enum { SMALL_INDEX = 1 << 24 };
    const Dump *dump = analysis->process.dump;
    const Sum *sum = &use->plan.address;
    uint64_t fixed = (uint64_t)sum->displacement + (sum->is_address ? use->bias : 0);
    bool has_base = register_known(&use->registers, (unsigned)sum->base);
    uint64_t base = has_base ? use->registers.value[sum->base] : 0;
    int64_t index = 0;
    bool has_index = sum_index(sum, &use->registers, &index);
    if (dump_module_at(dump, fixed)) { /* `table(%rax)`, in a program at a fixed address */
        if (has_base != has_index && blame(analysis, fixed, NULL, NULL))
            blame_index(analysis, has_base ? (int64_t)base : index, NULL);
        return;
    }
    if (has_base && has_index && sum->scale == 1 && !sum->index_width && !is_mapped(dump, base)) {
        if (is_mapped(dump, (uint64_t)index) ||
            (base < (uint64_t)index && base < SMALL_INDEX && (uint64_t)index >= SMALL_INDEX)) {
            uint64_t other = base;
            base = (uint64_t)index;
            index = (int64_t)other;
        } else if ((uint64_t)index >= SMALL_INDEX || (base && index)) {
            return;
        }
    }
    if (has_base && blame(analysis, base, NULL, NULL))
        blame_index(analysis, index, NULL);
}

typedef uint64_t WordReader(Dump *dump, uint64_t address);

/* A link's value at a call, from what no callee changes: a callee-saved register, the frame, or the
 * same in a caller that passed it. With `read`, also from the object that it was loaded from. */
static bool lasting_value(Analysis *analysis, const Use *call, size_t index, WordReader *read,
                          int depth, uint64_t *value)
{
    Dump *dump = analysis->process.dump;
    const PlanLink *link = &call->plan.links[index];
    uint64_t address;
    if (index >= call->plan.link_count)
        return false;
    Testimony testimony = ask_witnesses(call, link, UNKNOWN, value);
    if (testimony != UNKNOWN)
        return testimony == AGREED;
    if (link->is_spilled && sum_value(&link->slot, &call->registers, call->bias, &address))
        return dump_read_uint(dump, address, sizeof *value, value);
    if (!link->is_argument) {
        if (!read || !lasting_value(analysis, call, index + 1, read, depth, &address) ||
            link[1].is_indexed ||
            dump_peek(dump, address += (uint64_t)link[1].offset, value, sizeof *value) !=
                sizeof *value)
            return false;
        *value = read(dump, address);
        return true;
    }
    Use outer;
    Instruction instruction;
    if (depth >= CALLERS_MAX || !call_into(analysis, call->frame, &outer, &instruction) ||
        !calls_function_at(analysis, &instruction, call->registers.pc) ||
        !plan_use(analysis, &outer, link->argument) || outer.plan.links[0].is_indexed ||
        !lasting_value(analysis, &outer, 0, read, depth + 1, value))
        return false;
    *value += (uint64_t)outer.plan.links[0].offset + (uint64_t)link->argument_offset;
    return true;
}

static const char *name_of_callee(Analysis *analysis, const Instruction *call)
{
    const char *symbol = import_called(&analysis->process, call)
                             ?: process_name_at(&analysis->process, call->target);
    AUTO_FREE Text name = {0};
    if (symbol)
        demangle(symbol, &name);
    return kept(analysis, name.bytes);
}

static bool has_good_name(const Use *use)
{
    return use->plan.link_count && use->plan.links[0].expression[0] &&
           !use->plan.names_are_internal;
}

/* `value` was in the register `number` at `call`. A caller that only passed it on is looked
 * through, as when `puts` gives it to `strlen`. */
static void blame_argument(Analysis *analysis, Use *call, Instruction instruction, int number,
                           uint64_t value)
{
    for (int depth = 0; depth < CALLERS_MAX && plan_use(analysis, call, number); depth++) {
        const PointerPlan *plan = &call->plan;
        uint64_t own;
        if (!first_value(call, value, &own))
            return;
        if (has_good_name(call) ||
            (plan->links[0].expression[0] && !analysis->cause.pointer->expression)) {
            blame_link(analysis, call, value);
            analysis->cause.access.within = name_of_callee(analysis, &instruction);
        }
        if (has_good_name(call) || !plan->links[0].is_argument)
            return;
        uint64_t pc = call->registers.pc;
        number = plan->links[0].argument;
        value = own - (uint64_t)plan->links[0].argument_offset;
        if (!call_into(analysis, call->frame, call, &instruction) ||
            !calls_function_at(analysis, &instruction, pc))
            return;
    }
}

/* Whether a pointer was bad from the start, and did not just run off the end of its mapping. */
static bool is_far_from_memory(const Dump *dump, uint64_t value)
{
    return is_near_null(value) ||
           (!dump->lacks_map && !is_mapped(dump, value) && !is_mapped(dump, value - DUMP_PAGE));
}

/* Whether what the call's first link was loaded from, plus its offset, is still `expected`. */
static bool still_gives(Analysis *analysis, const Use *call, uint64_t expected)
{
    uint64_t value;
    /* Only words that confirm it go into a slim core. */
    return !call->plan.links[0].is_indexed &&
           lasting_value(analysis, call, 0, dump_peek_word, 0, &value) &&
           value + (uint64_t)call->plan.links[0].offset == expected &&
           lasting_value(analysis, call, 0, dump_word, 0, &value);
}

/* What a call passed in a register. memcpy rounds its registers and advances them, so one counts
 * only if the callee's code shows it to be a copy of the argument. Else the caller must know, or
 * the object that it loaded it from must agree. */
static bool passed_value(Analysis *analysis, const Use *call, int number, uint64_t *value)
{
    Use callee = {analysis->cause.frame, *analysis->cause.registers}, caller = *call;
    if (plan_use(analysis, &callee, ON_ENTRY + number) && callee.plan.link_count &&
        ask_witnesses(&callee, callee.plan.links, UNKNOWN, value) == AGREED)
        return true;
    uint64_t base;
    if (!plan_use(analysis, &caller, number) || caller.plan.links[0].is_indexed)
        return false;
    if (!lasting_value(analysis, &caller, 0, NULL, 0, &base)) {
        *value = callee.registers.value[number];
        return is_far_from_memory(analysis->process.dump, *value) &&
               still_gives(analysis, &caller, *value);
    }
    *value = base + (uint64_t)caller.plan.links[0].offset;
    return true;
}

/* memcpy may begin at the end, so a null pointer may be far from the address. */
static bool leads_to_fault(const Cause *cause, uint64_t value)
{
    return cause->signal.address - value + WIDEST_ACCESS < 4 * (uint64_t)WIDEST_ACCESS ||
           (cause->pointer && cause->pointer->value == value);
}

static bool suits(char kind, AccessType type)
{
    return type == ACCESS_READ ? kind != 'w' : type != ACCESS_WRITE || kind != 'r';
}

/* strlen and its kin fault on their first use of a bad argument. */
static bool blame_listed_argument(Analysis *analysis, Use *call, const Instruction *instruction)
{
    Cause *cause = &analysis->cause;
    const Dump *dump = analysis->process.dump;
    const char *callee = name_of_callee(analysis, instruction);
    const char *kinds = pointer_arguments_of(callee);
    int blamed = -1, candidates = 0;
    uint64_t value = 0;
    bool is_known = false;
    for (int i = 0; kinds && kinds[i] && cause->has_address; i++) {
        int number = dump->arch->arguments[i];
        if (!suits(kinds[i], cause->access.type))
            continue;
        uint64_t held = cause->registers->value[number], passed = held;
        bool is_passed = passed_value(analysis, call, number, &passed);
        passed = is_passed ? passed : held;
        bool is_bad = is_far_from_memory(dump, passed);
        candidates += is_bad || !is_passed;
        if (!register_known(cause->registers, (unsigned)number) || !is_bad ||
            !(leads_to_fault(cause, held) || leads_to_fault(cause, passed)))
            continue;
        if (blamed < 0 || passed == cause->signal.address) {
            blamed = i;
            value = passed;
            is_known = is_passed;
        }
    }
    if (blamed < 0)
        return false;
    int number = dump->arch->arguments[blamed];
    bool is_sure = is_known || candidates == 1;
    if (!cause->access.type || cause->access.type == ACCESS_USE)
        cause->access.type = same_text(kinds, "rr")             ? ACCESS_READ
                             : !is_sure || kinds[blamed] == 'u' ? ACCESS_USE
                             : kinds[blamed] == 'w'             ? ACCESS_WRITE
                                                                : ACCESS_READ;
    cause->access.within = callee;
    cause->pointer = NULL;
    cause->suspect_count = 0;
    if (is_known && blame(analysis, value, NULL, NULL)) {
        blame_argument(analysis, call, *instruction, number, value);
    } else if (is_sure && plan_use(analysis, call, number) && has_good_name(call)) {
        describe_target(analysis, call);
        add_parents(analysis, call, 1);
    }
    return true;
}

static void look_at_caller(Analysis *analysis, const Use *use, uint64_t address)
{
    const PlanLink *link = use->plan.links;
    Use call;
    Instruction instruction;
    uint64_t value;
    if (!call_into(analysis, use->frame, &call, &instruction) ||
        blame_listed_argument(analysis, &call, &instruction))
        return;
    if (analysis->cause.pointer && link->is_argument && first_value(use, address, &value) &&
        calls_function_at(analysis, &instruction, use->registers.pc))
        blame_argument(analysis, &call, instruction, link->argument,
                       value - (uint64_t)link->argument_offset);
}

static bool is_fault_at(const Analysis *analysis, uint64_t address)
{
    const Cause *cause = &analysis->cause;
    return cause->has_address &&
           ((cause->signal.address - address) & analysis->process.dump->code_mask) < WIDEST_ACCESS;
}

/* Where the dump has no address, Capstone knows more instructions than the unwinder's decoder. */
static bool adopt_address(Analysis *analysis, const Use *use, uint64_t address)
{
    Cause *cause = &analysis->cause;
    Dump *dump = analysis->process.dump;
    Access access = {address, .writes = use->plan.writes};
    if (cause->has_address || dump->lacks_map || is_mapped(dump, address))
        return false;
    cause->signal.address = address;
    cause->has_address = true;
    cause->message = describe_address(analysis, &access);
    cause->kind = address < NULL_REACH ? KIND_NULL_DEREFERENCE : cause->kind;
    return true;
}

static void explain_access(Analysis *analysis, const Accesses *accesses)
{
    Cause *cause = &analysis->cause;
    Use use = {cause->frame, *cause->registers};
    uint64_t address = 0;
    bool is_planned = plan_use(analysis, &use, OWN_OPERAND) && use.plan.accesses &&
                      sum_value(&use.plan.address, &use.registers, use.bias, &address) &&
                      (is_fault_at(analysis, address) || adopt_address(analysis, &use, address));
    if (is_planned)
        cause->access = (MemoryAccess){use.plan.writes ? ACCESS_WRITE : ACCESS_READ, use.plan.size};
    cause->access.is_constant =
        is_planned && use.plan.address.base == NO_OPERAND && use.plan.address.index == NO_OPERAND;
    /* The other side of `rep movsb`, or an instruction that Capstone does not know. */
    for (const Access *each = accesses->items;
         !is_planned && each < accesses->items + accesses->count; each++) {
        if (!is_fault_at(analysis, each->address))
            continue;
        cause->access.type = each->writes ? ACCESS_WRITE : each->reads ? ACCESS_READ : ACCESS_USE;
        is_planned = each->has_base && plan_use(analysis, &use, each->base);
        address = use.registers.value[each->base];
        use.plan.target[0] = '\0';
    }
    /* A `rep stos` that ran off its mapping has advanced the pointer. */
    if (!is_planned || (use.plan.repeats && !is_far_from_memory(analysis->process.dump, address)))
        use.plan = (PointerPlan){0};
    else if (!blame_link(analysis, &use, address))
        blame_register(analysis, &use);
    if (!has_good_name(&use))
        look_at_caller(analysis, &use, address);
}

/* Whether the word at `address` is `expected`. Only then does a slim core take it along. */
static bool holds_word(Dump *dump, uint64_t address, uint64_t expected)
{
    uint64_t word = ~expected;
    return dump_peek(dump, address, &word, sizeof word) == sizeof word && word == expected &&
           dump_word(dump, address) == expected;
}

/* A good callee may have put another value in the operand's register, and jumped through that. */
static bool confirms_operand(Analysis *analysis, const Use *call, uint64_t operand)
{
    uint64_t value;
    if (sum_value(&call->plan.address, &call->registers, call->bias, &value))
        return value == operand;
    return still_gives(analysis, call, operand);
}

/* If the pc is the bad target, no register has changed since the call but for its return address,
 * unless the callee jumped on. So the call's operand is blamed only if it still gives that target.
 */
static void explain_call(Analysis *analysis)
{
    Cause *cause = &analysis->cause;
    Dump *dump = analysis->process.dump;
    Use use = {cause->frame, *cause->registers};
    Registers saved = use.registers;
    bool has_arrived = cause->has_address;
    uint64_t target = cause->registers->pc, operand;
    cause->access.type = ACCESS_CALL;
    if (has_arrived) {
        Instruction instruction;
        if (!blame(analysis, target, NULL, NULL) ||
            !call_into(analysis, cause->frame, &use, &instruction) || instruction.target)
            return;
        saved = use.registers;
        use.registers = *cause->registers;
        use.registers.pc = saved.pc;
        use.registers.value[dump->arch->sp] += dump->arch->pushed_by_call;
    }
    if (!plan_use(analysis, &use, OWN_OPERAND) || !use.plan.transfers ||
        !sum_value(&use.plan.address, &use.registers, use.bias, &operand))
        return;
    if (!has_arrived) {
        target = operand;
        if (use.plan.accesses && !dump_read_uint(dump, operand, sizeof target, &target))
            return;
        cause->signal.address = target;
        cause->has_address = true;
        cause->message = describe_address(analysis, NULL);
        blame(analysis, target, NULL, NULL);
    }
    uint64_t base;
    /* AArch64 drops an address's top byte when it jumps. */
    if (!use.plan.accesses && operand != target && operand << 8 == target << 8)
        blame(analysis, target = operand, NULL, NULL);
    if (!use.plan.accesses && operand != target)
        return;
    describe_target(analysis, &use);
    if ((use.plan.accesses && !holds_word(dump, operand, target)) ||
        !first_value(&use, operand, &base))
        return;
    const char *callee = use.plan.accesses ? use.plan.target : use.plan.links[0].expression;
    Use call = use;
    call.registers = saved;
    bool is_sure = !has_arrived || confirms_operand(analysis, &call, operand);
    if (is_sure && (use.plan.accesses || base == target))
        blame(analysis, target, use.plan.is_virtual ? NULL : callee, use.function);
    else if (!use.plan.is_virtual && base == target)
        cause->access.expression = kept(analysis, callee);
    add_parents(analysis, &use, !use.plan.accesses);
    for (size_t i = 0; !is_sure && i < cause->suspect_count; i++)
        cause->suspects[i].expression = NULL;
}

/* In `m[3][2]` with a null `m`, the register holds 0x60. That is the address of a row, as the
 * result of `back()` on an empty vector is of an element, and no pointer of the program's. */
static bool is_intermediate(const Cause *cause)
{
    const BadPointer *pointer = cause->pointer;
    const char *name = pointer->expression;
    return pointer->value && is_near_null(pointer->value) && !cause->access.within &&
           (!name || (*name == '&' && ends_with(name, "(...)")));
}

void explain_pointer(Analysis *analysis, const Accesses *accesses)
{
    Cause *cause = &analysis->cause;
    if (!cause->registers->known)
        return;
    if (cause->kind == KIND_BAD_CALL) {
        explain_call(analysis);
        return;
    }
    if (!analysis->process.dump->arch->operands)
        return;
    explain_access(analysis, accesses);
    if (cause->kind == KIND_BAD_ACCESS && cause->pointer && is_near_null(cause->pointer->value) &&
        !is_mapped(analysis->process.dump, cause->signal.address))
        cause->kind = KIND_NULL_DEREFERENCE;
    if (cause->pointer && is_intermediate(cause))
        cause->pointer = NULL;
}
