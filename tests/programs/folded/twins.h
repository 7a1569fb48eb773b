/* Builds as C and as C++. A comment names the function that its line belongs to. */
#define KEEP __attribute__((noinline))
#define INLINE static inline __attribute__((always_inline))
#define USE(value) __asm__ volatile("" : : "r"(value))

#ifdef __cplusplus
namespace shop
{
#endif

long refund_report(const long *row);

#ifdef __cplusplus
}
using namespace shop;
#endif
