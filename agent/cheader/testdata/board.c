/* Runs the self-tests of tests.h on a bare Cortex-M4, with a stack of 1 KB. */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The stack lies at the start of RAM, so overflowing it faults. */
#define STACK_TOP ((void *)0x20000400)

/* This is the exit call of Arm's semihosting. */
static void finish(bool passed) {
    register uint32_t call __asm__("r0") = 0x18, reason __asm__("r1") = passed ? 0x20026 : 0x20023;
    __asm__ volatile("bkpt 0xab" : : "r"(call), "r"(reason));
}

static void fault(void) { finish(false); }

#define TEST(prefix, ...) { static prefix##_workspace work; if (prefix##_self_test(__VA_ARGS__)) finish(false); }

void start(void) {
    *(volatile uint32_t *)0xe000ed88 |= 0xfu << 20; /* This turns the FPU on. */
    __asm__ volatile("dsb\nisb" : : : "memory");
#include "tests.h"
    finish(true);
}

__attribute__((section(".vectors"), used)) static void *const vectors[] = {STACK_TOP, start, fault, fault};
