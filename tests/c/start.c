/* A board's start-up code for examples/board.c, where the board is qemu's emulation of Linux. */
#include <stddef.h>

int board_main(const char *prompt, size_t prompt_bytes, size_t max_tokens);

#ifdef __riscv
enum { WRITE = 64, EXIT = 93 };
#define CALL(number, first, second, third)                                                                   \
    register long a0 __asm__("a0") = first, a1 __asm__("a1") = second, a2 __asm__("a2") = third,             \
                     a7 __asm__("a7") = number;                                                              \
    __asm__ volatile("ecall" : "+r"(a0) : "r"(a1), "r"(a2), "r"(a7) : "memory")
__asm__(
    ".globl _start\n_start:\n.option push\n.option norelax\nlla gp, __global_pointer$\n.option pop\nj start");
#else
enum { WRITE = 4, EXIT = 1 };
#define CALL(number, first, second, third)                                                                   \
    register long r0 __asm__("r0") = first, r1 __asm__("r1") = second, r2 __asm__("r2") = third,             \
                     r7 __asm__("r7") = number;                                                              \
    __asm__ volatile("svc 0" : "+r"(r0) : "r"(r1), "r"(r2), "r"(r7) : "memory")
__asm__(".globl _start\n.thumb_func\n_start:\nb start");
#endif

void board_write(const char *text, size_t bytes) { CALL(WRITE, 1, (long)text, (long)bytes); }

void start(void) {
    const long status = board_main("ROMEO:\n", 7, 120);
    CALL(EXIT, status, 0, 0);
}
