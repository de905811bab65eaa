/* All that the library and its kernels take from a libc, for a board that has none. */
#include <stddef.h>

/* Through a volatile pointer, so that the compiler does not turn the loops into calls of these very
 * functions. */
void *memmove(void *target, const void *source, size_t bytes) {
    volatile unsigned char *to = target;
    const unsigned char *from = source;
    for (size_t done = 0; done < bytes; done++) {
        const size_t index = target < source ? done : bytes - 1 - done;
        to[index] = from[index];
    }
    return target;
}

void *memcpy(void *target, const void *source, size_t bytes) { return memmove(target, source, bytes); }

void *memset(void *target, int byte, size_t bytes) {
    for (volatile unsigned char *to = target; bytes--;) *to++ = (unsigned char)byte;
    return target;
}

int memcmp(const void *one, const void *other, size_t bytes) {
    for (const unsigned char *a = one, *b = other; bytes--; a++, b++) {
        if (*a != *b) return *a - *b;
    }
    return 0;
}

#ifdef __ARM_EABI__
/* Arm's run-time ABI has names of its own for them, also for memory that is aligned to 4 and to 8. */
#define WITH_ALIGNMENT(suffix)                                                                               \
    void __aeabi_memclr##suffix(void *target, size_t bytes) { memset(target, 0, bytes); }                    \
    void __aeabi_memset##suffix(void *target, size_t bytes, int byte) { memset(target, byte, bytes); }       \
    void __aeabi_memcpy##suffix(void *target, const void *source, size_t bytes) {                            \
        memmove(target, source, bytes);                                                                      \
    }
WITH_ALIGNMENT()
WITH_ALIGNMENT(4)
WITH_ALIGNMENT(8)
#endif
