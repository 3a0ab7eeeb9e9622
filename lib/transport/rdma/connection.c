// SPDX-License-Identifier: MIT
/* The life of a connection, and its driver's reports. */
#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "transport/rdma/internal.h"

/* The connection manager's own retries would take over a minute. */
#define OPEN_NS (10 * NSEC_PER_SEC)

/* An endpoint's id is a serial number, its place in the table, and 16 zeros. */
#define PLACE_SHIFT 16
#define SERIAL_SHIFT 36
#define MAX_PLACES ((size_t)1 << (SERIAL_SHIFT - PLACE_SHIFT))

static struct {
	struct zcoll_endpoint **places;
	size_t nr;
	uint64_t serial;
} table;

static size_t place_of(uint64_t ticket)
{
	return (ticket >> PLACE_SHIFT) % MAX_PLACES;
}

static bool enter(struct zcoll_endpoint *endpoint)
{
	size_t place = 0;

	while (place < table.nr && table.places[place])
		place++;
	if (place == table.nr) {
		void *places = place == MAX_PLACES ?
				       NULL :
				       reallocarray(table.places, place + 1,
						    sizeof(void *));

		if (!places)
			return false;
		table.places = places;
		table.nr++;
	}
	table.places[place] = endpoint;
	endpoint->id = ++table.serial << SERIAL_SHIFT | place << PLACE_SHIFT;
	return true;
}

void zcoll_conns_reset(void)
{
	free(table.places);
	memset(&table, 0, sizeof(table));
}

struct zcoll_endpoint *zcoll_endpoint_find(uint64_t ticket)
{
	size_t place = place_of(ticket);
	struct zcoll_endpoint *endpoint =
		place < table.nr ? table.places[place] : NULL;

	return endpoint && !((endpoint->id ^ ticket) >> PLACE_SHIFT) ?
		       endpoint :
		       NULL;
}

struct zcoll_conn *zcoll_conn_create(uint64_t caller)
{
	struct zcoll_conn *conn = calloc(1, sizeof(*conn));

	if (!conn || !enter(&conn->endpoint)) {
		free(conn);
		return NULL;
	}
	conn->caller = caller;
	conn->deadline = awake_ns() + OPEN_NS;
	conn->credits = ZCOLL_NR_SLOTS;
	list_add_tail(&zcoll_fabric.living, &conn->link);
	zcoll_fabric_alert();
	return conn;
}

struct zcoll_endpoint *zcoll_endpoint_called(uint64_t caller)
{
	struct zcoll_conn *conn = caller && caller < zcoll_net.self.id ?
					  zcoll_conn_create(caller) :
					  NULL;

	return conn ? &conn->endpoint : NULL;
}

/* A reset is how a flushed queue looks, whatever has flushed it. */
void zcoll_conn_fail(struct zcoll_conn *conn, int cause)
{
	if (!conn->cause) {
		list_del(&conn->link);
		list_add_tail(&zcoll_fabric.failed, &conn->link);
	}
	if (!conn->cause || (conn->cause == ECONNRESET && cause != ECANCELED))
		conn->cause = cause;
}

void zcoll_conn_destroy(struct zcoll_conn *conn)
{
	const struct zcoll_driver *driver = zcoll_fabric.driver;

	zcoll_conn_fail(conn, ECANCELED);
	if (conn->endpoint.state) {
		driver->halt(&conn->endpoint);
		driver->poll();
	}
	zcoll_liens_end(conn);
	zcoll_debts_end(conn);
	if (conn->memory)
		driver->drop(conn->memory);
	if (conn->endpoint.state)
		driver->destroy(&conn->endpoint);
	if (conn->area)
		munmap(conn->area, sizeof(*conn->area));
	if (conn->pair) {
		conn->pair->conn = NULL;
		conn->pair->remote->carried = false;
	}
	table.places[place_of(conn->endpoint.id)] = NULL;
	list_del(&conn->link);
	free(conn);
}

static void equip(struct zcoll_conn *conn)
{
	void *area;

	if (conn->area || conn->cause)
		return;
	area = mmap(NULL, sizeof(*conn->area), PROT_READ | PROT_WRITE,
		    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (area != MAP_FAILED) {
		conn->area = area;
		madvise(area, sizeof(*conn->area), MADV_DONTFORK);
		conn->memory = zcoll_fabric.driver->grip(
			&conn->endpoint, area, sizeof(*conn->area), true);
	}
	if (!conn->memory)
		zcoll_conn_fail(conn, ENOMEM);
	for (unsigned int i = 0; i < ZCOLL_NR_SLOTS; i++)
		zcoll_conn_listen(conn, i);
	zcoll_fabric_posted();
}

void zcoll_endpoint_report(uint64_t ticket, int result)
{
	struct zcoll_endpoint *endpoint = zcoll_endpoint_find(ticket);
	unsigned int index = ticket & 0xff;
	struct zcoll_conn *conn;

	if (!endpoint)
		return;
	conn = container_of(endpoint, struct zcoll_conn, endpoint);
	if (result < 0) {
		zcoll_conn_fail(conn, -result);
		return;
	}
	switch (zcoll_ticket_kind(ticket)) {
	case ZCOLL_DONE_ESTABLISHED:
		conn->established = true;
		equip(conn);
		break;
	case ZCOLL_DONE_PAIRED:
		equip(conn);
		break;
	case ZCOLL_DONE_SENT:
		conn->sending &= ~BIT(index);
		break;
	case ZCOLL_DONE_RECEIVED:
		/* A message may overtake the news that it could be sent. */
		conn->established = true;
		conn->arrived[index] = result + 1;
		zcoll_conn_receive(conn);
		break;
	case ZCOLL_DONE_READ:
		zcoll_batch_landed(conn, index);
		break;
	default:
		break;
	}
	zcoll_conn_serve(conn);
}
