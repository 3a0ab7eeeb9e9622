/* SPDX-License-Identifier: MIT */
/* The ways in which a side can make its calls. */
#ifndef ZCOLL_BENCH_CALLS_H
#define ZCOLL_BENCH_CALLS_H

#include "workload.h"

void call_host(struct side *side, enum operation operation);
void call_library(struct side *side, enum operation operation);
/* The adapter takes no send or receive, so those go to the library. */
void call_adapter(struct side *side, enum operation operation);

#endif /* ZCOLL_BENCH_CALLS_H */
