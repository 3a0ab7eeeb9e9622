/* SPDX-License-Identifier: MIT */
/*
 * Snapshots of the boards (lib/base/recorder_layout.h) of the processes that this user may
 * look into. A board is untrusted. In a snapshot, every string is terminated,
 * valid UTF-8 and free of control characters, and every rank is in range.
 * Includers need -Ilib.
 */
#ifndef ZCOLL_TOOL_SNAPSHOT_H
#define ZCOLL_TOOL_SNAPSHOT_H

#include <sys/types.h>

#include "base/recorder_layout.h"

/* @sequence is 0 for messages, and @peer -1 for a collective or any rank. */
struct board_operation {
	char name[ZCOLL_RECORDER_TEXT / 2];
	char label[ZCOLL_RECORDER_TEXT];
	uint64_t sequence;
	uint64_t bytes;
	int peer;
	bool finished;
};

/**
 * struct board_comm - one rank of a communicator
 * @process: that it is in
 * @id: the same on all its ranks
 * @job: see &struct zcoll_trace_comm
 * @name: may be empty
 * @rank: in it
 * @size: ranks
 * @nr_nodes: that they are on
 * @nodes: by rank; NULL on one node, or if they are not known
 * @hosts: by node; NULL with @nodes
 * @calls: collectives and point-to-point operations begun
 * @bytes: payload taken from other ranks, by path
 * @begun: collectives
 * @finished: the last of them that succeeded
 * @queued: non-blocking operations that have not begun
 * @error: a negative errno if it has failed, else 0
 * @message: why
 * @history: its last operations, oldest first
 * @nr_history: how many
 * @waits: those that have lasted 0.1 s, with what they await
 * @nr_waits: how many
 * @unlisted: further such waits
 */
struct board_comm {
	const struct board_process *process;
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
	struct board_operation history[2 * ZCOLL_HISTORY];
	size_t nr_history;
	struct zcoll_wait_record waits[ZCOLL_MAX_WAIT_RECORDS];
	size_t nr_waits;
	unsigned int unlisted;
};

enum board_state {
	BOARD_RUNNING,
	BOARD_STOPPED,
	BOARD_DEAD /* but a peer still holds its memory */
};

/**
 * struct board_process
 * @pid: in our namespace, or 0 if it has none; of a dead one, in its own
 * @uid: that made the board
 * @inode: of the board's file; tells processes apart between snapshots
 * @state: see &enum board_state
 * @command: as in /proc/PID/comm, or empty
 * @problem: why its board cannot be read, so that the rest is 0; else empty
 * @calls: of all its communicators, past ones too
 * @bytes: likewise
 * @comms: oldest first; none while it is in its first zcoll_init()
 * @nr_comms: how many
 * @place: its job, rank and size by zcoll_set_identity(), in the form of a
 *         communicator of the whole job that has made no call; else of size 0
 * @activities: its threads' waits that are in no communicator
 * @nr_activities: how many
 */
struct board_process {
	pid_t pid;
	uid_t uid;
	ino_t inode;
	enum board_state state;
	char command[32];
	char problem[96];
	uint64_t calls;
	uint64_t bytes[ZCOLL_MAX_PATHS];
	struct board_comm *comms;
	size_t nr_comms;
	struct board_comm place;
	struct zcoll_activity activities[ZCOLL_MAX_ACTIVITIES];
	size_t nr_activities;
};

/* @processes are in order of pid. @now_ns is by the clock of their waits. */
struct board_snapshot {
	struct board_process *processes;
	size_t nr;
	uint64_t now_ns;
};

/*
 * snapshot_find.c. Returns 0 or a negative errno. The caller must have no
 * communicator: closing its own arena would tell its peers that it has died.
 */
int board_snapshot(struct board_snapshot *snapshot);
void board_snapshot_free(struct board_snapshot *snapshot);

/* snapshot.c */

/* Fills in @process from @problem on. Fails only for lack of memory. */
int board_read(int fd, struct board_process *process);
void board_forget(struct board_process *process);

/* Terminates @text, and puts '?' for whatever is not printable UTF-8. */
void board_clean(char *text, size_t size);

/* What names the job of @process, and its rank there; or NULL. */
static inline const struct board_comm *
board_identity(const struct board_process *process)
{
	if (process->place.size)
		return &process->place;
	return process->nr_comms ? process->comms : NULL;
}

static inline bool board_is_place(const struct board_comm *comm)
{
	return comm == &comm->process->place;
}

/* Whether its process has said which rank it is in @comm's job. */
static inline bool board_has_job_rank(const struct board_comm *comm)
{
	return comm->process->place.size &&
	       comm->process->place.job == comm->job;
}

/* That rank; else the one in @comm. */
static inline int board_job_rank(const struct board_comm *comm)
{
	return board_has_job_rank(comm) ? comm->process->place.rank :
					  comm->rank;
}

/* The host of @rank; NULL on one node, or if it is not known. */
static inline const char *board_host(const struct board_comm *comm, int rank)
{
	return comm->nodes ? comm->hosts[comm->nodes[rank]] : NULL;
}

static inline size_t board_nr_awaited(const struct zcoll_wait_record *wait)
{
	return min_size(wait->nr_awaited, ZCOLL_MAX_AWAITED);
}

#endif /* ZCOLL_TOOL_SNAPSHOT_H */
