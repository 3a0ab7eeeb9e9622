// SPDX-License-Identifier: MIT
/*
 * Reads one board, by pread(): a mapping could fault, or fill the file's holes.
 * Each sheet is copied three times. An entry of the middle copy is whole if the
 * other two have the same stamp for it.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "boot/launcher/launcher.h"
#include "core/call.h"
#include "snapshot.h"

#define MAX_COMMS 16384
#define MAX_ROSTER_BYTES (64 * MIB)
#define MAX_TRIES 8

struct copies {
	struct zcoll_comm_record before, comm_record, after;
};

#define stamp_of(copies, field)                            \
	((copies)->before.field == (copies)->after.field ? \
		 (copies)->before.field :                  \
		 0)

/* The bytes of the character at @text, if it is valid and safe to print; or 0. */
static size_t printable(const unsigned char *text)
{
	static const uint32_t least[] = { 0, 0, 0xa0, 0x800, 0x10000 };
	size_t len = *text >= 0xf0 ? 4 : *text >= 0xe0 ? 3 : 2;
	uint32_t code = *text & (0xff >> len);

	if (*text < 0xc0)
		return *text >= ' ' && *text < 0x7f;
	for (size_t i = 1; i < len; i++) {
		if ((text[i] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (text[i] & 0x3f);
	}
	if (code < least[len] || code > 0x10ffff ||
	    (code >= 0xd800 && code <= 0xdfff))
		return 0;
	/* These break a line, or turn its direction. */
	if ((code >= 0x2028 && code <= 0x202e) ||
	    (code >= 0x2066 && code <= 0x2069))
		return 0;
	return len;
}

void board_clean(char *text, size_t size)
{
	text[size - 1] = '\0';
	while (*text) {
		size_t len = printable((unsigned char *)text);

		if (!len)
			*text = '?';
		text += len ?: 1;
	}
}

#define take_text(to, from) \
	board_clean(memcpy(to, from, sizeof(to)), sizeof(to))

static bool fetch(int fd, void *to, size_t len, uint64_t offset)
{
	fence_acquire();
	return offset <= INT64_MAX &&
	       pread(fd, to, len, (off_t)offset) == (ssize_t)len;
}

static bool is_peer(const struct board_comm *comm, int rank)
{
	return rank >= -1 && rank < comm->size;
}

static void take_call(struct board_comm *comm, const struct copies *copies,
		      uint64_t sequence)
{
	uint64_t word = copies->comm_record.calls[sequence % ZCOLL_CALL_RING];
	unsigned int opcode = word & (BIT(ZCOLL_OPCODE_BITS) - 1);
	size_t at = sequence % ZCOLL_HISTORY;
	struct board_operation *operation;

	/* The call after the last one begun may have written its word too. */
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

static void take_batch(struct board_comm *comm,
		       const struct zcoll_batch_entry *entry)
{
	struct board_operation *operation = &comm->history[comm->nr_history++];

	take_text(operation->name, entry->operation);
	take_text(operation->label, entry->label);
	operation->bytes = entry->bytes;
	operation->peer = is_peer(comm, entry->peer) ? entry->peer : -1;
	operation->finished = entry->finished == entry->serial;
}

/* Merges the two rings. @calls of the collectives are still to be taken. */
static void take_history(struct board_comm *comm, const struct copies *copies)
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

static bool take_wait(struct board_comm *comm,
		      const struct zcoll_wait_record *notice)
{
	struct zcoll_wait_record *wait = &comm->waits[comm->nr_waits++];

	*wait = *notice;
	board_clean(wait->operation, sizeof(wait->operation));
	board_clean(wait->label, sizeof(wait->label));
	for (size_t i = 0; i < board_nr_awaited(wait); i++)
		if (!is_peer(comm, wait->awaited[i].rank) ||
		    wait->awaited[i].need >= ZCOLL_NR_NEEDS)
			return false;
	return true;
}

/* @room is what the process's rosters may still take. */
static int take_roster(int fd, struct board_comm *comm, uint64_t offset,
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
		board_clean(comm->hosts[node], sizeof(*comm->hosts));
	return 0;
}

static bool take_sheet(struct board_comm *comm, const struct copies *copies)
{
	const struct zcoll_comm_record *comm_record = &copies->comm_record;

	if (comm_record->size > ZCOLL_MAX_RANKS || comm_record->rank < 0 ||
	    comm_record->rank >= comm_record->size ||
	    comm_record->nr_nodes < 1 ||
	    comm_record->nr_nodes > comm_record->size)
		return false;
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
		if (stamp_of(copies, notices[i].stamp) &&
		    !take_wait(comm, &comm_record->notices[i]))
			return false;
	return true;
}

static int read_sheet(int fd, struct board_comm *comm, uint64_t offset,
		      size_t *room)
{
	struct copies copies;

	if (!fetch(fd, &copies.before, sizeof(copies.before), offset) ||
	    !fetch(fd, &copies.comm_record, sizeof(copies.comm_record),
		   offset) ||
	    !fetch(fd, &copies.after, sizeof(copies.after), offset) ||
	    !take_sheet(comm, &copies))
		return -EBADMSG;
	return take_roster(fd, comm, copies.comm_record.roster, room);
}

/* Follows the list first, so that a loop in it costs no memory. */
static int read_sheets(int fd, struct board_process *process, uint64_t next)
{
	static uint64_t offsets[MAX_COMMS];
	size_t nr = 0, room = MAX_ROSTER_BYTES;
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
		err = read_sheet(fd, &process->comms[process->nr_comms++],
				 offsets[--nr], &room);
	return err;
}

void board_forget(struct board_process *process)
{
	for (size_t i = 0; i < process->nr_comms; i++)
		free(process->comms[i].nodes);
	free(process->comms);
	process->comms = NULL;
	process->nr_comms = 0;
}

static void add_up(struct board_process *process,
		   const struct zcoll_recorder *board)
{
	process->calls = board->calls;
	memcpy(process->bytes, board->bytes, sizeof(process->bytes));
	for (size_t i = 0; i < process->nr_comms; i++) {
		process->calls += process->comms[i].calls;
		for (int path = 0; path < ZCOLL_MAX_PATHS; path++)
			process->bytes[path] += process->comms[i].bytes[path];
	}
}

/* The board has not changed while it was read, so a stamp vouches for its entry. */
static void take_place_and_activities(struct board_process *process,
				      const struct zcoll_recorder *board)
{
	const struct zcoll_job_place *place = &board->place;

	if (board->place_stamp && place->rank >= 0 && place->rank < place->size)
		process->place = (struct board_comm){ .id = place->job,
						      .job = place->job,
						      .rank = place->rank,
						      .size = place->size };
	for (int i = 0; i < ZCOLL_MAX_ACTIVITIES; i++) {
		struct zcoll_activity *activity;

		if (!board->activities[i].stamp)
			continue;
		activity = &process->activities[process->nr_activities++];
		*activity = board->activities[i];
		board_clean(activity->text, sizeof(activity->text));
	}
}

static int try_board(int fd, struct board_process *process,
		     struct zcoll_recorder *board)
{
	struct zcoll_recorder after;
	int err;

	if (!fetch(fd, board, sizeof(*board), 0) ||
	    board->magic != ZCOLL_RECORDER_MAGIC)
		return -ENOENT;
	if (board->version != ZCOLL_RECORDER_VERSION)
		return -EPROTO;
	err = read_sheets(fd, process, board->first);
	if (!fetch(fd, &after, sizeof(after), 0) ||
	    memcmp(board, &after, sizeof(after)) != 0)
		return -EAGAIN;
	return err;
}

int board_read(int fd, struct board_process *process)
{
	const size_t size = sizeof(process->problem);
	struct zcoll_recorder board = { 0 };
	char *problem = process->problem;
	int err = -EAGAIN;

	for (int try = 0; try < MAX_TRIES && err == -EAGAIN; try++) {
		err = try_board(fd, process, &board);
		if (err)
			board_forget(process);
	}
	if (!err && process->state == BOARD_DEAD)
		process->pid = board.pid > 0 ? board.pid : 0;
	if (!err)
		take_place_and_activities(process, &board);
	if (!err)
		add_up(process, &board);
	else if (err == -ENOENT)
		snprintf(problem, size, "its shared memory has no board");
	else if (err == -EPROTO)
		snprintf(
			problem, size,
			"its board is of version %u, and this tool reads version %d",
			board.version, ZCOLL_RECORDER_VERSION);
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
