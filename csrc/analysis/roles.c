#include "analysis/roles.h"

#include <fnmatch.h>

#include "analysis/plain_name.h"

/* These lists decide fingerprints: changing one needs a new FINGERPRINT_VERSION. */

static const char *const RUNTIME_MODULES[] = {
    "\\[vdso]",
    "libc.so*",
    "libc-2.*.so",
    "ld-linux*.so*",
    "ld-2.*.so",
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
    "__ubsan::*",
    "__ubsan_*",
    "__sanitizer::*",
    "__sanitizer_*",
    "__interceptor_*",
    "___interceptor_*",
    "google::LogMessage*",
    "google::LogDestination::*",
    "google::logging_fail",
    "google::RawLog__",
    "google::glog_internal_namespace_::*",
    "google::DumpStackTraceAndExit",
    "google::FailureSignalHandler",
    "absl::*log_internal::*",
    "absl::*raw_logging_internal::*",
    "absl::*base_internal::Throw*",
    "absl::*AbslFailureSignalHandler",
    "tcmalloc::*",
    "__rustc::*",
    "__rust_*",
    "rust_panic",
    "rust_begin_unwind",
    "panic_abort::*",
    "_start",
    NULL,
};

static const char *const RUNTIME_FILES[] = {
    "*/include/c++/*",
    "/usr/include/bits/*",
    "/usr/include/*-linux-*/bits/*",
    "*csrc/runtime/tracer/*",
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
                                            "strstr strdup printf fprintf sprintf snprintf "
                                            "vfprintf vsnprintf puts fputs fwrite fclose exit "
                                            "pthread_mutex_lock pthread_join pthread_cond_wait "
                                            "nanosleep clock_nanosleep sleep pause syscall "
                                            "start_thread clone clone3 libc_start_main_stage2";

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

static bool matches(const char *const *patterns, const char *text, int flags)
{
    for (; text && *patterns; patterns++) {
        if (fnmatch(*patterns, text, flags) == 0)
            return true;
    }
    return false;
}

static bool matches_user(const Strings *patterns, const char *text)
{
    VEC_EACH (pattern, patterns) {
        if (text && fnmatch(*pattern, text, 0) == 0)
            return true;
    }
    return false;
}

static bool named_in(const Patterns *patterns, const Frame *frame, const char *name)
{
    for (const char *rest = frame->source.file; rest && *rest; rest = strchr(rest + 1, '/')) {
        if (matches_user(&patterns->files, rest) ||
            matches_user(&patterns->files, rest + (*rest == '/')))
            return true;
    }
    return matches_user(&patterns->functions, name) ||
           matches_user(&patterns->modules, frame->module);
}

static bool is_machinery(const Frame *frame, const char *name)
{
    const SourceFrame *source = &frame->source;
    if (matches(RUNTIME_MODULES, frame->module, 0) || matches(RUNTIME_FUNCTIONS, name, 0) ||
        matches(RUNTIME_FILES, source->file, 0))
        return true;
    if (source->file || !name)
        return false;
    /* C++ programs have a `core` namespace too, but their names come with parameters. */
    bool is_rust = !strchr(source->function, '(');
    return matches(STATIC_RUNTIME_FUNCTIONS, name, 0) ||
           in_word_list(STATIC_LIBC_FUNCTIONS, name) ||
           (is_rust && (starts_with(name, "core::") || starts_with(name, "alloc::")));
}

bool in_system_library(const Frame *frame)
{
    return matches(RUNTIME_MODULES, frame->module, 0) ||
           matches(SYSTEM_LIBRARIES, frame->module_path, FNM_PATHNAME);
}

Role role_of(const Frame *frame, const Noise *noise)
{
    AUTO_FREE Text name = {0};
    if (frame->source.function)
        plain_name(frame->source.function, &name);
    if (is_machinery(frame, name.bytes) || named_in(&noise->machinery, frame, name.bytes))
        return ROLE_MACHINERY;
    bool shared = matches(HEADERS, frame->source.file, 0) || in_system_library(frame) ||
                  named_in(&noise->shared, frame, name.bytes);
    return shared ? ROLE_SHARED : ROLE_USER;
}

const char *role_name(Role role)
{
    return (const char *[]){"user", "shared", "machinery", "handler"}[role];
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
