#include "arch/x86_emulator.h"

#include "arch/x86_fields.h"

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

static uint64_t address_of(const Step *step)
{
    return operand_address(&step->fields, step->machine->value, step->machine->pc);
}

static uint64_t *whole_register(const Step *step, int number)
{
    return &step->machine->value[dwarf_number(&step->fields, number)];
}

static uint64_t *register_of(const Step *step, Operand operand)
{
    /* Without a REX prefix these are ah, ch, dh and bh. */
    step->machine->failed |= operand.size == 1 && operand.number >= 4 && !step->fields.rex;
    return whole_register(step, operand.number);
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
    bool subtracts = operation == SUB || operation == CMP, is_sum = subtracts || operation == ADD;
    if (operation == AND || operation == TEST)
        value &= source;
    else if (operation == OR || operation == XOR)
        value = operation == OR ? value | source : value ^ source;
    else
        step->machine->failed |= !is_sum;
    value = machine_add(step->machine, value, is_sum ? source : 0, subtracts,
                        8 * (unsigned)target.size);
    if (operation != CMP && operation != TEST)
        set(step, target, value);
}

static bool condition_holds(const Step *step)
{
    enum { PARITY = 5 };
    Machine *machine = step->machine;
    unsigned condition = step->fields.opcode & 15;
    bool less = machine->negative != machine->overflow;
    const bool holds[] = {
        machine->overflow, machine->carry, machine->zero, machine->carry || machine->zero,
        machine->negative, false,          less,          less || machine->zero};
    machine->failed |= condition / 2 == PARITY;
    return holds[condition / 2] != (condition & 1);
}

/* shl, shr and sar by a constant. libc++ keeps a short string's length shifted by one. */
static void shift(const Step *step, Operand target, unsigned count)
{
    enum { LEFT = 4, RIGHT = 5, SIGNED_RIGHT = 7 };
    unsigned bits = 8 * (unsigned)target.size, direction = step->fields.reg & 7;
    if ((direction != LEFT && direction != RIGHT && direction != SIGNED_RIGHT) || !count ||
        count >= bits) {
        step->machine->failed = true;
        return;
    }
    uint64_t value = get(step, target),
             result = direction == LEFT ? value << count : value >> count;
    if (direction == SIGNED_RIGHT)
        result = (uint64_t)(sign_extend(value, bits) >> count);
    set(step, target, machine_add(step->machine, result, 0, false, bits));
    step->machine->carry = value >> (direction == LEFT ? bits - count : count - 1) & 1;
}

static void increment(const Step *step, Operand target, int operation)
{
    bool carry = step->machine->carry;
    combine(step, operation, target, 1);
    step->machine->carry = carry;
}

static void push(const Step *step, uint64_t value)
{
    machine_store(step->machine, *whole_register(step, X86_SP) -= step->word, step->word, value);
}

static uint64_t pop(const Step *step)
{
    uint64_t *sp = whole_register(step, X86_SP);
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
        increment(step, other, extension ? SUB : ADD);
    else if ((opcode & ~0x11U) == 0xc0)
        shift(step, other, opcode & 0x10 ? 1 : (uint8_t)immediate);
    else
        return false;
    return true;
}

static bool move(const Step *step, size_t wide)
{
    const X86Fields *fields = &step->fields;
    unsigned opcode = fields->opcode;
    int in_opcode = register_in_opcode(fields);
    Operand reg = {fields->reg, wide}, byte = {fields->rm, 1};
    if ((opcode & ~7U) == 0x50) {
        push(step, *whole_register(step, in_opcode));
    } else if (opcode == 0xff && (fields->reg & 7) == 6) {
        push(step, get(step, (Operand){fields->rm, step->word}));
    } else if ((opcode & ~7U) == 0x58) {
        *whole_register(step, in_opcode) = pop(step);
    } else if (opcode == 0xc9) { /* leave */
        *whole_register(step, X86_SP) = *whole_register(step, X86_BP);
        *whole_register(step, X86_BP) = pop(step);
    } else if ((opcode & ~7U) == 0xb8) {
        set(step, (Operand){in_opcode, wide}, (uint64_t)fields->immediate);
    } else if (opcode == 0x8d) { /* lea */
        set(step, reg, address_of(step));
    } else if (opcode == 0x98 && wide == 8) { /* cdqe */
        set(step, (Operand){X86_AX, 8}, (uint64_t)sign_extend(*whole_register(step, X86_AX), 32));
    } else if (opcode == 0x63 && wide == 8) { /* movsxd */
        set(step, reg, (uint64_t)sign_extend(get(step, (Operand){fields->rm, 4}), 32));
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

void x86_emulate(const Arch *arch, Machine *machine, Reader code, const Instruction *instruction)
{
    Step step = {machine, .word = machine->word};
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
