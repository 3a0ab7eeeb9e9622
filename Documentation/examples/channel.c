// SPDX-License-Identifier: MIT
/*
 * Moves a paged KV cache from one process to another. The job only hands the id
 * over, as a file or a request could. Prints, on three ranks:
 *
 *	received 4096 pages intact; 67108864 bytes were copied once
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <zcoll/channel.h>

#define PAGES 4096
#define PAGE_BYTES 16384

static struct zcoll_span pages[PAGES];

static void check(int err)
{
	if (err) {
		fprintf(stderr, "%s\n", zcoll_last_error());
		exit(1);
	}
}

static void send_cache(struct zcoll_channel *channel)
{
	for (size_t i = 0; i < PAGES; i++)
		memset(pages[i].ptr, (int)(i % 251), PAGE_BYTES);
	check(zcoll_channel_send(channel, pages, PAGES, NULL));
}

static void receive_cache(struct zcoll_channel *channel)
{
	struct zcoll_stats stats = { .size = sizeof(stats) };
	struct zcoll_event *arrived;
	int intact = 0;

	check(zcoll_event_create(&arrived));
	check(zcoll_channel_recv(channel, pages, PAGES,
				 ZCOLL_OPTS(.event = arrived)));
	/* This thread is free to compute here. */
	check(zcoll_event_wait(arrived, ZCOLL_FOREVER));
	check(zcoll_event_destroy(arrived));

	for (size_t i = 0; i < PAGES; i++)
		intact += ((uint8_t *)pages[i].ptr)[PAGE_BYTES - 1] == i % 251;
	check(zcoll_channel_get_stats(channel, &stats));
	printf("received %d pages intact; %" PRIu64 " bytes were copied once\n",
	       intact, stats.bytes[ZCOLL_PATH_MAP]);
}

static void run_end(const struct zcoll_id *id, enum zcoll_role role)
{
	size_t stride = role == ZCOLL_SENDER ? 5 : 11;
	struct zcoll_channel *channel;
	void *pool;

	/* Each end keeps the pages in an order of its own. */
	check(zcoll_alloc(&pool, (size_t)PAGES * PAGE_BYTES));
	for (size_t i = 0; i < PAGES; i++) {
		pages[i].ptr = (char *)pool + i * stride % PAGES * PAGE_BYTES;
		pages[i].count = PAGE_BYTES;
	}

	check(zcoll_channel_open(&channel, id, role, NULL));
	if (role == ZCOLL_SENDER)
		send_cache(channel);
	else
		receive_cache(channel);
	check(zcoll_channel_shutdown(channel, NULL));
	check(zcoll_channel_destroy(channel));
	check(zcoll_free(pool));
}

int main(void)
{
	struct zcoll_comm *comm;
	struct zcoll_id id;
	int rank;

	check(zcoll_init(&comm, NULL));
	rank = zcoll_rank(comm);
	if (zcoll_size(comm) < 2) {
		fprintf(stderr, "start two ranks or more\n");
		return 1;
	}
	if (rank == 0)
		check(zcoll_id_create(&id));
	check(zcoll_broadcast(comm, &id, &id, sizeof(id), ZCOLL_U8, 0, NULL));
	check(zcoll_destroy(comm));

	if (rank < 2)
		run_end(&id, rank ? ZCOLL_RECEIVER : ZCOLL_SENDER);
	return 0;
}
