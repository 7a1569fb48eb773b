#include "fingerprint/fingerprint.h"

#include <ctype.h>
#include <inttypes.h>
#include <sha2.h>

#include "elf/plain_name.h"
#include "fingerprint/detail.h"
#include "fingerprint/engine_roles.h"
#include "fingerprint/names.h"
#include "fingerprint/python_roles.h"
#include "model/stacks.h"

enum {
    SHARED_FRAMES_MAX = 8,
    MACHINERY_FRAMES_MAX = 8,
    TOP_FRAMES = 3,
    TITLE_FRAMES = 3,
    TITLE_WIDTH = 100,
    TITLE_TYPE_WIDTH = 50,
    /* A function belongs to a runaway recursion if it is at least this share of the commonest. */
    CYCLE_SHARE = 32,
    CYCLE_LEAST = 4,
};

typedef struct {
    const char *key;
    const Frame *frame;
    uint64_t weight;
} Choice;

typedef struct {
    Arena *arena;
    const ModuleReports *modules;
    Rules rules;
    VEC(Choice) chosen;
    bool generic, failed;
} Chooser;

/* What one bug keeps from run to run: a dangling pointer can give several kinds. */
static const char *class_of(Kind kind)
{
    static const char *const classes[] = {
        [KIND_NULL_DEREFERENCE] = "memory",
        [KIND_BAD_ACCESS] = "memory",
        [KIND_BAD_CALL] = "memory",
        [KIND_BUS_ERROR] = "memory",
        [KIND_STACK_OVERFLOW] = "overflow",
        [KIND_STACK_SMASHED] = "smash",
        [KIND_HEAP_CORRUPTION] = "heap",
        [KIND_UNCAUGHT_EXCEPTION] = "exception",
        [KIND_PURE_VIRTUAL_CALL] = "pure-virtual",
        [KIND_DIVISION_BY_ZERO] = "arithmetic",
        [KIND_ILLEGAL_INSTRUCTION] = "trap",
    };
    return kind < COUNT_OF(classes) && classes[kind] ? classes[kind] : Kind_type.words[kind];
}

static bool has_place(const Frame *frame)
{
    return frame->module || is_guest(frame);
}

static void append_place(Text *text, const ModuleReports *modules, const Frame *frame)
{
    const ModuleReport *module = module_of(modules, frame);
    if (frame->language == LANGUAGE_PYTHON)
        text_printf(text, PYTHON_MODULE "%s+0x%x", frame->file, frame->line);
    else if (frame->code_hash)
        text_printf(text, "generated code %s", frame->code_hash);
    else if (frame->language == LANGUAGE_GENERATED && frame->function)
        text_add(text, frame->function);
    else
        text_printf(text, "%s+0x%" PRIx64, module->known_build_id ?: module->name ?: "?", frame->offset);
}

static void append_function(Text *text, const Frame *frame, Rules rules)
{
    AUTO_FREE Text plain = {0};
    plain_name(frame->function, rules == RULES_CURRENT ? &plain : text);
    append_unversioned(text, text_string(&plain), frame->role != ROLE_USER);
}

/* With line tables alone, an inlined Rust function lacks its module, which for `mod.rs` only the
 * directory names. */
static void append_file(Text *key, const Frame *frame, Rules rules)
{
    const char *name = base_name(frame->file);
    bool lacks_module = same_text(name, "mod.rs") && name > frame->file && frame->function &&
                        !strstr(frame->function, "::");
    if (rules == RULES_CURRENT && frame->folder) {
        text_printf(key, "%s/", frame->folder);
    } else if (rules == RULES_CURRENT && lacks_module) {
        for (name--; name > frame->file && name[-1] != '/';)
            name--;
    }
    text_printf(key, "%s:", name);
}

/* Machinery goes by its place, since its names come and go with libc's debug information. */
static Choice choice_for(Chooser *chooser, const Frame *frame)
{
    AUTO_FREE Text key = {0};
    if (frame->file && is_kept(frame))
        append_file(&key, frame, chooser->rules);
    if (frame->function && (is_kept(frame) || !has_place(frame)))
        append_function(&key, frame, chooser->rules);
    else
        append_place(&key, chooser->modules, frame);
    const char *copy = arena_strdup(chooser->arena, text_string(&key));
    chooser->failed |= key.failed || !copy;
    return (Choice){copy ?: "", frame, frame->repeat};
}

/* Recursion, direct or not, must not change the list. */
static void choose(Chooser *chooser, Choice choice)
{
    VEC_EACH (earlier, &chooser->chosen) {
        if (same_text(earlier->key, choice.key))
            return;
    }
    chooser->failed |= !VEC_PUSH(&chooser->chosen, choice);
}

/* In a static program without symbols, as in any of Go's, every abort ends in the same nameless
 * `raise`, and nothing tells where the runtime's frames end. */
static bool aborts_in_nameless_runtime(const Evidence *evidence, const Frames *frames)
{
    Kind kind = evidence->kind;
    /* An abort with a message may be a sanitizer's, whose log starts at the program's frame. */
    bool is_in_raise = kind == KIND_HEAP_CORRUPTION || kind == KIND_UNCAUGHT_EXCEPTION ||
                       kind == KIND_PURE_VIRTUAL_CALL || (kind == KIND_ABORT && !evidence->message);
    VEC_EACH (frame, frames) {
        if (is_kept(frame))
            return is_in_raise && !frame->function && frame->trust == TRUST_CONTEXT;
    }
    return false;
}

/* The first kept frame, and its callers for as long as it is shared code. */
static void choose_innermost(Chooser *chooser, const Evidence *evidence, const Frames *frames)
{
    size_t before = chooser->chosen.count;
    bool any_kept = false, is_current = evidence->rules == RULES_CURRENT;
    bool has_only_runtime = is_current && aborts_in_nameless_runtime(evidence, frames);
    VEC_EACH (frame, frames) {
        if (!is_kept(frame) || has_only_runtime)
            continue;
        any_kept = true;
        if (frame->role == ROLE_USER || chooser->chosen.count - before < SHARED_FRAMES_MAX)
            choose(chooser, choice_for(chooser, frame));
        if (frame->role == ROLE_USER)
            break;
    }
    chooser->generic |= !any_kept || (is_current && hides_hosted_function(frames, evidence->modules,
                                                                          evidence->kind));
    VEC_EACH (frame, frames) {
        if (any_kept || chooser->chosen.count - before == MACHINERY_FRAMES_MAX)
            break;
        if (frame->role != ROLE_HANDLER && frame->trust != TRUST_TAIL_CALL)
            choose(chooser, choice_for(chooser, frame));
    }
}

/* Counting functions, instead of taking the folded cycle, also serves a recursion that never
 * repeats exactly, and one that the compiler has unrolled. */
static void choose_cycle(Chooser *chooser, const Frames *frames)
{
    AUTO_VEC VEC(Choice) counts = {0};
    CLEANUP(map_free) Map by_place = {0}, by_key = {0}; /* indices into counts, from 1 */
    uint64_t most = 0;
    VEC_EACH (frame, frames) {
        if (!is_kept(frame))
            continue;
        uint64_t place =
            hash_word(hash_word(frame->offset, frame->module), (uintptr_t)frame->function);
        size_t number = (uintptr_t)map_get(&by_place, place);
        if (!number) {
            Choice choice = choice_for(chooser, frame);
            uint64_t key = hash_bytes(0, choice.key, strlen(choice.key));
            choice.weight = 0;
            number = (uintptr_t)map_get(&by_key, key)
                         ?: VEC_PUSH(&counts, choice) ? counts.count
                                                      : 0;
            if (!number || !map_put(&by_key, key, (void *)number) ||
                !map_put(&by_place, place, (void *)number)) {
                chooser->failed = true;
                return;
            }
        }
        counts.items[number - 1].weight += frame->repeat;
        most = max_u64(most, counts.items[number - 1].weight);
    }
    bool past_commonest = false;
    VEC_EACH (choice, &counts) {
        /* In `walk > walk > parse > loop > loop > ...`, stop at `parse`: `walk` did not overflow.
         */
        if (past_commonest && choice->weight < CYCLE_LEAST)
            break;
        past_commonest |= choice->weight == most;
        if (choice->weight >= max_u64(CYCLE_LEAST, most / CYCLE_SHARE))
            chooser->failed |= !VEC_PUSH(&chooser->chosen, *choice);
    }
}

static int by_key(const void *a, const void *b)
{
    return strcmp(((const Choice *)a)->key, ((const Choice *)b)->key);
}

/* Returns whether the choice is a set, not a call path. */
static bool choose_frames(Chooser *chooser, const Evidence *evidence)
{
    if (evidence->kind == KIND_STACK_OVERFLOW && evidence->stack_count)
        choose_cycle(chooser, &evidence->stacks[0]);
    bool is_cycle = chooser->chosen.count != 0, is_set = is_cycle || evidence->stack_count > 1;
    for (size_t i = 0; !is_cycle && i < evidence->stack_count; i++)
        choose_innermost(chooser, evidence, &evidence->stacks[i]);
    if (is_set && chooser->chosen.count)
        qsort(chooser->chosen.items, chooser->chosen.count, sizeof(Choice), by_key);
    return is_set;
}

/* The kind of a hang's wait as every form of dump shows it, or WAIT_NONE. The handler's signal ends
 * a wait with a timeout, and many a wait for a descriptor. And it can take libc's file or Python's
 * heap to tell what a plain futex belongs to. */
static WaitKind stable_kind(const Wait *wait)
{
    switch (wait->timed ? WAIT_NONE : wait->kind) {
    case WAIT_NONE:
    case WAIT_DESCRIPTOR:
    case WAIT_GIL:
        return WAIT_NONE;
    case WAIT_CONDITION:
    case WAIT_SEMAPHORE:
    case WAIT_PYTHON_LOCK:
    case WAIT_PYTHON_RLOCK:
        return WAIT_FUTEX;
    default:
        return wait->kind;
    }
}

/* Each sort of wait once, in a fixed order. A deadlock's waits are mutexes unless it says more. */
static void append_waits(Text *text, const Evidence *evidence)
{
    bool is_deadlock = evidence->kind == KIND_DEADLOCK;
    if (evidence->rules != RULES_CURRENT || !is_hang(evidence->kind))
        return;
    bool seen[WAIT_DESCRIPTOR + 1][OWNER_OUTSIDE + 1] = {0};
    for (size_t i = 0; i < evidence->wait_count; i++) {
        const Wait *wait = &evidence->waits[i];
        WaitKind kind = stable_kind(wait);
        if (kind < COUNT_OF(seen) && !(is_deadlock && kind == WAIT_MUTEX))
            seen[kind][kind == WAIT_FUTEX ? OWNER_PRESENT : wait->owner_state] = true;
    }
    for (size_t kind = WAIT_NONE + 1; kind < COUNT_OF(seen); kind++) {
        for (size_t state = 0; state < COUNT_OF(*seen); state++) {
            if (seen[kind][state])
                text_printf(text, "wait %s%s%s\n", WaitKind_type.words[kind], state ? " " : "",
                            state ? OwnerState_type.words[state] : "");
        }
    }
}

static void append_without_spaces(Text *text, const char *source)
{
    for (; *source; source++) {
        if (!isspace((unsigned char)*source))
            text_append(text, source, 1);
    }
}

static const char *hash_text(const Text *text, Arena *arena)
{
    char hex[SHA256_DIGEST_STRING_LENGTH];
    SHA256Data((const uint8_t *)text_string(text), text->size, hex);
    return arena_strndup(arena, hex, 2 * (size_t)FINGERPRINT_BYTES);
}

static void append_cause(Text *title, Kind kind, const char *detail)
{
    const char *type = detail + (starts_with(detail, "std::") ? strlen("std::") : 0);
    if (kind != KIND_UNCAUGHT_EXCEPTION || !*detail)
        text_printf(title, *detail ? "%s `%s`" : "%s%s", Kind_type.words[kind], detail);
    else if (strlen(type) > TITLE_TYPE_WIDTH)
        plain_name(type, title);
    else
        text_add(title, type);
}

/* Up to `most` of the chosen frames. The user's own take the room first. */
static void append_titled_frames(Text *title, const Chooser *chooser, bool is_set, size_t most)
{
    size_t own = 0, listed = 0;
    bool any_kept = false;
    VEC_EACH (choice, &chooser->chosen) {
        own += choice->frame->role == ROLE_USER;
        any_kept |= is_kept(choice->frame);
    }
    size_t others = most - min_u64(own, most);
    bool skipped = false;
    VEC_EACH (choice, &chooser->chosen) {
        const Frame *frame = choice->frame;
        /* A thread of a deadlock may have only machinery left, after a tail call. */
        if (any_kept && !is_kept(frame))
            continue;
        if (listed == most || (frame->role != ROLE_USER && !others)) {
            skipped = true;
            continue;
        }
        others -= frame->role != ROLE_USER;
        text_add(title, !listed++ ? " in " : is_set ? ", " : skipped ? " < ... < " : " < ");
        if (frame->function)
            append_function(title, frame, chooser->rules);
        else if (frame->code_hash)
            append_place(title, chooser->modules, frame);
        else
            text_printf(title, "%s+0x%" PRIx64, module_of(chooser->modules, frame)->name ?: "?",
                        frame->offset);
    }
}

static void append_title(Text *title, Kind kind, const char *detail, const Chooser *chooser,
                         bool is_set)
{
    append_cause(title, kind, detail);
    size_t cause_size = title->size;
    for (size_t most = TITLE_FRAMES; most; most--) {
        text_truncate(title, cause_size);
        append_titled_frames(title, chooser, is_set, most);
        if (title->size <= TITLE_WIDTH)
            break;
    }
}

static void append_top_places(Text *text, const ModuleReports *modules, const Frames *frames)
{
    size_t taken = 0;
    VEC_EACH (frame, frames) {
        if (is_kept(frame) && taken++ < TOP_FRAMES) {
            append_place(text, modules, frame);
            text_add(text, "\n");
        }
    }
}

/* A caller of the runtime is found the same way whenever that library's file is missing. And after
 * a bad call, the return address is still on top of the stack. Neither is a guess. */
static bool is_guessed(const Evidence *evidence, const Frame *frame)
{
    for (size_t i = 0; i < evidence->stack_count && frame->trust == TRUST_SCAN; i++) {
        const Frame *callee = NULL;
        VEC_EACH (each, &evidence->stacks[i]) {
            if (each->offset == frame->offset && in_same_module(evidence->modules, each, frame))
                return !callee || (has_place(callee) ? callee->role != ROLE_MACHINERY
                                                     : evidence->kind != KIND_BAD_CALL);
            callee = each;
        }
    }
    return false;
}

/* Any thread of a deadlock may be listed first, so one is picked by its places. */
static void append_places(Text *text, const Evidence *evidence)
{
    size_t start = text->size;
    for (size_t i = 0; i < evidence->stack_count; i++) {
        AUTO_FREE Text places = {0};
        append_top_places(&places, evidence->modules, &evidence->stacks[i]);
        if (!i ||
            strcmp(text_string(&places), text_string(text) + min_u64(start, text->size)) < 0) {
            text_truncate(text, start);
            text_add(text, text_string(&places));
        }
    }
}

static bool split_lines(const Text *text, Arena *arena, Sentences *lines)
{
    char *rest = arena_strdup(arena, text_string(text));
    for (char *line; rest && *rest && (line = strsep(&rest, "\n"));) {
        if (!VEC_PUSH(lines, line))
            return false;
    }
    return rest != NULL;
}

/* Without its tasks, as in faulthandler's log, every hang of an idle event loop looks the same. */
static bool lacks_tasks(const Chooser *chooser, const Evidence *evidence)
{
    if (evidence->stack_count != 1 || evidence->rules != RULES_CURRENT)
        return false;
    /* A log with only Python frames cannot tell a watchdog's SIGABRT from an abort. */
    bool may_be_sent = evidence->kind == KIND_ABORT && !evidence->message &&
                       chooser->chosen.count && is_guest(chooser->chosen.items[0].frame);
    return (is_hang(evidence->kind) || may_be_sent) && is_in_event_loop(evidence->stacks);
}

static bool hash_evidence(const Evidence *evidence, Arena *arena, Fingerprint *fingerprint)
{
    Chooser chooser = {arena, evidence->modules, evidence->rules};
    AUTO_FREE Text detail = {0}, hashed = {0}, title = {0};
    bool is_set = choose_frames(&chooser, evidence);
    append_detail(&detail, evidence->kind, evidence->message, evidence->rules);
    append_title(&title, evidence->kind, text_string(&detail), &chooser, is_set);
    *fingerprint =
        (Fingerprint){.title = arena_strdup(arena, title.bytes), .version = FINGERPRINT_VERSION};
    fingerprint->weak = fingerprint->generic =
        chooser.generic || !chooser.chosen.count || lacks_tasks(&chooser, evidence);

    text_printf(&hashed, "version %d\nclass %s\n", INPUTS_VERSION,
                class_of(failed_check(evidence->kind, evidence->message) ? KIND_ASSERTION
                                                                         : evidence->kind));
    if (detail.size) {
        text_add(&hashed, "detail ");
        append_without_spaces(&hashed, detail.bytes);
        text_add(&hashed, "\n");
    }
    append_waits(&hashed, evidence);
    size_t cause_size = hashed.size;
    bool needs_program = fingerprint->generic;
    VEC_EACH (choice, &chooser.chosen) {
        const Frame *frame = choice->frame;
        text_printf(&hashed, "frame %s\n", choice->key);
        bool is_vague = !frame->file || !frame->function;
        fingerprint->weak |= is_vague || is_guessed(evidence, frame);
        needs_program |=
            is_vague || ends_with(choice->key, ":main") || strstr(choice->key, ":main::{lambda}");
    }
    if (needs_program && evidence->program)
        text_printf(&hashed, "program %s\n", evidence->program);
    fingerprint->id = hash_text(&hashed, arena);
    bool listed = split_lines(&hashed, arena, &fingerprint->inputs);

    if (!fingerprint->generic) {
        text_truncate(&hashed, cause_size);
        append_places(&hashed, evidence);
    }
    fingerprint->exact = hash_text(&hashed, arena);
    VEC_FREE(&chooser.chosen);
    return listed && fingerprint->id && fingerprint->exact && fingerprint->title &&
           !chooser.failed && !hashed.failed && !detail.failed;
}

/* A copy of the stack, with Python frames as they are hashed and with refined roles. The native
 * frames' roles also go back to the stack. */
static bool prepare_stack(const Evidence *evidence, Frames *stack, Arena *arena, Frames *copy)
{
    if (!VEC_RESERVE(copy, stack->count))
        return false;
    mark_interpreter(stack, evidence->modules);
    CLEANUP(map_free) Map forms = {0};
    VEC_EACH (frame, stack) {
        if (!VEC_PUSH(copy, *frame))
            return false;
        Frame *own = VEC_LAST(copy);
        if (frame->language != LANGUAGE_PYTHON)
            continue;
        uint64_t key = hash_word((uintptr_t)frame->function, (uintptr_t)frame->file);
        const Frame *form = map_get(&forms, key);
        if (form) {
            own->function = form->function;
            own->file = form->file;
        } else {
            put_in_hashed_form(own, arena);
            map_add(&forms, key, own);
        }
    }
    refine_roles(copy, evidence->modules, evidence->kind, evidence->noise, evidence->rules);
    for (size_t i = 0; i < stack->count; i++) {
        if (!is_guest(&stack->items[i]))
            stack->items[i].role = copy->items[i].role;
    }
    return evidence->rules != RULES_CURRENT || name_bare_lambdas(copy, arena);
}

bool fingerprint_compute(const Evidence *evidence, Arena *arena, Fingerprint *fingerprint)
{
    AUTO_FREE Frames *copies = allocated(calloc(evidence->stack_count, sizeof *copies));
    if (!copies)
        return false;
    bool done = true;
    for (size_t i = 0; i < evidence->stack_count; i++)
        done &= prepare_stack(evidence, &evidence->stacks[i], arena, &copies[i]);
    Evidence prepared = *evidence;
    prepared.stacks = copies;
    done = done && hash_evidence(&prepared, arena, fingerprint);
    for (size_t i = 0; i < evidence->stack_count; i++)
        VEC_FREE(&copies[i]);
    return done;
}
