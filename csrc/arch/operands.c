#include "arch/operands.h"

#include <capstone/capstone.h>
#include <dlfcn.h>

#include "base/attempt.h"
#include "base/cleanup.h"

struct Disassembler {
    const OperandReader *reader;
    void *library;
    csh handle;
    cs_insn instruction;
    cs_detail detail;
    __typeof__(cs_disasm_iter) *next;
};

#define CAPSTONE(disassembler, function)                                                           \
    ((__typeof__(function) *)dlsym((disassembler)->library, #function))

Disassembler *disassembler_open(const char *library, const OperandReader *reader)
{
    AUTO_FREE Disassembler *opened = allocated(calloc(1, sizeof *opened));
    if (!opened)
        return NULL;
    opened->reader = reader;
    opened->instruction.detail = &opened->detail;
    opened->library = dlopen(library, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    if (!opened->library || !(opened->next = CAPSTONE(opened, cs_disasm_iter))) {
        attempt_fail(ERROR_SYSTEM, "cannot load the disassembler: %s; install gdbext again",
                     dlerror());
        return NULL;
    }
    if (CAPSTONE(opened, cs_open)(reader->architecture, reader->mode, &opened->handle)) {
        attempt_fail(ERROR_MEMORY, OUT_OF_MEMORY);
        dlclose(opened->library);
        return NULL;
    }
    CAPSTONE(opened, cs_option)(opened->handle, CS_OPT_DETAIL, CS_OPT_ON);
    CAPSTONE(opened, cs_option)(opened->handle, CS_OPT_SYNTAX, (size_t)reader->syntax);
    return TAKE(opened);
}

void disassembler_close(Disassembler *disassembler)
{
    if (!disassembler)
        return;
    CAPSTONE(disassembler, cs_close)(&disassembler->handle);
    dlclose(disassembler->library);
    free(disassembler);
}

Operation disassemble(Disassembler *disassembler, Reader code, uint64_t address)
{
    Operation operation = {.data = {NO_OPERAND, NO_OPERAND}, .sum = sum_of(NO_OPERAND, 0)};
    const OperandReader *reader = disassembler->reader;
    Reader whole = code;
    if (code.size && disassembler->next(disassembler->handle, &code.bytes, &code.size, &address,
                                        &disassembler->instruction))
        reader->read(&disassembler->instruction, &operation);
    else
        operation.changed =
            reader->changed_by_unknown ? reader->changed_by_unknown(whole) : UINT32_MAX;
    return operation;
}

bool sum_index(const Sum *sum, const Registers *registers, int64_t *index)
{
    if (!register_known(registers, (unsigned)sum->index))
        return false;
    uint64_t value = registers->value[sum->index];
    *index = sum->index_width == SIGNED_32_BIT_INDEX     ? sign_extend(value, 32)
             : sum->index_width == UNSIGNED_32_BIT_INDEX ? (uint32_t)value
                                                         : (int64_t)value;
    return true;
}

bool sum_value(const Sum *sum, const Registers *registers, uint64_t bias, uint64_t *value)
{
    int64_t index = 0;
    if ((sum->base != NO_OPERAND && !register_known(registers, (unsigned)sum->base)) ||
        (sum->index != NO_OPERAND && !sum_index(sum, registers, &index)))
        return false;
    *value = (sum->base == NO_OPERAND ? 0 : registers->value[sum->base]) +
             (uint64_t)index * (uint64_t)sum->scale + (uint64_t)sum->displacement +
             (sum->is_address ? bias : 0);
    return true;
}
