/* Three chains of identical functions. The argument says which one crashes. */
#include "twins.h"

INLINE long order_read(const volatile long *row)
{
    return row[0]; /* order_read */
}

INLINE long invoice_read(const volatile long *row)
{
    return row[0]; /* invoice_read */
}

static KEEP long order_total(const long *row)
{
    return order_read(row) * 3 + 7; /* order_total */
}

static KEEP long invoice_total(const long *row)
{
    return invoice_read(row) * 3 + 7; /* invoice_total */
}

KEEP long order_report(const long *row)
{
    long total = order_total(row); /* order_report */
    USE(total);
    return total ^ 5;
}

KEEP long invoice_report(const long *row)
{
    long total = invoice_total(row); /* invoice_report */
    USE(total);
    return total ^ 5;
}

KEEP long forward(const long *row)
{
    return invoice_report(row + 1); /* forward */
}

long (*volatile chosen)(const long *) = invoice_report;
const long *volatile nothing;

int main(int count, char **words)
{
    if (words[1][0] == 'o')
        USE(order_report(nothing) + 1); /* main */
    if (words[1][0] == 'i')
        USE(invoice_report(nothing) + 2); /* main */
    if (words[1][0] == 'r')
        USE(refund_report(nothing) + 3); /* main */
    if (words[1][0] == 'f')
        USE(forward(nothing) + 4); /* main */
    if (words[1][0] == 'p')
        USE(chosen(nothing) + 5); /* main */
    return count;
}
