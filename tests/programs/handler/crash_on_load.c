/* A library that crashes whatever loads it. */
static int *volatile nowhere;

__attribute__((constructor)) static void t_on_load(void)
{
    *nowhere = 1;
}
