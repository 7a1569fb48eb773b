#include "fingerprint/roles.h"

#include <fnmatch.h>
#include <locale.h>

#include "elf/plain_name.h"
#include "fingerprint/engine_roles.h"
#include "fingerprint/go_roles.h"
#include "fingerprint/helpers.h"
#include "fingerprint/names.h"
#include "fingerprint/packages.h"
#include "fingerprint/python_roles.h"
#include "model/stacks.h"

/* These lists decide fingerprints: changing one needs a new FINGERPRINT_VERSION. */

static const char *const RUNTIME_MODULES[] = {
    "\\[vdso]",
    "\\[stack]",
    "\\[heap]",
    "libc.so*",
    "libc-2.*.so",
    "ld-linux*.so*",
    "ld-2.*.so",
    "ld64.so*",
    "ld-musl-*",
    "libc.musl-*",
    "libpthread[.-]*",
    "libdl[.-]*",
    "librt[.-]*",
    "libm.so*",
    "libm-2.*.so",
    "libgcc_s[.-]*",
    "libstdc++[.-]*",
    "libc++.so*",
    "libc++abi.so*",
    "libunwind.so*",
    "libstd-*.so",
    "libjemalloc.so*",
    "libtcmalloc*.so*",
    "libmimalloc*.so*",
    "lib[almt]san.so*",
    "libubsan.so*",
    "libhwasan.so*",
    "libclang_rt.*",
    "libglog.so*",
    "libabsl_log_*",
    "libabsl_raw_logging_*",
    "libabsl_failure_signal_*",
    "libabsl_throw_delegate.*",
    "libabsl_statusor.*",
    "libabsl_die_if_null.*",
    "libgdbext-*",
    NULL,
};

/* For runtimes that are linked statically, and for their inline parts. */
static const char *const RUNTIME_FUNCTIONS[] = {
    "__cxxabiv1::*",
    "__gnu_cxx::*",
    "__cxa_*",
    "__gxx_personality_v0",
    "__clang_call_terminate",
    "_Unwind_*",
    "__asan::*",
    "__asan_*",
    "__tsan::*",
    "__tsan_*",
    "__msan::*",
    "__msan_*",
    "__lsan::*",
    "__hwasan::*",
    "__hwasan_*",
    "__ubsan::*",
    "__ubsan_*",
    "__sanitizer::*",
    "__sanitizer_*",
    "__interceptor_*",
    "___interceptor_*",
    "google::LogMessage*",
    "google::LogDestination::*",
    "google::ErrnoLogMessage::*",
    "google::NullStreamFatal::*",
    "google::CheckNotNull",
    "google::logging_fail",
    "google::RawLog__",
    "google::glog_internal_namespace_::*",
    "google::DumpStackTraceAndExit",
    "google::FailureSignalHandler",
    "absl::*log_internal::*",
    "absl::*raw_logging_internal::*",
    "absl::*base_internal::Throw*",
    "absl::*internal_statusor::*",
    "absl::*StatusOr::value",
    "absl::*AbslFailureSignalHandler",
    "tcmalloc::*",
    "__rustc::*",
    "__rust_*",
    "rust_panic",
    "rust_begin_unwind",
    "panic_abort::*",
    "runtime.*",
    "runtime/internal/*",
    "internal/runtime/*",
    "_start",
    NULL,
};

/* The helpers of V8 and of a JVM, Java's own classes, and CPython's trampolines. */
static const char *const GENERATED_HELPERS[] = {
    "Builtin:*",
    "BytecodeHandler:*",
    "Stub:*",
    "Interpreter",
    "StubRoutines*",
    "~*",
    "java.*",
    "jdk.*",
    "sun.*",
    "py::*",
    NULL,
};

static const char *const RUNTIME_FILES[] = {
    "*/include/c++/*",
    "*/include/*-linux-*/c++/*",
    "/usr/include/bits/*",
    "/usr/include/*-linux-*/bits/*",
    "/usr/include/stdlib.h",
    "/usr/include/stdio.h",
    "/usr/include/string.h",
    "/usr/include/ctype.h",
    "/usr/include/wchar.h",
    "/usr/*-linux-*/include/*", /* Debian's cross compilers */
    "*/sysroot/usr/include/bits/*",
    "*/sysroot/usr/include/stdlib.h",
    "*/glibc-2.*/*",
    "/usr/src/debug/glibc/*", /* Yocto's */
    "../sysdeps/*",           /* a static glibc that was built with relative paths */
    "nptl/*",
    "*/musl-1.*/*",
    "*/libstdc++-v3/*",
    "*/libgcc/*",
    "*/libsanitizer/*",
    "*/compiler-rt/lib/*",
    "*csrc/preload/tracer/*",
    "*csrc/runtime/tracer/*", /* in programs that were linked with the tracer of 0.2.0 */
    "/rustc/*",
    "/rust/deps/*",
    "/usr/src/rustc-*",
    "*/rustlib/src/rust/library/*",
    "library/std/src/*",
    "library/core/src/*",
    NULL,
};

/* Programs may use these names too, so they count only for code without debug information. */
static const char *const STATIC_RUNTIME_FUNCTIONS[] = {
    "__*", "_IO_*", "_int_*", "_dl_*", "std::*", "operator new*", "operator delete*", NULL,
};
static const char STATIC_LIBC_FUNCTIONS[] = "abort raise gsignal kill tgkill pthread_kill malloc "
                                            "calloc realloc free cfree memalign posix_memalign "
                                            "aligned_alloc malloc_printerr malloc_consolidate "
                                            "unlink_chunk munmap_chunk sysmalloc memcpy memmove "
                                            "memset memcmp memchr strlen strnlen strcpy strncpy "
                                            "stpcpy strcat strncat strcmp strncmp strchr strrchr "
                                            "strtol strtoul strtoll strtod atoi qsort qsort_r "
                                            "fgets fread fflush getenv bcmp "
                                            "strstr strdup printf fprintf sprintf snprintf "
                                            "vfprintf vsnprintf puts fputs fwrite fclose exit "
                                            "pthread_mutex_lock pthread_join pthread_cond_wait "
                                            "nanosleep clock_nanosleep sleep pause syscall "
                                            "start_thread clone clone3 libc_start_main_stage2";

/* Version 2 of the rules did not know the runtimes in these lists. */
static const char *const NEWER_RUNTIME_MODULES[] = {"linux-gate.so*", "linux-vdso*.so*", NULL};
static const char *const NEWER_RUNTIME_FUNCTIONS[] = {
    "fuzzer::Fuzzer::*",
    "fuzzer::FuzzerDriver",
    "fuzzer::RunOneTest",
    "fuzzer::PrintStackTrace",
    "fuzzer::*Handler",
    "fuzzer::MallocHook",
    "libfuzzer_sys::*",
    "demangling_terminate_handler",
    NULL,
};
static const char *const NEWER_RUNTIME_FILES[] = {
    "*/eglibc-2.*/*",
    "*bionic/libc/*",
    "*libcxxabi/src/*",
    "compiler-rt/lib/*",
    "*sanitizer_common_*.inc",
    "*[almt]san_interceptors*",
    "*[almt]san_malloc_*",
    "*[amt]san_new_delete.*",
    "*[Ff]uzzer/Fuzzer*.cpp",
    "*libFuzzer/src/*",
    NULL,
};
/* clang links a sanitizer into the program, without debug information, and its interceptors have
 * the names of libc's functions. */
static const char *const INTERCEPTED_FAMILIES[] = {"pthread_*", "sem_*", "epoll_*", NULL};
static const char INTERCEPTED_FUNCTIONS[] =
    "read write pread pwrite pread64 pwrite64 readv writev recv recvfrom recvmsg send sendto "
    "sendmsg "
    "open open64 close dup dup2 pipe socket accept accept4 connect bind listen poll fopen fopen64 "
    "fdopen mmap mmap64 munmap strndup strcasecmp strncasecmp strspn strcspn strpbrk strtok memmem "
    "memrchr wcslen sscanf vsscanf vprintf vsprintf asprintf vasprintf printf_common scanf_common "
    "getline getdelim getaddrinfo realpath reallocarray localtime tzset setlocale abort_message";
static const char *const ANDROID_LIBRARIES[] = {"/apex/*", "/system/*", "/vendor/lib*", NULL};

static const char *const HEADERS[] = {"*.h",   "*.hh",  "*.hpp", "*.hxx", "*.h++",
                                      "*.inl", "*.ipp", "*.tcc", NULL};
/* The folders themselves; what is further down belongs to applications. */
static const char *const SYSTEM_LIBRARIES[] = {
    "/lib*/lib*.so*",
    "/usr/lib*/lib*.so*",
    "/lib/*-linux-*/lib*.so*",
    "/usr/lib/*-linux-*/lib*.so*",
    NULL,
};

/* Whether the text has the literal parts of a built-in pattern. fnmatch is slow to say no. */
static bool may_match(const char *pattern, const char *text)
{
    for (; *pattern != '*' && *pattern != '?' && *pattern != '['; pattern++, text++) {
        pattern += *pattern == '\\';
        if (*pattern != *text || !*text)
            return *pattern == *text;
    }
    for (const char *end = text + strlen(text); *pattern && *pattern != '\\';) {
        pattern = (*pattern == '[' ? strchr(pattern, ']') : pattern) + 1;
        size_t length = strcspn(pattern, "*?[\\");
        if (!(text = memmem(text, (size_t)(end - text), pattern, length)))
            return false;
        pattern += length, text += length;
    }
    return true;
}

static bool matches(const char *const *patterns, const char *text, int flags)
{
    for (; text && *patterns; patterns++) {
        if (may_match(*patterns, text) && fnmatch(*patterns, text, flags) == 0)
            return true;
    }
    return false;
}

/* `?` and `[...]` take one character of UTF-8, whatever the locale of the process. */
static bool fits(const char *pattern, const char *text)
{
    locale_t utf8 = strpbrk(pattern, "?[") ? newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL) : NULL;
    locale_t before = uselocale(utf8);
    bool found = fnmatch(pattern, text, 0) == 0;
    uselocale(before);
    if (utf8)
        freelocale(utf8);
    return found;
}

static bool matches_path_end(const char *pattern, const char *path)
{
    for (const char *rest = path; rest && *rest; rest = strchr(rest + 1, '/')) {
        if (fits(pattern, rest) || fits(pattern, rest + (*rest == '/')))
            return true;
    }
    return false;
}

/* `exempting` selects the patterns that start with `!`, or else the others. */
static bool in_list(const Strings *patterns, bool exempting, const char *text, bool is_path)
{
    VEC_EACH (pattern, patterns) {
        if (text && (**pattern == '!') == exempting &&
            (is_path ? matches_path_end(*pattern + exempting, text)
                     : fits(*pattern + exempting, text)))
            return true;
    }
    return false;
}

/* What the rules look at. Each may be NULL. */
typedef struct {
    const char *function, *name, *file, *module; /* `name` is the plain one */
} Subject;

static bool named_in(const Patterns *patterns, bool exempting, const Subject *subject)
{
    AUTO_FREE Text unversioned = {0};
    if (patterns->functions.count && subject->name)
        append_unversioned(&unversioned, subject->name, true);
    return in_list(&patterns->functions, exempting, subject->name, false) ||
           in_list(&patterns->functions, exempting, unversioned.bytes, false) ||
           in_list(&patterns->files, exempting, subject->file, true) ||
           in_list(&patterns->modules, exempting, subject->module, false);
}

/* The team's word counts before the built-in rules. */
static bool decide(bool built_in, const Patterns *patterns, const Subject *subject)
{
    return (built_in || named_in(patterns, false, subject)) && !named_in(patterns, true, subject);
}

static bool is_machinery(const Subject *subject)
{
    const char *name = subject->name;
    if (matches(RUNTIME_MODULES, subject->module, 0) || matches(RUNTIME_FUNCTIONS, name, 0) ||
        matches(RUNTIME_FILES, subject->file, 0) ||
        is_go_machinery(subject->function, subject->file))
        return true;
    if (subject->file || !name)
        return false;
    /* C++ programs have a `core` namespace too, but their names come with parameters. */
    bool is_rust = !strchr(subject->function, '(');
    return matches(STATIC_RUNTIME_FUNCTIONS, name, 0) ||
           in_word_list(STATIC_LIBC_FUNCTIONS, name) ||
           (is_rust && (starts_with(name, "core::") || starts_with(name, "alloc::")));
}

static bool is_system(const char *name, const char *path)
{
    return matches(RUNTIME_MODULES, name, 0) || in_python_installation(name, path) ||
           matches(SYSTEM_LIBRARIES, path, FNM_PATHNAME);
}

bool is_system_module(const Module *module)
{
    return is_system(module->name, module->path ?: module->found_path);
}

bool in_system_library(const Frame *frame, const ModuleReports *modules)
{
    const ModuleReport *module = module_of(modules, frame);
    return frame->role == ROLE_INTERPRETER || is_system(module->name, module->known_path);
}

/* `name` receives the plain name, which the result points to. */
static Subject subject_of(const Frame *frame, const ModuleReport *module, Text *name)
{
    bool is_python = frame->language == LANGUAGE_PYTHON;
    AUTO_FREE Text braced = {0};
    if (is_python)
        append_python_name(&braced, frame->function);
    if (braced.bytes ?: frame->function)
        plain_name(braced.bytes ?: frame->function, name);
    return (Subject){frame->function, name->bytes, frame->file,
                     is_python ? PYTHON_MODULE : module->name};
}

/* V8's "Builtin:InterpreterEntryTrampoline" is none: it stands for a function of the program. */
static bool is_generated_helper(const Frame *frame)
{
    return starts_with(frame->file ?: "", "node:") ||
           (matches(GENERATED_HELPERS, frame->function, 0) &&
            !starts_with(frame->function, "Builtin:Interpreter"));
}

Role role_of(const Frame *frame, const ModuleReport *module, const Noise *noise)
{
    Role by_place =
        frame->language == LANGUAGE_PYTHON ? role_of_python_file(frame->file) : ROLE_USER;
    if (frame->language == LANGUAGE_GENERATED && is_generated_helper(frame))
        by_place = ROLE_MACHINERY;
    AUTO_FREE Text name = {0};
    Subject subject = subject_of(frame, module, &name);
    if (by_place == ROLE_MACHINERY || decide(is_machinery(&subject), &noise->machinery, &subject))
        return ROLE_MACHINERY;
    bool shared = matches(HEADERS, frame->file, 0) || is_system(module->name, module->known_path);
    return decide(shared, &noise->shared, &subject) ? ROLE_SHARED : by_place;
}

static bool is_newer_machinery(const Subject *subject)
{
    return matches(NEWER_RUNTIME_MODULES, subject->module, 0) ||
           matches(NEWER_RUNTIME_FUNCTIONS, subject->name, 0) ||
           matches(NEWER_RUNTIME_FILES, subject->file, 0) ||
           (!subject->file && subject->name &&
            (matches(INTERCEPTED_FAMILIES, subject->name, 0) ||
             in_word_list(INTERCEPTED_FUNCTIONS, subject->name)));
}

static void mark_newer_runtimes(Frames *frames, const ModuleReports *modules, const Noise *noise)
{
    enum { REACH = 256 }; /* an id rests on the innermost frames */
    for (size_t i = 0; i < min_u64(frames->count, REACH); i++) {
        Frame *frame = &frames->items[i];
        if (!is_kept(frame) || is_guest(frame))
            continue;
        const ModuleReport *module = module_of(modules, frame);
        AUTO_FREE Text name = {0};
        Subject subject = subject_of(frame, module, &name);
        if (decide(is_newer_machinery(&subject), &noise->machinery, &subject))
            frame->role = ROLE_MACHINERY;
        else if (decide(matches(ANDROID_LIBRARIES, module->known_path, 0), &noise->shared,
                        &subject))
            frame->role = ROLE_SHARED;
    }
}

/* A static library's inner functions have any names, but are reached through a known one. */
static void mark_static_runtime(Frames *frames, const ModuleReports *modules)
{
    Frame *first = frames->items, *end = first + frames->count;
    while (first < end && (first->role == ROLE_HANDLER || first->role == ROLE_MACHINERY))
        first++;
    Frame *caller = first;
    while (caller < end && !caller->file && in_same_module(modules, caller, first))
        caller++;
    if (caller == first || caller == end || !in_same_module(modules, caller, first) ||
        caller[-1].role != ROLE_MACHINERY)
        return;
    for (Frame *frame = first; frame < caller; frame++)
        frame->role = ROLE_MACHINERY;
}

/* False if the team has exempted it. */
static bool make_shared(Frame *frame, const ModuleReports *modules, const Noise *noise)
{
    AUTO_FREE Text name = {0};
    Subject subject = subject_of(frame, module_of(modules, frame), &name);
    if (!named_in(&noise->shared, true, &subject))
        frame->role = ROLE_SHARED;
    return frame->role == ROLE_SHARED;
}

static bool has_own_source(const Frame *frame)
{
    return frame->role == ROLE_USER && frame->file;
}

/* If all of a stack is in packages, as after `conan create` or in a checkout below /srv/vendor/,
 * one of them is the program: the one that has its name, or else the outermost. Returns a file of
 * it, or NULL. */
static const char *file_in_own_package(const Frames *frames, const ModuleReports *modules)
{
    const char *named = NULL, *outermost = NULL;
    VEC_EACH (frame, frames) {
        if (!has_own_source(frame) || frame->file == outermost)
            continue;
        if (!package_length(frame->file))
            return NULL;
        outermost = frame->file;
        if (is_in_conan_package_of(frame->file, module_of(modules, frame)->name))
            named = frame->file;
    }
    return named ?: outermost;
}

static void mark_packages(Frames *frames, const ModuleReports *modules, const Noise *noise)
{
    const char *own = file_in_own_package(frames, modules), *file = NULL;
    size_t own_length = package_length(own);
    bool is_foreign = false;
    VEC_EACH (frame, frames) {
        if (!has_own_source(frame))
            continue;
        if (frame->file != file) {
            size_t length = package_length(file = frame->file);
            is_foreign = length && (length != own_length || strncmp(file, own, length) != 0);
        }
        if (is_foreign)
            make_shared(frame, modules, noise);
    }
}

/* A thread's main loop may never return either, but it has no caller to fail for. */
static bool fails_for_caller(const Frame *frame, const Frames *frames, Kind kind)
{
    if (!frame->never_returns || kind == KIND_DEADLOCK || kind == KIND_SNAPSHOT ||
        kind == KIND_STACK_OVERFLOW)
        return false;
    for (const Frame *caller = frame + 1; caller < frames->items + frames->count; caller++) {
        if (has_own_source(caller))
            return true;
    }
    return false;
}

/* Cython puts these into every module. Each call of Python goes through one. */
static bool is_cython_helper(const Frame *frame)
{
    return starts_with(frame->function ?: "", "__Pyx_");
}

void refine_roles(Frames *frames, const ModuleReports *modules, Kind kind, const Noise *noise,
                  Rules rules)
{
    if (rules == RULES_CURRENT)
        mark_newer_runtimes(frames, modules, noise);
    if (frames->count)
        mark_static_runtime(frames, modules);
    VEC_EACH (frame, frames) {
        if (frame->code_hash) /* a few instructions may occur anywhere, so the caller counts too */
            frame->role = ROLE_SHARED;
    }
    blame_hosted_function(frames, modules, kind);
    if (rules == RULES_CURRENT)
        mark_packages(frames, modules, noise);
    if (rules == RULES_CURRENT && kind == KIND_PANIC)
        mark_later_panics(frames);
    bool calls_helper = false;
    const Frame *helper =
        rules == RULES_CURRENT && is_deliberate(kind) ? outermost_helper(frames) : NULL;
    VEC_EACH (frame, frames) {
        if (frame->role != ROLE_USER)
            continue;
        bool is_helper =
            (helper && frame <= helper) ||
            (rules == RULES_CURRENT &&
             (fails_for_caller(frame, frames, kind) || is_cython_helper(frame) ||
              (kind == KIND_PANIC && panics_for_caller(frame)))) ||
            (frame->function && is_named_like_helper(frame->function, kind, rules, calls_helper));
        if (!is_helper || !make_shared(frame, modules, noise))
            break;
        calls_helper = rules == RULES_CURRENT && is_deliberate(kind);
    }
}

void noise_free(Noise *noise)
{
    Patterns *both[] = {&noise->machinery, &noise->shared};
    for (size_t i = 0; i < COUNT_OF(both); i++) {
        VEC_FREE(&both[i]->functions);
        VEC_FREE(&both[i]->files);
        VEC_FREE(&both[i]->modules);
    }
}
