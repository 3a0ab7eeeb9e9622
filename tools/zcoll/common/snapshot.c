// SPDX-License-Identifier: MIT
/*
 * Reads one process's flight recorder, while the process may be writing it. It
 * uses pread(), because a mapping could fault or allocate the file's holes.
 *
 * Each communicator record is copied three times, with an acquire fence before
 * each copy that pairs with the writer's fences in lib/core/recorder.c. An
 * entry of the middle copy is consistent if the other two have the same stamp
 * for it.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "boot/launcher/launcher.h"
#include "core/call.h"
#include "snapshot.h"

#define MAX_COMMS 16384
#define MAX_NODE_MAP_BYTES (64 * MIB)
#define MAX_TRIES 8

struct copies {
	struct zcoll_comm_record before, comm_record, after;
};

#define stamp_of(copies, field)                            \
	((copies)->before.field == (copies)->after.field ? \
		 (copies)->before.field :                  \
		 0)

#define take_text(to, from) \
	sanitize_text(memcpy(to, from, sizeof(to)), sizeof(to))

static bool fetch(int fd, void *to, size_t len, uint64_t offset)
{
	fence_acquire();
	return offset <= INT64_MAX &&
	       pread(fd, to, len, (off_t)offset) == (ssize_t)len;
}

static bool is_peer(const struct snapshot_comm *comm, int rank)
{
	return rank >= -1 && rank < comm->size;
}

static void take_call(struct snapshot_comm *comm, const struct copies *copies,
		      uint64_t sequence)
{
	uint64_t word = copies->comm_record.calls[sequence % ZCOLL_CALL_RING];
	unsigned int opcode = word & (BIT(ZCOLL_OPCODE_BITS) - 1);
	size_t at = sequence % ZCOLL_HISTORY;
	struct snapshot_op *operation;

	/*
	 * Skip an entry that the ring may have overwritten. The call after the
	 * last one begun may have written its word too.
	 */
	if (copies->after.begun - sequence >= ZCOLL_CALL_RING - 1 ||
	    opcode >= ZCOLL_NR_OPCODES)
		return;
	operation = &comm->history[comm->nr_history++];
	snprintf(operation->name, sizeof(operation->name), "%s",
		 zcoll_operations[opcode].name);
	if (stamp_of(copies, labels[at].sequence) == sequence)
		take_text(operation->label,
			  copies->comm_record.labels[at].text);
	operation->sequence = sequence;
	operation->bytes = word >> ZCOLL_OPCODE_BITS;
	operation->peer = -1;
	operation->finished = sequence <= comm->finished;
}

static const struct zcoll_batch_entry *batch_at(const struct copies *copies,
						uint64_t serial)
{
	size_t at = serial % ZCOLL_HISTORY;

	if (!serial || stamp_of(copies, batches[at].serial) != serial)
		return NULL;
	return &copies->comm_record.batches[at];
}

static void take_batch(struct snapshot_comm *comm,
		       const struct zcoll_batch_entry *entry)
{
	struct snapshot_op *operation = &comm->history[comm->nr_history++];

	take_text(operation->name, entry->operation);
	take_text(operation->label, entry->label);
	operation->bytes = entry->bytes;
	operation->peer = is_peer(comm, entry->peer) ? entry->peer : -1;
	operation->finished = entry->finished == entry->serial;
}

/*
 * Merges the rings of collectives and of message batches, oldest first. @calls
 * counts the collectives that have yet to be copied.
 */
static void take_history(struct snapshot_comm *comm,
			 const struct copies *copies)
{
	uint64_t calls = min_size(comm->begun, ZCOLL_HISTORY);

	for (int age = ZCOLL_HISTORY - 1; age >= 0; age--) {
		const struct zcoll_batch_entry *entry =
			batch_at(copies, copies->before.nr_batches - age);

		if (!entry)
			continue;
		while (calls && comm->begun - calls < entry->after)
			take_call(comm, copies, comm->begun - --calls);
		take_batch(comm, entry);
	}
	while (calls)
		take_call(comm, copies, comm->begun - --calls);
}

static bool take_wait(struct snapshot_comm *comm,
		      const struct zcoll_wait_record *record)
{
	struct zcoll_wait_record *wait = &comm->waits[comm->nr_waits++];

	*wait = *record;
	sanitize_text(wait->operation, sizeof(wait->operation));
	sanitize_text(wait->label, sizeof(wait->label));
	for (size_t i = 0; i < wait_nr_awaited(wait); i++)
		if (!is_peer(comm, wait->awaited[i].rank) ||
		    wait->awaited[i].need >= ZCOLL_NR_NEEDS)
			return false;
	return true;
}

/* @room is the memory that this process's node maps may still take, in bytes. */
static int take_node_map(int fd, struct snapshot_comm *comm, uint64_t offset,
			 size_t *room)
{
	size_t ranks = comm->size * sizeof(*comm->nodes);
	size_t len = ranks + comm->nr_nodes * sizeof(*comm->hosts);

	if (!offset || len > *room)
		return 0;
	*room -= len;
	comm->nodes = malloc(len);
	if (!comm->nodes)
		return -ENOMEM;
	comm->hosts = (void *)((char *)comm->nodes + ranks);
	if (!fetch(fd, comm->nodes, len, offset))
		return -EBADMSG;
	for (int rank = 0; rank < comm->size; rank++)
		if (comm->nodes[rank] >= (uint32_t)comm->nr_nodes)
			return -EBADMSG;
	for (int node = 0; node < comm->nr_nodes; node++)
		sanitize_text(comm->hosts[node], sizeof(*comm->hosts));
	return 0;
}

/* @room is as above. A record that is being changed may mix old and new options. */
static int take_choices(int fd, struct snapshot_comm *comm,
			const struct copies *copies, size_t *room)
{
	size_t nr = copies->before.nr_choices,
	       len = nr * sizeof(*comm->choices);

	if (nr > ZCOLL_MAX_CHOICES)
		return -EBADMSG;
	if (!nr || len > *room)
		return 0;
	*room -= len;
	comm->choices = malloc(len);
	if (!comm->choices)
		return -ENOMEM;
	if (!fetch(fd, comm->choices, len, copies->comm_record.choices))
		return -EBADMSG;
	for (size_t i = 0; i < nr; i++) {
		const struct zcoll_choice_record record = comm->choices[i];

		if (record.opcode >= ZCOLL_NR_OPCODES || record.size_log2 >= 64)
			return -EBADMSG;
		if (record.calls)
			comm->choices[comm->nr_choices++] = record;
	}
	return 0;
}

static bool take_comm_record(struct snapshot_comm *comm,
			     const struct copies *copies)
{
	const struct zcoll_comm_record *comm_record = &copies->comm_record;

	if (comm_record->size > ZCOLL_MAX_RANKS || comm_record->rank < 0 ||
	    comm_record->rank >= comm_record->size ||
	    comm_record->nr_nodes < 1 ||
	    comm_record->nr_nodes > comm_record->size)
		return false;
	for (int i = 0; i < 2 * ZCOLL_NR_LENGTH_CLASSES; i++)
		if (comm_record->ways[i / 2][i % 2].best < ZCOLL_NR_WAYS)
			comm->ways[i / 2][i % 2] =
				comm_record->ways[i / 2][i % 2];
	comm->id = comm_record->id;
	comm->job = comm_record->job;
	if (stamp_of(copies, name_stamp))
		take_text(comm->name, comm_record->name);
	comm->rank = comm_record->rank;
	comm->size = comm_record->size;
	comm->nr_nodes = comm_record->nr_nodes;
	comm->begun = copies->before.begun;
	comm->finished = min_size(copies->before.finished, comm->begun);
	comm->calls = comm->begun + comm_record->nr_batches;
	for (int path = 0; path < ZCOLL_MAX_PATHS; path++)
		comm->bytes[path] = comm_record->bytes[path] +
				    comm_record->link_bytes[path];
	comm->queued = comm_record->queued;
	comm->unlisted = comm_record->unlisted;
	comm->error = copies->before.error;
	if (comm->error)
		take_text(comm->message, comm_record->message);
	take_history(comm, copies);
	for (int i = 0; i < ZCOLL_MAX_WAIT_RECORDS; i++)
		if (stamp_of(copies, wait_records[i].stamp) &&
		    !take_wait(comm, &comm_record->wait_records[i]))
			return false;
	return true;
}

static int read_comm_record(int fd, struct snapshot_comm *comm, uint64_t offset,
			    size_t *room)
{
	struct copies copies;

	if (!fetch(fd, &copies.before, sizeof(copies.before), offset) ||
	    !fetch(fd, &copies.comm_record, sizeof(copies.comm_record),
		   offset) ||
	    !fetch(fd, &copies.after, sizeof(copies.after), offset) ||
	    !take_comm_record(comm, &copies))
		return -EBADMSG;
	return take_node_map(fd, comm, copies.comm_record.host_table, room) ?:
		       take_choices(fd, comm, &copies, room);
}

/* Walks the list before allocating, so that a corrupt, circular list costs no memory. */
static int read_comm_records(int fd, struct snapshot_process *process,
			     uint64_t next)
{
	static uint64_t offsets[MAX_COMMS];
	size_t nr = 0, room = MAX_NODE_MAP_BYTES;
	int err = 0;

	while (next) {
		if (nr == MAX_COMMS)
			return -E2BIG;
		offsets[nr++] = next;
		if (!fetch(fd, &next, sizeof(next),
			   next + offsetof(struct zcoll_comm_record, next)))
			return -EBADMSG;
	}
	process->comms = calloc(nr + 1, sizeof(*process->comms));
	if (!process->comms)
		return -ENOMEM;
	while (nr && !err)
		err = read_comm_record(fd, &process->comms[process->nr_comms++],
				       offsets[--nr], &room);
	return err;
}

void process_clear(struct snapshot_process *process)
{
	for (size_t i = 0; i < process->nr_comms; i++) {
		free(process->comms[i].nodes);
		free(process->comms[i].choices);
	}
	free(process->comms);
	process->comms = NULL;
	process->nr_comms = 0;
}

static void add_up(struct snapshot_process *process,
		   const struct zcoll_recorder *recorder)
{
	process->calls = recorder->calls;
	memcpy(process->bytes, recorder->bytes, sizeof(process->bytes));
	for (size_t i = 0; i < process->nr_comms; i++) {
		process->calls += process->comms[i].calls;
		for (int path = 0; path < ZCOLL_MAX_PATHS; path++)
			process->bytes[path] += process->comms[i].bytes[path];
	}
}

/* The header did not change while it was read, so every stamped entry is complete. */
static void take_place_and_activities(struct snapshot_process *process,
				      const struct zcoll_recorder *recorder)
{
	const struct zcoll_job_place *place = &recorder->place;

	if (recorder->place_stamp && place->rank >= 0 &&
	    place->rank < place->size)
		process->place = (struct snapshot_comm){ .id = place->job,
							 .job = place->job,
							 .rank = place->rank,
							 .size = place->size };
	for (int i = 0; i < ZCOLL_MAX_ACTIVITIES; i++) {
		struct zcoll_activity *activity;

		if (!recorder->activities[i].stamp)
			continue;
		activity = &process->activities[process->nr_activities++];
		*activity = recorder->activities[i];
		sanitize_text(activity->text, sizeof(activity->text));
	}
}

static int try_read(int fd, struct snapshot_process *process,
		    struct zcoll_recorder *recorder)
{
	struct zcoll_recorder after;
	int err;

	if (!fetch(fd, recorder, sizeof(*recorder), 0) ||
	    recorder->magic != ZCOLL_RECORDER_MAGIC)
		return -ENOENT;
	if (recorder->version != ZCOLL_RECORDER_VERSION)
		return -EPROTO;
	err = read_comm_records(fd, process, recorder->first);
	if (!fetch(fd, &after, sizeof(after), 0) ||
	    memcmp(recorder, &after, sizeof(after)) != 0)
		return -EAGAIN;
	return err;
}

int process_read(int fd, struct snapshot_process *process)
{
	const size_t size = sizeof(process->problem);
	struct zcoll_recorder recorder = { 0 };
	char *problem = process->problem;
	int err = -EAGAIN;

	for (int try = 0; try < MAX_TRIES && err == -EAGAIN; try++) {
		err = try_read(fd, process, &recorder);
		if (err)
			process_clear(process);
	}
	if (!err && process->state == PROCESS_DEAD)
		process->pid = recorder.pid > 0 ? recorder.pid : 0;
	if (!err)
		take_place_and_activities(process, &recorder);
	if (!err)
		add_up(process, &recorder);
	else if (err == -ENOENT)
		snprintf(problem, size, "its shared memory has no board");
	else if (err == -EPROTO)
		snprintf(
			problem, size,
			"its board is of version %u, and this tool reads version %d",
			recorder.version, ZCOLL_RECORDER_VERSION);
	else if (err == -EAGAIN)
		snprintf(problem, size, "its communicators keep changing");
	else if (err == -E2BIG)
		snprintf(problem, size,
			 "its board is corrupt, or has over %d communicators",
			 MAX_COMMS);
	else
		snprintf(problem, size, "its board is corrupt");
	return err == -ENOMEM ? err : 0;
}
