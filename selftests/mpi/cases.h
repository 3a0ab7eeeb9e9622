/* SPDX-License-Identifier: MIT */
/* An ordinary MPI program that checks itself, and says what it expects counted. */
#ifndef SELFTESTS_MPI_CASES_H
#define SELFTESTS_MPI_CASES_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <mpi.h>

#define WORLD MPI_COMM_WORLD
#define MAX_RANKS 10
#define LENGTH(array) ((int)(sizeof(array) / sizeof((array)[0])))

extern int rank, size;
extern char *program;

/* A failure prints it. */
extern char context[128];

_Noreturn void fail(const char *file, int line, const char *what);
#define CHECK(what) ((what) ? (void)0 : fail(__FILE__, __LINE__, #what))

/* One more is due under this key of the adapter's statistics. */
void expect(const char *key);

/* An allreduce of ones, which is due under @key. */
void check_sum(MPI_Comm comm, const char *key);

/* The first call on @comm: a reduction that all others finish before its root comes. */
void check_late_root(MPI_Comm comm, int count);

void case_abi(void);
void case_movement(void);
void case_absolute(void);
void case_aliases(void);
void case_huge(void);
void case_reductions(void);
void case_forms(void);
void case_others(void);
void case_communicators(void);
void case_callbacks(void);
void case_threads(void);
void case_sessions(void);
void case_progress(void);
void case_memory(void);
void case_errors(void);
void case_late(void);
void case_nodes(void);
void case_crossed(void);
void case_early(void);
void case_behind_request(void);
void case_early_first(void);
void case_late_root(void);
void case_longer(void);
void case_recover(void);
void case_forked(void);
void case_small_stack(void);
void case_awake(void);
void case_spawn(void);
void case_absent(void);
void case_revoked(void);
void case_killed(void);
void case_at_the_end(void);
void case_many_requests(void);
void case_gatherv_in_turn(void);
void case_each_form(void);
void case_slow_peer(void);
void case_sweep(void);
void case_shuffled(void);
void case_traffic(void);
void case_mixed(void);
void case_unattended(void);
void case_orders(void);
void case_first_request(void);
void case_request_errors(void);
void case_neighbours(void);
void case_devices(void);
void case_late_driver(void);
void case_pairs(void);
void case_halves(void);
void case_miscounted(void);

#endif /* SELFTESTS_MPI_CASES_H */
