// Throws an exception that has private data beside its text.
#include <cstring>
#include <stdexcept>
#include <string>

// Byte by byte, so that no copy is left in a register or on the stack.
static void fill(std::string &text, size_t size)
{
    text.resize(size);
    for (size_t i = 0; i < size; i++)
        *(volatile char *)&text[i] = 'Z';
}

struct Context {
    std::string long_secret, short_secret;
    Context()
    {
        fill(long_secret, 40);
        fill(short_secret, 12);
    }
    virtual ~Context() = default;
    virtual const char *password() const
    {
        return long_secret.c_str();
    }
};

struct Virtual : Context, virtual std::runtime_error {
    Virtual() : std::runtime_error("refused")
    {
    }
};

struct Second : Context, std::runtime_error {
    Second() : std::runtime_error("refused")
    {
    }
};

struct Member : virtual std::runtime_error {
    Context context;
    Member() : std::runtime_error("refused")
    {
    }
};

struct Own : Context, virtual std::exception {
    const char *what() const noexcept override
    {
        return "refused";
    }
};

int main(int, char **argv)
{
    auto is = [&](const char *how) { return strcmp(argv[1], how) == 0; };
    if (is("Virtual"))
        throw Virtual();
    if (is("Second"))
        throw Second();
    if (is("Member"))
        throw Member();
    if (is("Own"))
        throw Own();
    throw Context();
}
