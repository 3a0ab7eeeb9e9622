// SPDX-License-Identifier: MIT
/* What a client of the TCP bootstrap sends to its server, or the reverse. */
#include <sys/eventfd.h>

#include "boot/tcp_bootstrap_wire.h"
#include "boot/rails/rails.h"
#include "input.h"

/* The words that open a message are given, since no fuzzer would guess a secret. */
static int make_stream(bool to_server, const struct zcoll_identity *identity,
		       const uint8_t *data, size_t size)
{
	struct {
		union {
			struct join_request request;
			struct reply reply;
		};
		struct zcoll_record records[2];
	} message = { 0 };
	struct hello hello = hello_of(identity);
	size_t head = to_server ? sizeof(message.request) :
				  sizeof(message.reply);
	uint8_t *bytes = (uint8_t *)&message;

	hello.rank = 1;
	if (to_server)
		message.request.hello = hello;
	else
		message.reply.magic = MAGIC;
	message.records[0].net_addr.nr_rails = 1;
	message.records[1].net_addr.nr_rails = 1;
	/* From the end, where the records are. */
	head += to_server ? 0 : sizeof(message.records);
	for (size_t i = 0; i < size && i < head; i++)
		bytes[head - 1 - i] ^= data[i];
	return as_socket(bytes, size > head ? size % head : head);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	bool is_server = size && *data % 2;
	const struct zcoll_identity identity = { .rank = !is_server,
						 .size = 2,
						 .is_server = is_server,
						 .secret = 7 };
	const struct zcoll_record ours = { 0 };
	struct zcoll_av *av = NULL;
	struct zcoll_tcp_bootstrap *bootstrap;
	uint8_t rails[ZCOLL_MAX_RAILS];
	int sock =
		make_stream(is_server, &identity, data + !!size, size - !!size);

	require(!zcoll_tcp_bootstrap_create(&identity, 0, &bootstrap));
	if (is_server) {
		/* A listener to which nobody else connects. */
		bootstrap->polls[0].fd = eventfd(0, 0);
		bootstrap->polls[3].fd = sock;
		zcoll_tcp_server_poll(bootstrap, 0);
	} else {
		bootstrap->polls[0].fd = sock;
		bootstrap->sock = sock;
	}
	if (!zcoll_tcp_bootstrap_exchange(bootstrap, &ours, &av))
		zcoll_rails_order(&zcoll_av_record(av, 0)->net_addr,
				  &zcoll_av_record(av, 1)->net_addr, 1, 0,
				  rails);
	zcoll_av_free(av);
	zcoll_tcp_bootstrap_destroy(bootstrap);
	return 0;
}
