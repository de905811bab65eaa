/* All that differs between processors: their features, and their floating-point mode.
 * The kernels round to nearest and flush subnormals to zero, as they do on IREE's runtime. */
#include "internal.h"

#if defined(__x86_64__)
#include <cpuid.h>

static bool has(uint32_t found, uint32_t wanted) { return (found & wanted) == wanted; }

bool bdh_cpu_has_features(void) {
    unsigned a, b, c, d;
    if (!BDH_NEEDS_AVX2) return true;
    if (!__get_cpuid(1, &a, &b, &c, &d) || !has(c, bit_SSE4_2 | bit_AVX | bit_FMA | bit_F16C | bit_OSXSAVE))
        return false;
    /* The system must also save the registers. */
    __asm__ volatile("xgetbv" : "=a"(a), "=d"(d) : "c"(0));
    if (!has(a, BDH_NEEDS_AVX512 ? 0xE6 : 0x06) || !__get_cpuid_count(7, 0, &a, &b, &c, &d)) return false;
    return has(b, BDH_NEEDS_AVX512 ? bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL : bit_AVX2);
}

static uintptr_t exchange_mode(uintptr_t mode) {
    uint32_t before, after = (uint32_t)mode;
    __asm__ volatile("stmxcsr %0\n\tldmxcsr %1" : "=m"(before) : "m"(after) : "memory");
    return before;
}
#define KERNEL_MODE 0x9FC0u

#elif defined(__aarch64__)
bool bdh_cpu_has_features(void) { return true; }

static uintptr_t exchange_mode(uintptr_t mode) {
    uintptr_t before;
    __asm__ volatile("mrs %0, fpcr\n\tmsr fpcr, %1" : "=&r"(before) : "r"(mode) : "memory");
    return before;
}
#define KERNEL_MODE (1u << 24)

#elif defined(__arm__)
#if BDH_NEEDS_NEON && __STDC_HOSTED__ && defined(__linux__)
#include <sys/auxv.h>

/* Only the system can tell. */
bool bdh_cpu_has_features(void) {
    const unsigned long neon_and_vfp4 = 1ul << 12 | 1ul << 16;
    return (getauxval(AT_HWCAP) & neon_and_vfp4) == neon_and_vfp4;
}
#else
bool bdh_cpu_has_features(void) { return true; }
#endif

static uintptr_t exchange_mode(uintptr_t mode) {
    uintptr_t before;
    __asm__ volatile("vmrs %0, fpscr\n\tvmsr fpscr, %1" : "=&r"(before) : "r"(mode) : "memory");
    return before;
}
#define KERNEL_MODE (1u << 24)

#elif defined(__riscv)
/* A program that links with the kernels is itself built for RV64GC. RISC-V cannot flush subnormals. */
bool bdh_cpu_has_features(void) { return true; }

static uintptr_t exchange_mode(uintptr_t mode) {
    uintptr_t before;
    __asm__ volatile("fscsr %0, %1" : "=r"(before) : "r"(mode) : "memory");
    return before;
}
#define KERNEL_MODE 0u

#else
#error "This compiler is not for the target of the export. Set CC to one that is."
#endif

uintptr_t bdh_enter_float_mode(void) { return exchange_mode(KERNEL_MODE); }

void bdh_leave_float_mode(uintptr_t before) { exchange_mode(before); }
