/* What the hot path needs of the processor. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define HOT static inline __attribute__((always_inline))
#define OUT_OF_LINE __attribute__((noinline))

/* A signal handler may run between any two instructions; these keep the compiler's order. */
#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_RELAXED)
#define IN_ORDER() __atomic_signal_fence(__ATOMIC_SEQ_CST)

static inline uint64_t monotonic_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

/* local_add and local_replace change a word that only this thread and its signal handlers write.
 * On x86 that takes one instruction and no bus lock. */
#if defined(__x86_64__)

enum { CALL_PUSHES_RETURN_ADDRESS = true };

HOT uint64_t ticks_now(void)
{
    return __builtin_ia32_rdtsc();
}

HOT void local_add(uint64_t *word, uint64_t amount)
{
    __asm__ volatile("addq %1, %0" : "+m"(*word) : "er"(amount));
}

HOT bool local_replace(uint64_t *word, uint64_t expected, uint64_t desired)
{
    bool replaced;
    __asm__ volatile("cmpxchgq %3, %1"
                     : "=@ccz"(replaced), "+m"(*word), "+a"(expected)
                     : "r"(desired)
                     : "memory");
    return replaced;
}

static inline bool follows_direct_call(uint64_t return_address)
{
    return *(const uint8_t *)(return_address - 5) == 0xe8;
}

#else

enum { CALL_PUSHES_RETURN_ADDRESS = false };

HOT uint64_t ticks_now(void)
{
#if defined(__aarch64__)
    uint64_t ticks;
    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks));
    return ticks;
#else
    return monotonic_ns();
#endif
}

HOT void local_add(uint64_t *word, uint64_t amount)
{
    __atomic_fetch_add(word, amount, __ATOMIC_RELAXED);
}

HOT bool local_replace(uint64_t *word, uint64_t expected, uint64_t desired)
{
    IN_ORDER();
    bool replaced = __atomic_compare_exchange_n(word, &expected, desired, false, __ATOMIC_RELAXED,
                                                __ATOMIC_RELAXED);
    IN_ORDER();
    return replaced;
}

static inline bool follows_direct_call(uint64_t return_address)
{
    return false;
}

#endif
