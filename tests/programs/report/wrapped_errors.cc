// Throws the exception that its argument names, after printing what its what() returns.
#include <any>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <functional>
#include <future>
#include <ios>
#include <memory>
#include <optional>
#include <regex>
#include <stdexcept>
#include <string>
#include <system_error>
#include <variant>

#define WHAT(text)                                                                                 \
    const char *what() const noexcept override                                                     \
    {                                                                                              \
        return text;                                                                               \
    }

static const char LONG[] = "a text too long to lie within the string";

struct Wrapper : std::exception {
    int id = 302;
    std::runtime_error error{LONG};
    WHAT(error.what())
};

struct Shared : std::exception {
    std::shared_ptr<std::string> text = std::make_shared<std::string>(LONG);
    WHAT(text ? text->c_str() : "none")
};

struct Fallback : std::runtime_error {
    std::string text;
    Fallback(const char *text) : std::runtime_error("the base's"), text(text)
    {
    }
    WHAT(text.empty() ? std::runtime_error::what() : text.c_str())
};

struct Coded : std::exception {
    int code = 2;
    WHAT(code<2 ? "low" : code> 5 ? "high" : "middle")
};

struct Cloneable {
    virtual ~Cloneable() = default;
};
struct Annotated {
    virtual ~Annotated() = default;
    const char *file = "not the text";
};
template <class Error> struct Boosted : Cloneable, Error, Annotated {
    using Error::Error;
};

struct VirtualBase : Annotated, virtual std::exception {
    std::string text = LONG;
    WHAT(text.c_str())
};

struct OverridesSystem : std::system_error {
    std::string text = LONG;
    OverridesSystem() : std::system_error(ENOENT, std::generic_category(), "the base's")
    {
    }
    WHAT(text.c_str())
};

struct OwnFilesystem : std::filesystem::filesystem_error {
    OwnFilesystem() : filesystem_error("copy", "/from", std::make_error_code(std::errc::io_error))
    {
    }
};

static void raise_error(const std::string &how)
{
    if (how == "wrapper")
        throw Wrapper();
    if (how == "shared")
        throw Shared();
    if (how == "fallback-own" || how == "fallback-base")
        throw Fallback(how == "fallback-own" ? LONG : "");
    if (how == "coded")
        throw Coded();
    if (how == "boosted")
        throw Boosted<std::out_of_range>(LONG);
    if (how == "boosted-wrapper")
        throw Boosted<Wrapper>();
    if (how == "virtual-base")
        throw VirtualBase();
    if (how == "overrides-system")
        throw OverridesSystem();
    if (how == "system")
        throw std::system_error(ENOENT, std::generic_category(), "open");
    if (how == "filesystem")
        (void)std::filesystem::file_size("/no/such/file");
    if (how == "own-filesystem")
        throw OwnFilesystem();
    if (how == "ios")
        throw std::ios_base::failure("bad stream");
    if (how == "function")
        std::function<void()>()();
    if (how == "optional")
        std::optional<int>().value();
    if (how == "variant")
        std::get<1>(std::variant<int, char>());
    if (how == "any")
        std::any_cast<int>(std::any());
    if (how == "future")
        throw std::future_error(std::future_errc::no_state);
    if (how == "regex")
        throw std::regex_error(std::regex_constants::error_paren);
    try {
        throw std::logic_error("the inner one");
    } catch (...) {
        std::throw_with_nested(Wrapper());
    }
}

int main(int, char **argv)
{
    try {
        raise_error(argv[1]);
    } catch (const std::exception &error) {
        if (FILE *file = fopen("what", "w")) {
            fputs(error.what(), file);
            fclose(file);
        }
    }
    raise_error(argv[1]);
}
