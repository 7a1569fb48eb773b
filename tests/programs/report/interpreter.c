/* No path from the middle of `interpret` is seen to return, as each step ends in a computed goto.
 */
static int *volatile nowhere;
static volatile int total;
static volatile unsigned char program[] = {0, 0, 1, 2};

__attribute__((noinline)) static void store(void)
{
    *nowhere = 1;
}

__attribute__((noinline)) static int interpret(volatile unsigned char *next)
{
    static void *const steps[] = {&&add, &&put, &&end};
    goto *steps[*next++];
add:
    total++;
    goto *steps[*next++];
put:
    store();
    goto *steps[*next++];
end:
    return total;
}

__attribute__((noinline)) static int load(void)
{
    return interpret(program) + 1;
}

int main(void)
{
    return load() + 1;
}
