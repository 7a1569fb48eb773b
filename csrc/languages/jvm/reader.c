#include "languages/jvm/reader.h"

#include "base/text.h"
#include "dump/runtimes.h"
#include "languages/jvm/code_cache.h"
#include "unwind/step.h"

/* In words below the frame pointer of an interpreted method. */
enum { CALLERS_SP_SLOT = 1, METHOD_SLOT = 3 };

typedef struct Jvm {
    Process *process;
    Arena *arena;
    const Module *module;
    RuntimeSteps steps;
    JvmLayout layout;
    bool is_opened, is_readable;
    Map blobs;   /* by addresses in them */
    Map methods; /* their locations, by their addresses */
    Map frames;  /* likewise, by place_key */
} Jvm;

static uint64_t place_key(uint64_t pc, uint64_t sp)
{
    return hash_word(hash_word(0, pc), sp);
}

static const Location *location_named(Jvm *jvm, const char *name)
{
    Location *location = name ? location_create(1, jvm->arena) : NULL;
    if (location)
        location->frames[0].function = name;
    return location;
}

static const Location *location_of_method(Jvm *jvm, uint64_t method)
{
    const Location *location = map_get(&jvm->methods, method);
    if (!location &&
        (location = location_named(
             jvm, java_method_name(jvm->process->dump, &jvm->layout, method, jvm->arena))))
        map_add(&jvm->methods, method, location);
    return location;
}

static const Blob *blob_with(Jvm *jvm, uint64_t address)
{
    if (!jvm->is_opened)
        jvm->is_readable = read_jvm_layout(jvm->process, jvm->module, &jvm->layout);
    jvm->is_opened = true;
    const Blob *known = map_get(&jvm->blobs, address);
    Blob blob;
    if (!known && jvm->is_readable &&
        find_blob(jvm->process, &jvm->layout, address, jvm->arena, &blob) &&
        (known = arena_copy(jvm->arena, &blob, sizeof blob)))
        map_add(&jvm->blobs, address, known);
    return known;
}

/* `record` is where the caller's frame pointer is saved, below the return address. */
static Step step_by_record(Unwinder *unwinder, const Cursor *frame, uint64_t record,
                           uint64_t callers_sp, Trust trust, Cursor *caller)
{
    Dump *dump = unwinder->dump;
    uint64_t pc = dump_word(dump, record + dump->arch->word), sp = cursor_sp(unwinder, frame);
    /* Even C++ calls Java through a generated stub. */
    if (callers_sp <= sp || dump_stack_at(dump, callers_sp) != dump_stack_at(dump, sp) ||
        !dump_is_generated_code(dump, pc))
        return STEP_UNKNOWN;
    *caller = cursor_at(unwinder, pc, callers_sp, trust);
    register_set(&caller->registers, dump->arch->fp, dump_word(dump, record));
    return STEP_DONE;
}

/* Compiled methods keep no frame pointer, so following that would skip their callers. */
static Step jvm_step(void *context, Unwinder *unwinder, const Cursor *frame, Cursor *caller)
{
    Jvm *jvm = context;
    Dump *dump = unwinder->dump;
    uint64_t pc = frame->registers.pc, sp = cursor_sp(unwinder, frame), word = dump->arch->word;
    const Blob *blob = unwinder->thread == dump->threads.items && dump_is_generated_code(dump, pc)
                           ? blob_with(jvm, cursor_address(frame))
                           : NULL;
    if (!blob)
        return STEP_UNKNOWN;
    uint64_t fp = cursor_fp(unwinder, frame);
    bool is_interpreted = same_text(blob->name, "Interpreter");
    if (is_interpreted && fp < sp + METHOD_SLOT * word)
        return STEP_UNKNOWN;
    /* An hs_err file marks the JVM's own code with a tilde too. */
    const Location *location =
        is_interpreted ? location_of_method(jvm, dump_word(dump, fp - METHOD_SLOT * word))
        : blob->method ? location_of_method(jvm, blob->method)
                       : location_named(jvm, arena_printf(jvm->arena, "~%s", blob->name));
    if (!location)
        return STEP_UNKNOWN;
    map_add(&jvm->frames, place_key(pc, sp), location);
    if (is_interpreted)
        return step_by_record(unwinder, frame, fp, dump_word(dump, fp - CALLERS_SP_SLOT * word),
                              TRUST_FRAME_POINTER, caller);
    if (!blob->frame_size || (frame->exact && pc < blob->body))
        return STEP_UNKNOWN;
    return step_by_record(unwinder, frame, sp + blob->frame_size - 2 * word, sp + blob->frame_size,
                          TRUST_CFI, caller);
}

bool jvm_detect(Analysis *analysis, Unwinder *unwinder, Error *error)
{
    const Dump *dump = analysis->process.dump;
    const Module *module = find_jvm(dump);
    bool has_known_frames = dump->arch->pushed_by_call && dump->arch->word == 8;
    if (!module || !has_known_frames || dump->log || unwinder->runtime)
        return true;
    Arena *arena = &analysis->report.arena;
    Jvm *jvm = arena_copy(arena, &(Jvm){&analysis->process, arena, module}, sizeof *jvm);
    if (!(analysis->jvm = jvm))
        return fail_memory(error);
    jvm->steps = (RuntimeSteps){jvm, jvm_step};
    unwinder->runtime = &jvm->steps;
    return true;
}

const Location **jvm_name_frames(Analysis *analysis, const Stack *stack)
{
    const Jvm *jvm = analysis->jvm;
    if (!jvm || !jvm->is_readable || stack != analysis->stacks.items)
        return NULL;
    const Location **named = allocated(calloc(stack->frames.count, sizeof(void *)));
    for (size_t i = 0; named && i < stack->frames.count; i++) {
        const StackFrame *frame = &stack->frames.items[i];
        named[i] = map_get(&jvm->frames, place_key(frame->pc, frame->sp));
    }
    return named;
}

void jvm_release(Analysis *analysis)
{
    Jvm *jvm = TAKE(analysis->jvm);
    if (!jvm)
        return;
    map_free(&jvm->blobs);
    map_free(&jvm->methods);
    map_free(&jvm->frames);
}
