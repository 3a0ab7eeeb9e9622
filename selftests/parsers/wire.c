// SPDX-License-Identifier: MIT
/* A peer's bytes on an open connection, while we have sends and receives pending. */
#include "input.h"
#include "p2p/p2p.h"
#include "transport/net/context.h"
#include "transport/net/connection.h"

#define PEER_ID 1
#define BYTES 4096

static void ignore(struct zcoll_transfer *transfer, int err)
{
}

/* Each frame is addressed to us from rank 1, but for what the input changes. */
static int speak(const struct zcoll_net_context *net_context,
		 const uint8_t *data, size_t size)
{
	uint8_t *bytes = memcpy(malloc(size + 1), data, size);
	struct zcoll_frame frame;
	int sock;

	for (size_t at = 0; at + sizeof(frame) <= size;
	     at += sizeof(frame) + frame.bytes) {
		memcpy(&frame, bytes + at, sizeof(frame));
		frame.net_context ^= zcoll_net_context_id(net_context);
		frame.from ^= 1;
		memcpy(bytes + at, &frame, sizeof(frame));
	}
	sock = as_socket(bytes, size);
	free(bytes);
	return sock;
}

static void exchange(struct zcoll_p2p *p2p, struct zcoll_net_conn *conn)
{
	static const enum zcoll_direction directions[] = { ZCOLL_SEND,
							   ZCOLL_RECV,
							   ZCOLL_RECV_EXACT };
	struct zcoll_transfer transfers[ARRAY_SIZE(directions)];
	int err = 0;

	for (size_t i = 0; i < ARRAY_SIZE(transfers); i++) {
		transfers[i] = (struct zcoll_transfer){
			.direction = directions[i],
			.peer = 1,
			.buf = zcoll_flat(calloc(1, BYTES), BYTES),
			.done = ignore
		};
		zcoll_p2p_post(p2p, &transfers[i]);
	}
	for (int pass = 0; pass < 8 && err >= 0; pass++) {
		err = zcoll_p2p_progress(p2p);
		pthread_mutex_lock(&zcoll_net.lock);
		/* Only once, or it would find the end of the input. */
		if (!pass)
			zcoll_net_conn_progress(conn);
		pthread_mutex_unlock(&zcoll_net.lock);
	}
	zcoll_p2p_cancel(p2p, -ECANCELED);
	for (size_t i = 0; i < ARRAY_SIZE(transfers); i++)
		free(transfers[i].buf.ptr);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	uint64_t bytes[ZCOLL_MAX_PATHS] = { 0 }, iface_addr = 0;
	struct zcoll_record *records = zcoll_records_map(-1, 2, true);
	struct zcoll_transport_setup setup = {
		.size = 2,
		.local_peers =
			(struct zcoll_local_peer[2]){
				{ .iface_addr = &iface_addr } },
		.local = (int[]){ 0, -1 },
		.nr_rails = 1,
		.rails = (uint8_t[2 * ZCOLL_MAX_RAILS]){ 0 },
		.bytes = bytes,
		.paths = BIT(ZCOLL_PATH_TCP),
		.tuning.stream_min = SIZE_MAX,
	};
	struct zcoll_p2p *p2p;
	struct zcoll_net_conn *conn;
	const char *message;
	struct zcoll_av *av;

	require(!zcoll_net_context_open(&setup.net_context));
	zcoll_net_context_describe(setup.net_context, &records[0]);
	records[0].net_addr.nr_rails = 1;
	records[1].net_addr =
		(struct zcoll_net_addr){ .id = PEER_ID, .nr_rails = 1 };
	av = zcoll_av_create(records, 2);
	setup.av = av;
	require(!zcoll_net_context_bind(setup.net_context, 0, av));
	require(!zcoll_net_context_add_peer(setup.net_context, 1));
	pthread_mutex_lock(&zcoll_net.lock);
	conn = zcoll_net_conn_get(PEER_ID, 0);
	pthread_mutex_lock(&conn->lock);
	conn->sock = speak(setup.net_context, data, size);
	conn->state = ZCOLL_NET_CONN_OPEN;
	pthread_mutex_unlock(&conn->lock);
	pthread_mutex_unlock(&zcoll_net.lock);

	require(!zcoll_p2p_create(&setup, &p2p));
	exchange(p2p, conn);
	if (zcoll_net_context_peer_failure(setup.net_context, &message))
		require(strlen(message) < 1024);
	zcoll_p2p_close(p2p);
	zcoll_p2p_release(p2p, false);
	zcoll_net_context_close(setup.net_context);
	zcoll_av_free(av);
	return 0;
}
