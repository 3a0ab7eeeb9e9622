// SPDX-License-Identifier: MIT
/* An eager message that goes straight between a caller and an endpoint. */
#include "base/lock.h"
#include "core/recorder.h"
#include "p2p/batch.h"
#include "p2p/immediate.h"
#include "p2p/peer.h"

/* How often a receive looks for its message, unless ranks share CPUs. */
#define POLLS 256

/* Returns NULL if only a batch may use the peer. The caller has the lock. */
static struct zcoll_p2p_peer *usable_peer(const struct zcoll_comm *comm,
					  int rank)
{
	const struct zcoll_p2p *p2p = comm->p2p;

	if (unlikely(!p2p || p2p->error || rank == comm->rank ||
		     load_relaxed(&comm->node->mine->state.error)))
		return NULL;
	return zcoll_p2p_peer_at(p2p, rank, 0);
}

static size_t bytes_of(const struct zcoll_message *message)
{
	return message->count << zcoll_type_shift(message->type);
}

/* Counts and records what has just been done, as a batch would have. */
static void record(struct zcoll_comm *comm, const char *operation,
		   const struct zcoll_message *message)
{
	const struct zcoll_op_name op_name = { .operation = operation };
	uint64_t serial = zcoll_batch_serial(comm);

	zcoll_counter_add(&comm->p2p->messages, 1);
	zcoll_record_batch(comm->node, serial, &op_name, 1, message->peer,
			   bytes_of(message));
	zcoll_record_batch_end(comm->node, serial);
}

static bool try_send(struct zcoll_comm *comm,
		     const struct zcoll_message *message)
{
	struct zcoll_p2p_peer *peer = usable_peer(comm, message->peer);
	const struct zcoll_buf buf =
		zcoll_flat(message->ptr, bytes_of(message));
	const struct zcoll_packet packet = {
		.kind = ZCOLL_PACKET_EAGER,
		.context = ZCOLL_CONTEXT_USER,
		.type = message->type,
		.bytes = buf.len,
		.tag = message->tag,
	};

	if (!peer || buf.len > zcoll_blocking_eager_max(comm->p2p, peer) ||
	    !list_empty(&peer->unsent) ||
	    !zcoll_peer_has_credit(peer, buf.len) ||
	    peer->ep->transport->send(peer->ep, &packet, &buf, 0))
		return false;
	peer->ep->transport->flush(peer->ep);
	peer->credit_used += zcoll_eager_cost(buf.len);
	record(comm, "send", message);
	return true;
}

bool zcoll_send_immediate(struct zcoll_comm *comm,
			  const struct zcoll_message *message)
{
	bool sent;

	zcoll_lock(&comm->lock);
	sent = try_send(comm, message);
	zcoll_unlock(&comm->lock);
	return sent;
}

static bool is_for(const struct zcoll_packet *packet,
		   const struct zcoll_message *message)
{
	return packet->kind == ZCOLL_PACKET_EAGER &&
	       packet->context == ZCOLL_CONTEXT_USER &&
	       packet->type == message->type &&
	       packet->bytes <= bytes_of(message) &&
	       (message->tag == ZCOLL_ANY_TAG ? packet->tag >= 0 :
						packet->tag == message->tag);
}

static void take(struct zcoll_comm *comm, struct zcoll_ep *ep,
		 const struct zcoll_message *message,
		 const struct zcoll_packet *packet, const void *payload)
{
	size_t bytes = packet->bytes;

	if (bytes)
		memcpy(message->ptr, payload, bytes);
	if (message->envelope)
		*message->envelope = (struct zcoll_envelope){
			.rank = message->peer,
			.tag = (int)packet->tag,
			.count = bytes >> zcoll_type_shift(message->type),
		};
	zcoll_counter_add(&ep->bytes[ep->path], bytes);
	if (comm->node->members[message->peer].remote)
		zcoll_counter_add(&comm->remote_bytes, bytes);
	ep->freed += zcoll_eager_cost(bytes);
	ep->transport->pop(ep);
	ep->transport->flush(ep);
	record(comm, "recv", message);
}

/*
 * Returns -EAGAIN if the endpoint is empty, and another error if a batch is needed.
 * The oldest packet is ours to take only if no other receive could want it, and no
 * older message could be for us.
 */
static int try_receive(struct zcoll_comm *comm,
		       const struct zcoll_message *message)
{
	struct zcoll_p2p_peer *peer = usable_peer(comm, message->peer);
	const struct zcoll_packet *packet;
	const void *payload;
	int err;

	if (!peer || zcoll_peer_is_active(comm->p2p, peer) ||
	    zcoll_match_has_unexpected(&comm->p2p->matcher, peer->rank,
				       ZCOLL_CONTEXT_USER))
		return -EBUSY;
	err = peer->ep->transport->peek(peer->ep, &packet, &payload);
	if (err)
		return err;
	if (!is_for(packet, message))
		return -ENOMSG;
	take(comm, peer->ep, message, packet, payload);
	return 0;
}

bool zcoll_receive_immediate(struct zcoll_comm *comm,
			     const struct zcoll_message *message)
{
	int polls = comm->node->oversubscribed ? 1 : POLLS;
	int err;

	if (message->peer == ZCOLL_ANY_SOURCE)
		return false;
	for (;; cpu_relax()) {
		zcoll_lock(&comm->lock);
		err = try_receive(comm, message);
		zcoll_unlock(&comm->lock);
		if (err != -EAGAIN || !--polls)
			break;
	}
	return !err;
}
