/* SPDX-License-Identifier: MIT */
/*
 * Baselines show what the memory system allows for a collective on two ranks of
 * a node. They are bare loops, which check nothing and cannot sleep or time out.
 *
 *   mapped  reads the other rank's input in place, from shared memory
 *   staged  passes ordinary memory through a ring of shared slots
 *   cma     reads ordinary memory with process_vm_readv()
 *
 * The first two also have a streaming form, which writes the output with
 * non-temporal stores.
 */
#ifndef ZCOLL_BENCH_BASELINE_H
#define ZCOLL_BENCH_BASELINE_H

#include "workload.h"

#define MAX_BASELINES 5

/* Collective. @heap has the ordinary buffers, of @bytes each. */
struct baseline *baseline_open(const struct side *heap, size_t bytes);
void baseline_close(struct baseline *baseline);

/* Fills in a side for each loop that suits the workload, and returns how many. */
int baseline_sides(struct baseline *baseline, struct side *sides);

#endif /* ZCOLL_BENCH_BASELINE_H */
