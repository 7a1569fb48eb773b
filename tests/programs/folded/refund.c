/* The twins in another unit, where nothing is inlined. */
#include "twins.h"

static KEEP long refund_total(const long *row)
{
    return *(const volatile long *)row * 3 + 7; /* refund_total */
}

#ifdef __cplusplus
namespace shop
{
#endif

KEEP long refund_report(const long *row)
{
    long total = refund_total(row); /* refund_report */
    USE(total);
    return total ^ 5;
}

#ifdef __cplusplus
}
#endif
