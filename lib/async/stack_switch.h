/* SPDX-License-Identifier: MIT */
/* Switching between stacks, with no system call. */
#ifndef ZCOLL_ASYNC_STACK_SWITCH_H
#define ZCOLL_ASYNC_STACK_SWITCH_H

/*
 * Returns the position of a new stack, which ends at @top, a multiple of 16. The first
 * switch to it calls @entry, which must not return.
 */
void *zcoll_stack_prepare(void *top, void (*entry)(void));

/* Saves our position in @from and goes on at @to. Returns when switched back to. */
void zcoll_stack_switch(void **from, void *to);

#endif /* ZCOLL_ASYNC_STACK_SWITCH_H */
