/* One of large_process's libraries. */
void pass_on(void **rest)
{
    ((void (*)(void **))rest[0])(rest + 1);
    __asm__ volatile("");
}
