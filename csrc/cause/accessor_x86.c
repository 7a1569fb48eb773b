#include "cause/accessor_machine.h"
#include "unwind/x86_fields.h"

enum { ADD = 0, OR = 1, AND = 4, SUB = 5, XOR = 6, CMP = 7, TEST = 8, MOVE = 9 };
enum { IF_ZERO = 4, IF_NOT_ZERO = 5 };

typedef struct {
    Machine *machine;
    X86Fields fields;
    size_t word;
} Step;

/* A register, or else the instruction's memory operand. */
typedef struct {
    int number;
    size_t size;
} Operand;

static uint64_t cut(uint64_t value, size_t size)
{
    return size == 8 ? value : value & ((1ULL << 8 * size) - 1);
}

static uint64_t address_of(const Step *step)
{
    return x86_operand_address(&step->fields, step->machine->value, step->machine->pc);
}

static uint64_t *register_of(const Step *step, Operand operand)
{
    /* Without a REX prefix these are ah, ch, dh and bh. */
    step->machine->failed |= operand.size == 1 && operand.number >= 4 && !step->fields.rex;
    return &step->machine->value[operand.number];
}

static uint64_t get(const Step *step, Operand operand)
{
    return operand.number == NO_REGISTER
               ? machine_load(step->machine, address_of(step), operand.size)
               : cut(*register_of(step, operand), operand.size);
}

static void set(const Step *step, Operand operand, uint64_t value)
{
    if (operand.number == NO_REGISTER) {
        machine_store(step->machine, address_of(step), operand.size, value);
        return;
    }
    uint64_t *target = register_of(step, operand);
    *target = cut(value, operand.size) | (operand.size == 1 ? *target & ~0xffULL : 0);
}

static void combine(const Step *step, int operation, Operand target, uint64_t source)
{
    if (operation == MOVE) {
        set(step, target, source);
        return;
    }
    uint64_t value = get(step, target);
    if (operation == ADD)
        value += source;
    else if (operation == SUB || operation == CMP)
        value -= source;
    else if (operation == AND || operation == TEST)
        value &= source;
    else if (operation == OR || operation == XOR)
        value = operation == OR ? value | source : value ^ source;
    else
        step->machine->failed = true;
    step->machine->zero = !cut(value, target.size);
    if (operation != CMP && operation != TEST)
        set(step, target, value);
}

static bool condition_holds(const Step *step)
{
    unsigned condition = step->fields.opcode & 15;
    step->machine->failed |= condition != IF_ZERO && condition != IF_NOT_ZERO;
    return step->machine->zero == (condition == IF_ZERO);
}

static void push(const Step *step, uint64_t value)
{
    machine_store(step->machine, step->machine->value[X86_SP] -= step->word, step->word, value);
}

static uint64_t pop(const Step *step)
{
    uint64_t *sp = &step->machine->value[X86_SP];
    *sp += step->word;
    return machine_load(step->machine, *sp - step->word, step->word);
}

static void transfer(const Step *step, const Instruction *instruction)
{
    Machine *machine = step->machine;
    unsigned opcode = step->fields.opcode;
    uint64_t target = opcode == 0xff ? get(step, (Operand){step->fields.rm, step->word})
                      : opcode == 0xc3
                          ? pop(step)
                          : cut(machine->pc + (uint64_t)step->fields.immediate, step->word);
    machine->failed |= opcode == 0xc2 || (opcode & ~3U) == 0xe0; /* ret n, loop */
    if (instruction->transfer == CALLS || opcode == 0xe8)
        push(step, machine->pc);
    if (instruction->transfer != BRANCHES || condition_holds(step))
        machine->pc = target;
}

/* The families whose low bits choose the width and the direction. False for any other. */
static bool compute(const Step *step, size_t wide)
{
    const X86Fields *fields = &step->fields;
    unsigned opcode = fields->opcode;
    size_t size = opcode & 1 ? wide : 1;
    Operand reg = {fields->reg, size}, other = {fields->rm, size}, accumulator = {X86_AX, size};
    uint64_t immediate = (uint64_t)fields->immediate;
    int extension = fields->reg & 7, operation = opcode < 0x40 ? (int)opcode >> 3 : MOVE;
    if ((opcode < 0x40 && !(opcode & 4)) || (opcode & ~3U) == 0x88)
        combine(step, operation, opcode & 2 ? reg : other, get(step, opcode & 2 ? other : reg));
    else if (opcode < 0x40 || (opcode & ~1U) == 0xa8)
        combine(step, opcode < 0x40 ? operation : TEST, accumulator, immediate);
    else if ((opcode & ~3U) == 0x80)
        combine(step, extension, other, immediate);
    else if ((opcode & ~1U) == 0x84)
        combine(step, TEST, other, get(step, reg));
    else if (((opcode & ~1U) == 0xf6 || (opcode & ~1U) == 0xc6) && !extension)
        combine(step, opcode >= 0xf6 ? TEST : MOVE, other, immediate);
    else if ((opcode & ~1U) == 0xfe && extension <= 1) /* inc, dec */
        combine(step, extension ? SUB : ADD, other, 1);
    else
        return false;
    return true;
}

static bool move(const Step *step, size_t wide)
{
    const X86Fields *fields = &step->fields;
    uint64_t *value = step->machine->value;
    unsigned opcode = fields->opcode;
    int in_opcode = (int)(opcode & 7) + (fields->rex & REX_B ? 8 : 0);
    Operand reg = {fields->reg, wide}, byte = {fields->rm, 1};
    if ((opcode & ~7U) == 0x50) {
        push(step, value[in_opcode]);
    } else if (opcode == 0xff && (fields->reg & 7) == 6) {
        push(step, get(step, (Operand){fields->rm, step->word}));
    } else if ((opcode & ~7U) == 0x58) {
        value[in_opcode] = pop(step);
    } else if (opcode == 0xc9) { /* leave */
        value[X86_SP] = value[X86_BP];
        value[X86_BP] = pop(step);
    } else if ((opcode & ~7U) == 0xb8) {
        set(step, (Operand){in_opcode, wide}, (uint64_t)fields->immediate);
    } else if (opcode == 0x8d) { /* lea */
        set(step, reg, address_of(step));
    } else if (opcode == MAP_0F + 0xb6) { /* movzx */
        set(step, reg, get(step, byte));
    } else if (opcode >> 4 == (MAP_0F + 0x40) >> 4) { /* cmov */
        set(step, reg, get(step, condition_holds(step) ? (Operand){fields->rm, wide} : reg));
    } else if (opcode >> 4 == (MAP_0F + 0x90) >> 4) { /* set */
        set(step, byte, condition_holds(step));
    } else {
        return false;
    }
    return true;
}

void step_x86(Machine *machine, Reader code, const Instruction *instruction)
{
    Step step = {machine, .word = machine->process->dump->arch->word};
    const X86Fields *fields = &step.fields;
    x86_read_fields(&code, step.word == 8, &step.fields);
    machine->pc += instruction->length;
    unsigned opcode = fields->opcode;
    if ((opcode == 0x90 && !fields->rex) || (opcode & ~1U) == MAP_0F + 0x1e) /* nop, endbr */
        return;
    size_t wide = fields->rex & REX_W ? 8 : 4;
    machine->failed |= fields->has_segment || fields->short_operand || fields->short_address;
    if (instruction->transfer != GOES_ON || opcode == 0xe8)
        transfer(&step, instruction);
    else if (!compute(&step, wide) && !move(&step, wide))
        machine->failed = true;
}
