/* SPDX-License-Identifier: MIT */
/*
 * A profiler plugin that aborts at any event that breaks the rules of nesting,
 * order or pairing, and keeps all of them for the test to look at.
 */
#ifndef SELFTESTS_TRACE_PLUGIN_CHECKER_H
#define SELFTESTS_TRACE_PLUGIN_CHECKER_H

#include <pthread.h>

#include "trace/nccl.h"

#define MAX_COMMS 4
#define MAX_RECORDS 100000
#define MAX_STATES 4

struct context {
	uint64_t id;
	char name[64];
	int nr_nodes, size, rank;
	bool finalized;
};

/**
 * struct record - an event; its address is its handle
 * @event: as it was started
 * @ib: what a NetPlugin's data was
 * @socket: likewise
 * @context: of its communicator
 * @thread: that started it
 * @stopped: it has been
 * @states: in order
 * @values: their arguments
 * @nr_states: how many
 * @nr_children: started so far
 * @nr_open: of those, not yet stopped
 * @bytes: in a ProxyOp's steps
 * @start_time: what version 8 has given
 * @state_time: likewise, for the last state
 * @stop_time: likewise
 */
struct record {
	struct nccl_event event;
	union {
		struct nccl_ib_data ib;
		struct nccl_socket_data socket;
	};
	struct context *context;
	pthread_t thread;
	bool stopped;
	int states[MAX_STATES];
	uint64_t values[MAX_STATES];
	int nr_states, nr_children, nr_open;
	size_t bytes;
	uint64_t start_time, state_time, stop_time;
};

/**
 * struct checker - the test sets the first five before init
 * @first_mask: what init writes to the mask
 * @declined: types that get a NULL handle
 * @init_result: what init returns
 * @warns: init logs a warning
 * @clock: what init asks for, in version 8
 * @mask: the library's
 * @contexts: one for each init
 * @nr_inits: how many
 * @nr_declined: events
 * @nr_records: a release store
 * @records: in the order of their starts
 */
struct checker {
	int first_mask;
	unsigned int declined;
	int init_result;
	bool warns;
	uint32_t clock;

	int *mask;
	struct context contexts[MAX_COMMS];
	int nr_inits;
	size_t nr_declined;
	size_t nr_records;
	struct record records[MAX_RECORDS];
};

#endif /* SELFTESTS_TRACE_PLUGIN_CHECKER_H */
