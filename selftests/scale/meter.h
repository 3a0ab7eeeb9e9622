/* SPDX-License-Identifier: MIT */
/* What the calling process, with its threads, holds and has done. */
#ifndef SELFTESTS_SCALE_METER_H
#define SELFTESTS_SCALE_METER_H

#include <stdint.h>

#include <zcoll/zcoll.h>

/**
 * enum figure - those before @MESSAGES are since meter_open(), the rest since
 *               meter_start()
 * @DESCRIPTORS: the most that were open at once
 * @MEMORY: bytes of anonymous pages and page tables, and a share of shared pages
 * @HEAP: bytes that malloc() has handed out, touched or not
 * @MESSAGES: the communicator's sends and receives, to local ranks too
 * @MILLISECONDS: by the clock
 * @CPU_MICROSECONDS: of all threads
 * @SOCKET_CALLS: writes to a socket and reads from one that moved any bytes
 * @SYSTEM_CALLS: all but the next
 * @WAITING_CALLS: those whose number depends on how long a wait lasts
 */
enum figure {
	DESCRIPTORS,
	MEMORY,
	HEAP,
	MESSAGES,
	MILLISECONDS,
	CPU_MICROSECONDS,
	SOCKET_CALLS,
	SYSTEM_CALLS,
	WAITING_CALLS,
	NR_FIGURES
};

#define NOT_COUNTED INT64_MIN

extern const char *const figure_names[NR_FIGURES];

/*
 * Before the ranks start, in a mount namespace of the caller's own. If the
 * kernel refuses to count, the last three figures will be NOT_COUNTED.
 */
void meter_prepare(void);

/* Closes all but the standard descriptors. Only later threads are counted. */
void meter_open(void);

/* @comm is the same for both, or NULL at the start of a phase that makes it. */
void meter_start(const struct zcoll_comm *comm);
void meter_read(const struct zcoll_comm *comm, int64_t *figures);

#endif /* SELFTESTS_SCALE_METER_H */
