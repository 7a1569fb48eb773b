/* Built twice with another NAME, giving two libraries with one layout. */
__attribute__((noinline)) static void NAME(void)
{
}

void run(void)
{
    NAME();
}
