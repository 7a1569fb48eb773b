#include "cause/address.h"

#include <inttypes.h>
#include <signal.h>

#include "io/files.h"

/* The last three are newer than some C libraries. */
enum { WIDEST_ACCESS = 64, TAG_FAULT_LATE = 8, TAG_FAULT = 9, SHADOW_STACK_FAULT = 10 };

static bool is_non_canonical(const Dump *dump, uint64_t address)
{
    unsigned bits = dump->arch->canonical_bits;
    return bits && (uint64_t)sign_extend(address, bits) != address;
}

static bool is_misaligned(const Access *access)
{
    return access->alignment && access->address % access->alignment;
}

bool is_refused_outright(const Dump *dump, const Access *access)
{
    return is_non_canonical(dump, access->address) || is_misaligned(access);
}

/* gcore marks every segment as readable. */
static bool may_lack_access(const Dump *dump, const Segment *segment)
{
    return dump->by_debugger && segment->flags == PF_R && !dump_mapping_at(dump, segment->start);
}

static bool allows(const Dump *dump, uint64_t address, bool writes)
{
    const Segment *segment = dump_segment_at(dump, address);
    /* gcore has no segments for the parts of files that are unchanged. */
    return segment ? (segment->flags & (writes ? PF_W : PF_R)) && !may_lack_access(dump, segment)
                   : !writes && dump_module_at(dump, address);
}

/* A guard that madvise made is dumped as zeros, and cannot be read in a live process. */
static bool may_be_in_guard(Dump *dump, uint64_t address)
{
    uint8_t page[DUMP_PAGE];
    return all_zero(page, dump_peek(dump, address / DUMP_PAGE * DUMP_PAGE, page, sizeof page));
}

/* qemu's cores and logs list no files. */
static bool may_be_in_file(const Dump *dump, uint64_t address)
{
    return dump_mapping_at(dump, address) || !dump->mappings.count || dump->lacks_map;
}

bool may_fail(Dump *dump, const Access *access, int signal)
{
    return is_refused_outright(dump, access) ||
           (signal == SIGBUS && may_be_in_file(dump, access->address)) ||
           !allows(dump, access->address, access->writes) ||
           !allows(dump, access->address + WIDEST_ACCESS - 1, access->writes) ||
           (access->near_sp && may_be_in_guard(dump, access->address));
}

/* A core has no file's size, so it cannot tell a short file from a full disk. */
static const char *explain_bus_error(const Dump *dump, const Signal *signal)
{
    const Mapping *mapping = dump_mapping_at(dump, signal->address);
    if (signal->code == BUS_MCEERR_AR || signal->code == BUS_MCEERR_AO)
        return "in memory where the hardware found an error";
    if (mapping && strstr(mapping->path, "hugepage"))
        return "in a mapping of huge pages, and the system may have had no free huge page";
    if (may_be_in_file(dump, signal->address))
        return "in a mapped file that could not supply the page: it lies past the end of the file, "
               "or the file system is full, or reading failed";
    return "in a mapping that could not supply the page";
}

static const char *explain_writable(int code)
{
    if (code == SEGV_MAPERR)
        return "within a writable mapping, so it is in a guard region from madvise, or it was "
               "mapped after the fault";
    if (code == SEGV_ACCERR)
        return "writable, so its protection was changed after the fault";
    return "in a writable mapping, and the dump does not show why the access failed";
}

static const char *explain_segv(const Analysis *analysis, const Access *access)
{
    const Dump *dump = analysis->process.dump;
    const Signal *signal = &analysis->cause.signal;
    uint64_t address = signal->address;
    int code = access ? FAULT_CODE_UNKNOWN : signal->code;
    const Segment *segment = dump_segment_at(dump, address);
    if (code == SEGV_PKUERR)
        return "protected by a memory protection key";
    if (code == TAG_FAULT)
        return "in memory whose tag does not match the pointer's tag";
    if (dump->lacks_map)
        return code == SEGV_MAPERR ? "not mapped" : "not mapped, or not accessible in this way";
    if (!segment && !dump_mapping_at(dump, address))
        return code == SEGV_ACCERR ? "in a mapping that does not allow this access" : "not mapped";
    if (segment && !segment->flags)
        return "in a guard page or another mapping without access";
    if (address == analysis->cause.registers->pc && !dump_is_code(dump, address))
        return "in memory that is not executable";
    if (segment && may_lack_access(dump, segment))
        return "in a read-only mapping, or in a guard page or another mapping without access";
    if (access && allows(dump, address, access->writes) && !access->near_sp)
        return "close to the end of a mapping, which the access may have crossed";
    if (segment && (segment->flags & PF_W))
        return explain_writable(code);
    if (code == SEGV_MAPERR)
        return "in a mapping that was made only after the fault, or in a guard within it";
    return segment || dump_module_at(dump, address)
               ? "in a read-only mapping"
               : "in a mapping that does not allow this access";
}

const char *describe_address(Analysis *analysis, const Access *access)
{
    const Dump *dump = analysis->process.dump;
    const Signal *signal = &analysis->cause.signal;
    uint64_t address = signal->address;
    const Mapping *mapping = dump_mapping_at(dump, address);
    const char *place, *file = mapping ? base_name(mapping->path) : NULL;
    if (signal->number == SIGSEGV && signal->code == TAG_FAULT_LATE)
        return "a pointer's tag did not match the memory's tag in an earlier instruction";
    if (signal->number == SIGSEGV && signal->code == SHADOW_STACK_FAULT)
        return "a return address or a jump's target failed the processor's control-flow check";
    bool misaligned = false;
    if (address < NULL_REACH && !dump_segment_at(dump, address)) {
        place = "in the null page";
    } else if (is_non_canonical(dump, address)) {
        place = "non-canonical, so no memory can be there";
    } else if (access && is_misaligned(access)) {
        misaligned = true;
        place =
            arena_printf(&analysis->report.arena,
                         "misaligned: the instruction needs a multiple of %d", access->alignment);
    } else if (signal->number == SIGBUS) {
        misaligned = signal->code == BUS_ADRALN;
        place = misaligned ? "misaligned for this instruction" : explain_bus_error(dump, signal);
    } else {
        place = explain_segv(analysis, access);
    }
    analysis->report.crash.misaligned = misaligned;
    return arena_printf(&analysis->report.arena, "address 0x%" PRIx64 " is %s%s%s%s", address,
                        place ?: "", file ? " (" : "", file ?: "", file ? ")" : "");
}
