/* SPDX-License-Identifier: MIT */
/*
 * Baselines show what the memory system allows for a sum on two ranks. They are
 * bare loops over shared memory, which check nothing and cannot fail, sleep or
 * time out.
 */
#ifndef ZCOLL_BENCH_BASELINE_H
#define ZCOLL_BENCH_BASELINE_H

#include "workload.h"

enum baseline_kind {
	BASELINE_EXCHANGE, /* 8 bytes: each rank writes one line and polls the other's */
	BASELINE_LOOP, /* from 4 MiB: each adds both inputs, between two exchanges */
	BASELINE_STREAM, /* the same, with non-temporal stores */
	NR_BASELINES
};

/* Collective. Fills in @side, or returns false if @kind does not suit its workload. */
bool baseline_open(struct side *side, enum baseline_kind kind);
void baseline_close(struct side *side);

#endif /* ZCOLL_BENCH_BASELINE_H */
