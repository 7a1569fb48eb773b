#include "dump/runtimes.h"

#include "base/text.h"

static bool has_prefix(const Module *module, const char *const *prefixes)
{
    return module && starts_with_any(module->name, prefixes);
}

bool is_loader(const Module *module)
{
    static const char *const names[] = {"ld-linux", "ld-2.", "ld64.so", NULL};
    return has_prefix(module, names);
}

bool is_c_library(const Module *module)
{
    static const char *const names[] = {"libc.",      "libc-2.",  "libm.so", "libm-2.",
                                        "libdl.",     "libdl-2.", "librt.",  "librt-2.",
                                        "libpthread", "ld-musl-", NULL};
    return is_loader(module) || has_prefix(module, names);
}

bool is_cxx_library(const Module *module)
{
    static const char *const names[] = {"libstdc++", "libc++", "libgcc_s", "libunwind.", NULL};
    return has_prefix(module, names);
}

bool is_runtime_library(const Module *module)
{
    return is_c_library(module) || is_cxx_library(module);
}

bool is_glibc_module(const char *name)
{
    static const char *const names[] = {"libc.so.6", "libc-2.", NULL};
    return starts_with_any(name, names);
}

const Module *find_glibc(const Dump *dump)
{
    VEC_EACH (module, &dump->modules) {
        if (is_glibc_module(module->name))
            return module;
    }
    return dump_auxv(dump, AT_BASE) ? NULL : dump->executable;
}

bool is_node_module(const char *name)
{
    return name && (in_word_list("node nodejs", name) || starts_with(name, "libnode.so"));
}

bool is_jvm_module(const char *name)
{
    return same_text(name, "libjvm.so");
}

const Module *find_jvm(const Dump *dump)
{
    VEC_EACH (module, &dump->modules) {
        if (is_jvm_module(module->name))
            return module;
    }
    return NULL;
}
