/* SPDX-License-Identifier: MIT */
/*
 * The layout of the flight recorder: the state that a process publishes for
 * tools, which read it from outside without the process's help. It is at the
 * start of the process's arena, and links by offsets in that file to a record
 * for each communicator. The process may be stopped after any store, so a
 * reader never waits for a writer: it drops the one entry that is torn.
 *
 * Any change here, or to the opcodes of core/call.h, needs a new version.
 */
#ifndef ZCOLL_BASE_RECORDER_LAYOUT_H
#define ZCOLL_BASE_RECORDER_LAYOUT_H

#include <zcoll/zcoll.h>

#include "base/error.h"
#include "base/tuning.h"

#define ZCOLL_ARENA_NAME "zcoll"
#define ZCOLL_RECORDER_MAGIC UINT64_C(0x6472616f626c637a) /* "zclboard" */
#define ZCOLL_RECORDER_VERSION 2

#define ZCOLL_RECORDER_TEXT 64
#define ZCOLL_HISTORY 16
#define ZCOLL_CALL_RING (2 * ZCOLL_HISTORY)
#define ZCOLL_OPCODE_BITS 8
#define ZCOLL_MAX_WAIT_RECORDS 16
#define ZCOLL_MAX_AWAITED 8
#define ZCOLL_MAX_ACTIVITIES 16
#define ZCOLL_MAX_CHOICES 192

/*
 * A stamp is a sequence count that guards an entry or a field. It is 0 during a
 * write, and never has the same value for different contents. In an entry it is
 * the first word.
 */

/* A process's rank in its job. All zeroes if it has not been set. */
struct zcoll_job_place {
	uint64_t job;
	int32_t rank;
	int32_t size;
};

/**
 * struct zcoll_activity - a wait that is in no communicator record
 * @stamp: 0 also if there is no such wait
 * @since_ns: when it began, by CLOCK_MONOTONIC
 * @text: what the thread waits in
 */
struct zcoll_activity {
	uint64_t stamp;
	uint64_t since_ns;
	char text[2 * ZCOLL_RECORDER_TEXT];
};

/**
 * struct zcoll_recorder - the header of a process's flight recorder
 * @magic: this and @version keep their places in all versions
 * @version: of all that follows
 * @pid: in the process's own namespace
 * @generation: grows after each change to the list, before a record is freed
 * @first: the offset of the newest communicator record, or 0
 * @calls: the total of communicators that have been destroyed
 * @bytes: their total bytes, by path
 * @place_stamp: guards @place
 * @place: from zcoll_set_identity()
 * @activities: in no order
 */
struct zcoll_recorder {
	uint64_t magic;
	uint32_t version;
	int32_t pid;
	uint64_t generation;
	uint64_t first;
	uint64_t calls;
	uint64_t bytes[ZCOLL_MAX_PATHS];
	uint64_t place_stamp;
	struct zcoll_job_place place;
	struct zcoll_activity activities[ZCOLL_MAX_ACTIVITIES];
};

/* @sequence is that of the collective. */
struct zcoll_label_entry {
	uint64_t sequence;
	char text[ZCOLL_RECORDER_TEXT];
};

/**
 * struct zcoll_batch_entry - a point-to-point operation
 * @serial: its number among such operations, from 1
 * @finished: @serial, once it has succeeded; written on its own
 * @after: the collectives that had begun before it
 * @bytes: in its messages
 * @peer: of its first message; -1 for any rank
 * @label: the caller's, or empty
 */
struct zcoll_batch_entry {
	uint64_t serial;
	uint64_t finished;
	uint64_t after;
	uint64_t bytes;
	int32_t peer;
	uint32_t nr;
	char operation[ZCOLL_RECORDER_TEXT / 2];
	char label[ZCOLL_RECORDER_TEXT];
};

enum zcoll_need {
	ZCOLL_NEED_ROUND, /* the peer must join a collective */
	ZCOLL_NEED_SEND, /* the peer must send */
	ZCOLL_NEED_RECEIVE, /* the peer must receive */
	ZCOLL_NR_NEEDS
};

/* @rank and @tag are -1 for any. @tag and @bytes are for a message. */
struct zcoll_awaited {
	int32_t rank;
	uint32_t need;
	int64_t tag;
	uint64_t bytes;
};

/**
 * struct zcoll_wait_record - a wait that has become slow
 * @stamp: 0 also if there is no such wait
 * @since_ns: when it last made progress, by CLOCK_MONOTONIC
 * @sequence: of the collective that waits; else 0
 * @background: the caller did not block in the call
 * @nr_awaited: may be more than @awaited holds; 0 if it waits for no rank
 * @awaited: the first ranks that it waits for
 * @label: the caller's, or empty
 */
struct zcoll_wait_record {
	uint64_t stamp;
	uint64_t since_ns;
	uint64_t sequence;
	uint32_t background;
	uint32_t nr_awaited;
	struct zcoll_awaited awaited[ZCOLL_MAX_AWAITED];
	char operation[ZCOLL_RECORDER_TEXT / 2];
	char label[ZCOLL_RECORDER_TEXT];
};

/**
 * struct zcoll_choice_record - how one kind of large call runs, and why
 * @calls: how many there have been
 * @passes: how often all options have been tried
 * @options: those in force, as BIT(option)
 * @fixed: those that settings have taken out of the search
 * @costs: for an option that is not in force, its cost when it was last tried, in
 *         thousandths of the cost without it; else 0
 * @opcode: the operation
 * @size_log2: of the bytes in a block, rounded down
 * @in_library: all inputs are in library memory
 */
struct zcoll_choice_record {
	uint64_t calls;
	uint32_t passes;
	uint16_t options;
	uint16_t fixed;
	uint16_t costs[ZCOLL_NR_OPTIONS];
	uint8_t opcode;
	uint8_t size_log2;
	uint8_t in_library;
};

/* How a long message travels within a node; see p2p/choice.h. */
enum zcoll_way {
	ZCOLL_WAY_DIRECT, /* by the path of the sender's reference */
	ZCOLL_WAY_STREAMED,
	ZCOLL_WAY_UNCACHED, /* streamed, with non-temporal stores to the ring */
	ZCOLL_NR_WAYS
};

/* Lengths within a factor of four are of one class. The first also has shorter ones. */
#define ZCOLL_NR_LENGTH_CLASSES 7
#define ZCOLL_CLASS_LENGTH(class) (32 * KIB << 2 * (class))
#define ZCOLL_NOT_OFFERED UINT16_MAX

/**
 * struct zcoll_way_record - the latest trial for one kind of long message
 * @sender: the rank that it was with
 * @trials: how many there have been, with any rank; a release store
 * @costs: of each way, in picoseconds a byte; or ZCOLL_NOT_OFFERED
 * @best: the way that won
 */
struct zcoll_way_record {
	int32_t sender;
	uint32_t trials;
	uint16_t costs[ZCOLL_NR_WAYS];
	uint16_t best;
};

/**
 * struct zcoll_comm_record - the state of one rank of a communicator
 * @begun: collectives begun; a release store that follows the store to @calls
 * @finished: the last of them that succeeded
 * @bytes: read from other ranks by the node's collectives, by path
 * @calls: at sequence % ZCOLL_CALL_RING, the byte count above the opcode
 * @link_bytes: as @bytes, for messages and plans
 * @nr_batches: point-to-point operations begun
 * @queued: non-blocking operations that have not begun
 * @unlisted: slow waits that found no free entry in @wait_records
 * @choices: the offset of an array of choice records, or 0
 * @nr_choices: its length; a release store after a record has been set up
 * @next: the offset of the next record, or 0
 * @id: this, down to @nr_nodes, is set before the record is listed
 * @job: see &struct zcoll_trace_comm
 * @host_table: 0 on a single node. Otherwise the offset of a uint32_t for each
 *              rank, its node, followed by ZCOLL_RECORDER_TEXT bytes for each
 *              node, its host name.
 * @name: given by the caller, or empty
 * @name_stamp: guards @name
 * @error: a negative errno once it has failed; a release store after @message
 * @message: the cause of the failure
 * @labels: at sequence % ZCOLL_HISTORY
 * @batches: at serial % ZCOLL_HISTORY
 * @wait_records: in no order
 * @ways: by class of length, and whether the sender's buffer is library memory
 *
 * Peers read it only on a timeout.
 */
struct zcoll_comm_record {
	uint64_t begun;
	uint64_t finished;
	uint64_t bytes[ZCOLL_MAX_PATHS];
	uint64_t calls[ZCOLL_CALL_RING];

	uint64_t link_bytes[ZCOLL_MAX_PATHS] ALIGNED(CACHE_LINE);
	uint64_t nr_batches;
	uint32_t queued;
	uint32_t unlisted;
	uint64_t choices;
	uint32_t nr_choices;

	uint64_t next;
	uint64_t id;
	uint64_t job;
	uint64_t host_table;
	int32_t rank;
	int32_t size;
	int32_t nr_nodes;
	char name[ZCOLL_RECORDER_TEXT];
	uint32_t name_stamp;
	int32_t error;
	char message[ZCOLL_MESSAGE_SIZE];

	struct zcoll_label_entry labels[ZCOLL_HISTORY];
	struct zcoll_batch_entry batches[ZCOLL_HISTORY];
	struct zcoll_wait_record wait_records[ZCOLL_MAX_WAIT_RECORDS];
	struct zcoll_way_record ways[ZCOLL_NR_LENGTH_CLASSES][2];
};

_Static_assert(sizeof(struct zcoll_comm_record) == 9920,
	       "see ZCOLL_RECORDER_VERSION");

#endif /* ZCOLL_BASE_RECORDER_LAYOUT_H */
