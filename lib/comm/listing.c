// SPDX-License-Identifier: MIT
#include "comm/listing.h"
#include "comm/spread.h"
#include "node/recorder.h"

_Static_assert(ZCOLL_NAME_SIZE == ZCOLL_BOARD_TEXT &&
		       ZCOLL_HOST_NAME_SIZE == ZCOLL_BOARD_TEXT,
	       "names are copied whole");

/* In the order of their sheets. */
static struct list listed = LIST_INIT(listed);

/* While it has a size, it holds a reference to the arena. */
static struct zcoll_job_place own_place;

int zcoll_listing_set_place(const struct zcoll_job_place *place)
{
	struct zcoll_board *board;
	struct zcoll_arena *arena;
	uint64_t stamp;
	int err;

	if (!place->size && !own_place.size)
		return 0;
	err = zcoll_arena_get(&arena);
	if (err)
		return err;
	board = &arena->head->board;
	stamp = board->place_stamp + 1;
	zcoll_record_unstamp(&board->place_stamp);
	board->place = *place;
	store_release(&board->place_stamp, stamp);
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

static struct zcoll_board *board_of(const struct zcoll_comm *comm)
{
	const struct zcoll_node *node = comm->node;

	return &node->members[node->rank].peer->arena->head->board;
}

/* Without memory for it, tools only lack the hosts. */
static uint64_t write_roster(struct zcoll_comm *comm)
{
	const struct zcoll_spread *spread = comm->spread;
	size_t ranks = comm->size * sizeof(uint32_t);
	size_t hosts = (size_t)spread->topology.nr_nodes * ZCOLL_BOARD_TEXT;
	uint32_t *nodes;

	if (zcoll_arena_alloc(ranks + hosts, &comm->roster)) {
		comm->roster = NULL;
		return 0;
	}
	nodes = comm->roster;
	for (int rank = 0; rank < comm->size; rank++) {
		nodes[rank] = spread->topology.node[rank];
		memcpy((char *)nodes + ranks +
			       (size_t)nodes[rank] * ZCOLL_BOARD_TEXT,
		       spread->records[rank].contact.host, ZCOLL_BOARD_TEXT);
	}
	return zcoll_arena_offset(nodes);
}

/* One store makes each change, so the list is whole wherever we are stopped. */
static void relink(struct zcoll_board *board, uint64_t *link, uint64_t offset)
{
	store_release(link, offset);
	store_release(&board->generation, board->generation + 1);
	fence_full();
}

void zcoll_listing_add(struct zcoll_comm *comm)
{
	struct zcoll_sheet *sheet = &comm->node->mine->sheet;
	struct zcoll_board *board = board_of(comm);

	if (own_place.size) {
		comm->trace.job = own_place.job;
		comm->trace.job_rank = own_place.rank;
		comm->trace.job_size = own_place.size;
	}
	sheet->id = comm->trace.id;
	sheet->job = comm->trace.job;
	sheet->roster = comm->spread ? write_roster(comm) : 0;
	sheet->rank = comm->rank;
	sheet->size = comm->size;
	sheet->nr_nodes = comm->trace.nr_nodes;
	memcpy(sheet->name, comm->node->name, sizeof(sheet->name));
	sheet->name_stamp = 1;
	sheet->next = board->first;
	list_add(&listed, &comm->listing);
	relink(board, &board->first, zcoll_arena_offset(sheet));
}

void zcoll_listing_remove(struct zcoll_comm *comm)
{
	const struct zcoll_sheet *sheet = &comm->node->mine->sheet;
	struct zcoll_board *board = board_of(comm);
	uint64_t *link = &board->first;

	if (list_empty(&comm->listing))
		return;
	if (comm->listing.prev != &listed)
		link = &container_of(comm->listing.prev, struct zcoll_comm,
				     listing)
				->node->mine->sheet.next;
	list_del(&comm->listing);
	zcoll_tally(&board->calls, sheet->begun + sheet->nr_batches);
	for (int path = 0; path < ZCOLL_MAX_PATHS; path++)
		zcoll_tally(&board->bytes[path],
			    sheet->bytes[path] + sheet->link_bytes[path]);
	relink(board, link, sheet->next);
	if (comm->roster)
		zcoll_arena_free(comm->roster);
}

void zcoll_listing_forget(void)
{
	list_init(&listed);
	own_place = (struct zcoll_job_place){ 0 };
}
