// SPDX-License-Identifier: MIT
/*
 * Switching between stacks. swapcontext() would add a system call for the signal mask,
 * which costs more than a small collective. A suspended stack holds the registers that
 * a function must preserve, and above them the address at which it goes on.
 */
#include <string.h>

#include "async/stack_switch.h"

#define FUNCTION(name, body)                                               \
	__asm__(".pushsection .text\n.globl " name "\n"                    \
		".hidden " name "\n.type " name ", %function\n"            \
		".p2align 4\n" name ":\n" body ".size " name ", . - " name \
		"\n.popsection")

/* clang-format off */
#ifdef __x86_64__
/* Six registers, the entry, and the return address of the entry's caller. */
#define FRAME_WORDS 8
#define ENTRY_WORD 6

FUNCTION("zcoll_stack_switch",
	 "push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
	 "mov %rsp, (%rdi)\n"
	 "mov %rsi, %rsp\n"
	 "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp\n"
	 "ret\n");
#else
/* x19 to x28, the frame pointer, the link register, and d8 to d15. */
#define FRAME_WORDS 20
#define ENTRY_WORD 11

FUNCTION("zcoll_stack_switch",
	 "stp x19, x20, [sp, #-160]!\n"
	 "stp x21, x22, [sp, #16]; stp x23, x24, [sp, #32]\n"
	 "stp x25, x26, [sp, #48]; stp x27, x28, [sp, #64]\n"
	 "stp x29, x30, [sp, #80]\n"
	 "stp d8, d9, [sp, #96]; stp d10, d11, [sp, #112]\n"
	 "stp d12, d13, [sp, #128]; stp d14, d15, [sp, #144]\n"
	 "mov x2, sp; str x2, [x0]\n"
	 "mov sp, x1\n"
	 "ldp d12, d13, [sp, #128]; ldp d14, d15, [sp, #144]\n"
	 "ldp d8, d9, [sp, #96]; ldp d10, d11, [sp, #112]\n"
	 "ldp x29, x2, [sp, #80]\n"
	 "ldp x25, x26, [sp, #48]; ldp x27, x28, [sp, #64]\n"
	 "ldp x21, x22, [sp, #16]; ldp x23, x24, [sp, #32]\n"
	 "ldp x19, x20, [sp], #160\n"
	 /* A link register of 0 ends a backtrace at the entry. */
	 "mov x30, xzr\n"
	 "ret x2\n");
#endif
/* clang-format on */

void *zcoll_stack_prepare(void *top, void (*entry)(void))
{
	void **frame = (void **)top - FRAME_WORDS;

	memset(frame, 0, FRAME_WORDS * sizeof(*frame));
	frame[ENTRY_WORD] = entry;
	return frame;
}
