/* Crashes while dlopen runs it, with the loader's lock held. */
static int *volatile nowhere;

__attribute__((constructor)) void t_constructor(void)
{
    *nowhere = 1;
}
