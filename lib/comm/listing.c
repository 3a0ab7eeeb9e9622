// SPDX-License-Identifier: MIT
/*
 * Links communicator records into the flight recorder, where tools find them.
 */
#include "comm/listing.h"
#include "comm/multinode.h"
#include "core/recorder.h"

_Static_assert(ZCOLL_NAME_SIZE == ZCOLL_RECORDER_TEXT &&
		       ZCOLL_HOST_NAME_SIZE == ZCOLL_RECORDER_TEXT,
	       "names are copied whole");

/* The listed communicators, in the same order as their records. */
static struct list listed = LIST_INIT(listed);

/* While its size is not 0, it holds a reference to the arena. */
static struct zcoll_job_place own_place;

int zcoll_listing_set_place(const struct zcoll_job_place *place)
{
	struct zcoll_recorder *recorder;
	struct zcoll_arena *arena;
	uint64_t stamp;
	int err;

	if (!place->size && !own_place.size)
		return 0;
	err = zcoll_arena_get(&arena);
	if (err)
		return err;
	recorder = &arena->head->recorder;
	stamp = recorder->place_stamp + 1;
	zcoll_record_unstamp(&recorder->place_stamp);
	recorder->place = *place;
	store_release(&recorder->place_stamp, stamp);
	if (own_place.size)
		zcoll_arena_put();
	if (!place->size)
		zcoll_arena_put();
	own_place = *place;
	return 0;
}

const struct zcoll_job_place *zcoll_listing_place(void)
{
	return &own_place;
}

static struct zcoll_recorder *recorder_of(const struct zcoll_comm *comm)
{
	const struct zcoll_node *node = comm->node;

	return &node->members[node->rank].peer->arena->head->recorder;
}

/* If there is no memory for the table, tools only lack the host names. */
static uint64_t write_host_table(struct zcoll_comm *comm)
{
	const struct zcoll_multinode *multinode = comm->multinode;
	size_t ranks = comm->size * sizeof(uint32_t);
	size_t hosts =
		(size_t)multinode->topology.nr_nodes * ZCOLL_RECORDER_TEXT;
	uint32_t *nodes;

	if (zcoll_arena_alloc(ranks + hosts, &comm->host_table)) {
		comm->host_table = NULL;
		return 0;
	}
	nodes = comm->host_table;
	for (int rank = 0; rank < comm->size; rank++) {
		nodes[rank] = multinode->topology.node[rank];
		memcpy((char *)nodes + ranks +
			       (size_t)nodes[rank] * ZCOLL_RECORDER_TEXT,
		       zcoll_av_record(multinode->av, rank)->net_addr.host,
		       ZCOLL_RECORDER_TEXT);
	}
	return zcoll_arena_offset(nodes);
}

/*
 * Each change is one store, so a tool sees a valid list even if this process is
 * stopped in the middle.
 */
static void relink(struct zcoll_recorder *recorder, uint64_t *link,
		   uint64_t offset)
{
	store_release(link, offset);
	store_release(&recorder->generation, recorder->generation + 1);
	fence_full();
}

void zcoll_listing_add(struct zcoll_comm *comm)
{
	struct zcoll_comm_record *comm_record = &comm->node->mine->comm_record;
	struct zcoll_recorder *recorder = recorder_of(comm);

	if (own_place.size) {
		comm->trace.job = own_place.job;
		comm->trace.job_rank = own_place.rank;
		comm->trace.job_size = own_place.size;
	}
	comm_record->id = comm->trace.id;
	comm_record->job = comm->trace.job;
	comm_record->host_table = comm->multinode ? write_host_table(comm) : 0;
	comm_record->rank = comm->rank;
	comm_record->size = comm->size;
	comm_record->nr_nodes = comm->trace.nr_nodes;
	memcpy(comm_record->name, comm->node->name, sizeof(comm_record->name));
	comm_record->name_stamp = 1;
	comm_record->next = recorder->first;
	list_add(&listed, &comm->listing);
	relink(recorder, &recorder->first, zcoll_arena_offset(comm_record));
}

void zcoll_listing_remove(struct zcoll_comm *comm)
{
	const struct zcoll_comm_record *comm_record =
		&comm->node->mine->comm_record;
	struct zcoll_recorder *recorder = recorder_of(comm);
	uint64_t *link = &recorder->first;

	if (list_empty(&comm->listing))
		return;
	if (comm->listing.prev != &listed)
		link = &container_of(comm->listing.prev, struct zcoll_comm,
				     listing)
				->node->mine->comm_record.next;
	list_del(&comm->listing);
	zcoll_counter_add(&recorder->calls,
			  comm_record->begun + comm_record->nr_batches);
	for (int path = 0; path < ZCOLL_MAX_PATHS; path++)
		zcoll_counter_add(&recorder->bytes[path],
				  comm_record->bytes[path] +
					  comm_record->link_bytes[path]);
	relink(recorder, link, comm_record->next);
	if (comm->host_table)
		zcoll_arena_free(comm->host_table);
}

void zcoll_listing_forget(void)
{
	list_init(&listed);
	own_place = (struct zcoll_job_place){ 0 };
}
