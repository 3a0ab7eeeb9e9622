// SPDX-License-Identifier: MIT
/*
 * The TCP transport, between nodes. Packets share the net context's connections.
 * The kernel copies all data, so there is no zero copy.
 */
#include <stdlib.h>

#include "base/error.h"
#include "transport/net_endpoint.h"
#include "transport/probe.h"

static int tcp_send(struct zcoll_ep *ep, const struct zcoll_packet *packet,
		    const struct zcoll_buf *buf, size_t offset)
{
	struct zcoll_net_ep *net = zcoll_net_ep_of(ep);
	struct zcoll_frame frame = zcoll_net_ep_frame(ep, packet);
	int err = zcoll_net_context_send(net->net_context, net->rank, net->rail,
					 &frame, buf, offset);

	if (!err)
		net->credit_sent = ep->freed;
	return err;
}

static int tcp_connect(struct zcoll_ep *ep)
{
	struct zcoll_net_ep *net = zcoll_net_ep_of(ep);

	if (!net->connecting)
		zcoll_net_context_connect(net->net_context, net->rank,
					  net->rail);
	net->connecting = true;
	return 0;
}

static int tcp_peek(struct zcoll_ep *ep, const struct zcoll_packet **packet,
		    const void **payload)
{
	tcp_connect(ep);
	return zcoll_net_ep_peek(ep, packet, payload);
}

static int tcp_ep_create(const struct zcoll_ep_params *params,
			 struct zcoll_ep **ep)
{
	struct zcoll_net_ep *net = malloc(sizeof(*net));

	if (!net)
		return zcoll_no_memory();
	zcoll_net_ep_init(net, params, ZCOLL_PATH_TCP, ZCOLL_MAX_FRAME_BYTES);
	*ep = &net->ep;
	return 0;
}

static void tcp_ep_destroy(struct zcoll_ep *ep)
{
	free(zcoll_net_ep_of(ep));
}

static struct zcoll_ep_info tcp_describe(struct zcoll_ep *ep)
{
	struct zcoll_net_ep *net = zcoll_net_ep_of(ep);

	return (struct zcoll_ep_info){
		.is_socket = true,
		.rail = net->rail,
		.number = zcoll_net_context_socket(net->net_context, net->rank,
						   net->rail),
	};
}

static void tcp_probe(enum zcoll_path path, struct zcoll_path_info *info)
{
	char ip[ZCOLL_ADDRESS_TEXT];
	struct zcoll_address address;

	(void)path;
	if (!zcoll_inet_own(&address, 1)) {
		zcoll_probe_report(info,
				   "this node has no address but loopback",
				   "bring up a network interface");
		return;
	}
	zcoll_probe_report(info, "between nodes", "");
	zcoll_append(info->detail, sizeof(info->detail), "; this one is at %s",
		     zcoll_address_format_ip(&address, ip));
}

static bool tcp_enabled(const struct zcoll_record *record)
{
	return !record->paths || (record->paths & BIT(ZCOLL_PATH_TCP));
}

const struct zcoll_transport zcoll_tcp_transport = {
	.name = "TCP",
	.paths = BIT(ZCOLL_PATH_TCP),
	.subscribes = true,

	.probe = tcp_probe,
	.enabled = tcp_enabled,

	.ep_create = tcp_ep_create,
	.ep_destroy = tcp_ep_destroy,
	.prepare = tcp_connect,
	.connect = tcp_connect,
	.describe = tcp_describe,

	.send = tcp_send,
	.peek = tcp_peek,
	.pop = zcoll_net_ep_pop,
	.flush = zcoll_net_ep_flush,
	.credit = zcoll_net_ep_credit,
};
