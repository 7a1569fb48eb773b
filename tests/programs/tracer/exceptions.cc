// Exceptions that pass through traced functions, whose exits clang does not report.
namespace shop
{

struct Guard {
    __attribute__((noinline)) ~Guard()
    {
    }
};

__attribute__((noinline)) void fail(int depth)
{
    if (depth == 0)
        throw depth;
    fail(depth - 1);
}

#ifdef INLINE
__attribute__((always_inline)) inline
#else
__attribute__((noinline))
#endif
    void
    order()
{
    Guard guard;
    fail(2);
}

template <typename T> __attribute__((noinline)) void recover(T)
{
    char buffer[512];
    asm volatile("" : : "r"(buffer) : "memory");
}

} // namespace shop

int main()
{
    for (int i = 0; i < 10; i++) {
        try {
            shop::order();
        } catch (int) {
            shop::recover("sorry");
        }
    }
}
