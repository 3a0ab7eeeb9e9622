// SPDX-License-Identifier: MIT
/* Writes the flight recorder's entries, and reads a peer's for a timeout. */
#include <inttypes.h>

#include "base/lock.h"
#include "base/proc.h"
#include "core/recorder.h"

/*
 * Receives that are posted ahead may not use these first wait records, so that
 * some are left for waits that block.
 */
#define RESERVED_WAIT_RECORDS 4

/*
 * The fence pairs with those between the copies that the tool's reader makes.
 */
void zcoll_record_unstamp(uint64_t *stamp)
{
	store_relaxed(stamp, 0);
	__atomic_thread_fence(__ATOMIC_RELEASE);
}

void zcoll_record_text(char *to, size_t size, const char *text)
{
	size_t len = 0;

	for (; text && text[len] && len < size - 1; len++)
		store_relaxed(&to[len], text[len]);
	store_relaxed(&to[len], '\0');
}

void zcoll_record_name(struct zcoll_node *node, const char *name)
{
	struct zcoll_comm_record *comm_record = &node->mine->comm_record;
	uint32_t stamp;

	zcoll_lock(&node->fail_lock);
	zcoll_record_text(node->name, sizeof(node->name), name);
	stamp = comm_record->name_stamp + 1 ?: 1;
	store_relaxed(&comm_record->name_stamp, 0);
	__atomic_thread_fence(__ATOMIC_RELEASE);
	zcoll_record_text(comm_record->name, sizeof(comm_record->name), name);
	store_release(&comm_record->name_stamp, stamp);
	zcoll_unlock(&node->fail_lock);
}

void zcoll_record_label(struct zcoll_node *node, const char *label)
{
	uint64_t sequence = node->calls + 1;
	struct zcoll_label_entry *entry =
		&node->mine->comm_record.labels[sequence % ZCOLL_HISTORY];

	if (!ZCOLL_TRACING || !label)
		return;
	zcoll_record_unstamp(&entry->sequence);
	zcoll_record_text(entry->text, sizeof(entry->text), label);
	store_release(&entry->sequence, sequence);
}

void zcoll_record_batch(struct zcoll_node *node, uint64_t serial,
			const struct zcoll_op_name *op_name, size_t nr,
			int peer, size_t bytes)
{
	struct zcoll_comm_record *comm_record = &node->mine->comm_record;
	struct zcoll_batch_entry *entry =
		&comm_record->batches[serial % ZCOLL_HISTORY];

	if (!ZCOLL_TRACING)
		return;
	zcoll_record_unstamp(&entry->serial);
	store_relaxed(&entry->after, load_relaxed(&comm_record->begun));
	store_relaxed(&entry->bytes, bytes);
	store_relaxed(&entry->peer, peer);
	store_relaxed(&entry->nr, nr);
	zcoll_record_text(entry->operation, sizeof(entry->operation),
			  op_name->operation);
	zcoll_record_text(entry->label, sizeof(entry->label), op_name->label);
	store_release(&entry->serial, serial);
	store_relaxed(&comm_record->nr_batches, serial);
}

void zcoll_wait_record_name(struct zcoll_wait_record *record,
			    const struct zcoll_op_name *op_name)
{
	record->sequence = op_name->sequence;
	zcoll_record_text(record->operation, sizeof(record->operation),
			  op_name->operation);
	zcoll_record_text(record->label, sizeof(record->label), op_name->label);
}

void zcoll_wait_record_add(struct zcoll_wait_record *record,
			   struct zcoll_awaited awaited)
{
	if (record->nr_awaited < ZCOLL_MAX_AWAITED)
		record->awaited[record->nr_awaited] = awaited;
	record->nr_awaited++;
}

static int claim_place(struct zcoll_node *node,
		       const struct zcoll_wait_record *record)
{
	bool ahead = record->background && !record->sequence;

	for (int i = ahead ? RESERVED_WAIT_RECORDS : 0;
	     i < ZCOLL_MAX_WAIT_RECORDS; i++)
		if (!(load_relaxed(&node->wait_records_used) & BIT(i)) &&
		    !(__atomic_fetch_or(&node->wait_records_used, BIT(i),
					__ATOMIC_ACQUIRE) &
		      BIT(i)))
			return i;
	__atomic_add_fetch(&node->mine->comm_record.unlisted, 1,
			   __ATOMIC_RELAXED);
	return ZCOLL_UNLISTED;
}

void zcoll_wait_record_post(struct zcoll_node *node, int *place,
			    const struct zcoll_wait_record *record)
{
	const size_t skip = sizeof(record->stamp), len = sizeof(*record) - skip;
	const char *news = (const char *)record + skip;
	struct zcoll_wait_record *posted;

	if (*place < 0) {
		zcoll_wait_record_remove(node, place);
		*place = claim_place(node, record);
	}
	if (*place < 0)
		return;
	posted = &node->mine->comm_record.wait_records[*place];
	if (posted->stamp && !memcmp((char *)posted + skip, news, len))
		return;
	zcoll_record_unstamp(&posted->stamp);
	memcpy((char *)posted + skip, news, len);
	store_release(&posted->stamp,
		      __atomic_add_fetch(&node->stamps, 1, __ATOMIC_RELAXED));
}

void zcoll_wait_record_remove(struct zcoll_node *node, int *place)
{
	struct zcoll_comm_record *comm_record = &node->mine->comm_record;

	if (*place == ZCOLL_UNLISTED) {
		__atomic_sub_fetch(&comm_record->unlisted, 1, __ATOMIC_RELAXED);
	} else if (*place >= 0) {
		store_relaxed(&comm_record->wait_records[*place].stamp, 0);
		__atomic_fetch_and(&node->wait_records_used, ~BIT(*place),
				   __ATOMIC_RELEASE);
	}
	*place = ZCOLL_NO_WAIT_RECORD;
}

void zcoll_format_progress(const struct zcoll_node *node, int local, int rank,
			   uint64_t sequence, char *text, size_t size)
{
	const struct zcoll_comm_record *comm_record =
		&node->blocks[local]->comm_record;
	uint64_t finished = load_acquire(&comm_record->finished);
	uint64_t begun = load_acquire(&comm_record->begun);
	unsigned int opcode =
		load_relaxed(&comm_record->calls[begun % ZCOLL_CALL_RING]) &
		(BIT(ZCOLL_OPCODE_BITS) - 1);
	pid_t pid = node->members[local].peer->pid;

	if (zcoll_node_left(node, local))
		return;
	zcoll_append(text, size, "; rank %d", rank);
	if (pid > 0)
		zcoll_append(text, size, " (pid %d)", pid);
	if (sequence)
		zcoll_append(text, size, " has %sentered,",
			     begun < sequence ? "not " : "");
	else if (begun > finished && opcode < ZCOLL_NR_OPCODES)
		zcoll_append(text, size, " is in %s #%" PRIu64 ",",
			     zcoll_operations[opcode].name, begun);
	if (finished)
		zcoll_append(text, size, " last finished #%" PRIu64, finished);
	else
		zcoll_append(text, size, " has finished no collective");
	if (pid > 0 && zcoll_process_stopped(pid))
		zcoll_append(text, size, ", and is stopped");
}
