/* SPDX-License-Identifier: MIT */
/*
 * What the memory system allows for a sum on two ranks: bare loops over shared
 * memory, which check nothing and cannot fail, sleep or time out.
 */
#ifndef ZCOLL_BENCH_BASELINE_H
#define ZCOLL_BENCH_BASELINE_H

#include "workload.h"

enum floor_kind {
	FLOOR_EXCHANGE, /* 8 bytes: each rank writes one line and polls the other's */
	FLOOR_LOOP, /* from 4 MiB: each adds both inputs, between two exchanges */
	FLOOR_STREAM, /* the same, with non-temporal stores */
	NR_FLOORS
};

/* Collective. Completes @side; false if that kind is not for its cell. */
bool floor_open(struct side *side, enum floor_kind kind);
void floor_close(struct side *side);

#endif /* ZCOLL_BENCH_BASELINE_H */
