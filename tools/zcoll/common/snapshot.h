/* SPDX-License-Identifier: MIT */
/*
 * Snapshots of the flight recorders (lib/base/recorder_layout.h) of the
 * processes that this user may inspect. A recorder is untrusted input. In a
 * snapshot, every string is terminated, valid UTF-8 and free of control
 * characters, and every rank is in range.
 */
#ifndef ZCOLL_TOOL_SNAPSHOT_H
#define ZCOLL_TOOL_SNAPSHOT_H

#include <sys/types.h>

#include "base/recorder_layout.h"
#include "util.h"

/* @sequence is 0 for messages, and @peer -1 for a collective or any rank. */
struct snapshot_op {
	char name[ZCOLL_RECORDER_TEXT / 2];
	char label[ZCOLL_RECORDER_TEXT];
	uint64_t sequence;
	uint64_t bytes;
	int peer;
	bool finished;
};

/**
 * struct snapshot_comm - one rank of a communicator
 * @process: the process that holds this rank
 * @id: the communicator's id, the same on all of its ranks
 * @job: the job's id; see &struct zcoll_trace_comm
 * @name: the name that the user gave it; may be empty
 * @nr_nodes: the number of nodes that the ranks are on
 * @nodes: each rank's node; NULL on one node, or if they are not known
 * @hosts: each node's host name; NULL if @nodes is
 * @calls: the number of collectives and point-to-point operations begun
 * @bytes: payload taken from other ranks, by path
 * @begun: the number of collectives begun
 * @finished: the sequence number of the last collective that succeeded
 * @queued: the number of non-blocking operations that have not begun
 * @error: a negative errno if the communicator has failed, else 0
 * @message: the reason for @error
 * @history: the last operations, oldest first
 * @waits: the waits that have lasted 0.1 s, with the ranks that they await
 * @unlisted: the number of such waits that did not fit in @waits
 * @choices: how each kind of large call that it has made runs; from malloc()
 * @ways: the same for long messages, as in &struct zcoll_comm_record
 */
struct snapshot_comm {
	const struct snapshot_process *process;
	uint64_t id;
	uint64_t job;
	char name[ZCOLL_RECORDER_TEXT];
	int rank;
	int size;
	int nr_nodes;
	uint32_t *nodes;
	char (*hosts)[ZCOLL_RECORDER_TEXT];
	uint64_t calls;
	uint64_t bytes[ZCOLL_MAX_PATHS];
	uint64_t begun;
	uint64_t finished;
	unsigned int queued;
	int error;
	char message[ZCOLL_MESSAGE_SIZE];
	struct snapshot_op history[2 * ZCOLL_HISTORY];
	size_t nr_history;
	struct zcoll_wait_record waits[ZCOLL_MAX_WAIT_RECORDS];
	size_t nr_waits;
	unsigned int unlisted;
	struct zcoll_choice_record *choices;
	size_t nr_choices;
	struct zcoll_way_record ways[ZCOLL_NR_LENGTH_CLASSES][2];
};

enum process_state {
	PROCESS_RUNNING,
	PROCESS_STOPPED,
	PROCESS_DEAD /* a peer still holds its arena */
};

/**
 * struct snapshot_process - one process that uses the library
 * @pid: its pid in the tool's namespace, or 0 if it has none there; for a dead
 *       process, the pid that it had in its own namespace
 * @uid: the user who created the recorder
 * @inode: the inode of its arena, which identifies it between snapshots
 * @command: as in /proc/PID/comm, or empty
 * @problem: why its recorder cannot be read, in which case the members below
 *           are 0; else empty
 * @calls: operations begun on all of its communicators, destroyed ones too
 * @bytes: payload taken by those operations, by path
 * @comms: its communicators, oldest first; none during its first zcoll_init()
 * @place: the job, rank and size given to zcoll_set_identity(), in the form of a
 *         communicator of the whole job that has made no call; else of size 0
 * @activities: its threads' waits outside any communicator
 */
struct snapshot_process {
	pid_t pid;
	uid_t uid;
	ino_t inode;
	enum process_state state;
	char command[32];
	char problem[96];
	uint64_t calls;
	uint64_t bytes[ZCOLL_MAX_PATHS];
	struct snapshot_comm *comms;
	size_t nr_comms;
	struct snapshot_comm place;
	struct zcoll_activity activities[ZCOLL_MAX_ACTIVITIES];
	size_t nr_activities;
};

/* @processes is sorted by pid. @now_ns is on the clock that times their waits. */
struct snapshot {
	struct snapshot_process *processes;
	size_t nr;
	uint64_t now_ns;
};

/*
 * Returns 0 or a negative errno. The caller must have no communicator: closing
 * its own arena would drop its lock, and its peers would take it for dead.
 */
int snapshot_take(struct snapshot *snapshot);
void snapshot_free(struct snapshot *snapshot);

/* snapshot.c */

/* Fills in the members from @problem on. Fails only for lack of memory. */
int process_read(int fd, struct snapshot_process *process);
void process_clear(struct snapshot_process *process);

/* Returns the entry that gives @process's job and its rank there, or NULL. */
static inline const struct snapshot_comm *
process_identity(const struct snapshot_process *process)
{
	if (process->place.size)
		return &process->place;
	return process->nr_comms ? process->comms : NULL;
}

static inline bool comm_is_place(const struct snapshot_comm *comm)
{
	return comm == &comm->process->place;
}

/* Whether the process has declared its rank in @comm's job. */
static inline bool comm_has_job_rank(const struct snapshot_comm *comm)
{
	return comm->process->place.size &&
	       comm->process->place.job == comm->job;
}

/* Returns the declared rank in the job if there is one, else the rank in @comm. */
static inline int comm_job_rank(const struct snapshot_comm *comm)
{
	return comm_has_job_rank(comm) ? comm->process->place.rank : comm->rank;
}

/* The host of @rank; NULL on one node, or if it is not known. */
static inline const char *comm_host(const struct snapshot_comm *comm, int rank)
{
	return comm->nodes ? comm->hosts[comm->nodes[rank]] : NULL;
}

static inline size_t wait_nr_awaited(const struct zcoll_wait_record *wait)
{
	return min_size(wait->nr_awaited, ZCOLL_MAX_AWAITED);
}

#endif /* ZCOLL_TOOL_SNAPSHOT_H */
