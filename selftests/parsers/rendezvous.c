// SPDX-License-Identifier: MIT
/* What a guest says to the host of two ranks, or the host to a guest. */
#include <sys/eventfd.h>

#include "boot/tcp_bootstrap_wire.h"
#include "boot/rails/rails.h"
#include "input.h"

/* The words that open a message are given, since no fuzzer would guess a secret. */
static int speak(bool to_host, const struct zcoll_identity *identity,
		 const uint8_t *data, size_t size)
{
	struct {
		union {
			struct application application;
			struct verdict verdict;
		};
		struct zcoll_record records[2];
	} message = { 0 };
	struct hello hello = hello_of(identity);
	size_t head = to_host ? sizeof(message.application) :
				sizeof(message.verdict);
	uint8_t *bytes = (uint8_t *)&message;

	hello.rank = 1;
	if (to_host)
		message.application.hello = hello;
	else
		message.verdict.magic = MAGIC;
	/* From the end, where the records are. */
	head += to_host ? 0 : sizeof(message.records);
	for (size_t i = 0; i < size && i < head; i++)
		bytes[head - 1 - i] ^= data[i];
	return as_socket(bytes, size > head ? size % head : head);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	bool hosts = size && *data % 2;
	const struct zcoll_identity identity = {
		.rank = !hosts, .size = 2, .hosts = hosts, .secret = 7
	};
	struct zcoll_record records[2] = { 0 };
	struct zcoll_tcp_bootstrap *meeting;
	uint8_t rails[ZCOLL_MAX_RAILS];
	int sock = speak(hosts, &identity, data + !!size, size - !!size);

	require(!zcoll_tcp_bootstrap_create(&identity, 0, &meeting));
	if (hosts) {
		/* A listener at which nobody else calls. */
		meeting->polls[0].fd = eventfd(0, 0);
		meeting->polls[3].fd = sock;
		zcoll_hall_serve(meeting, 0);
	} else {
		meeting->polls[0].fd = sock;
		meeting->sock = sock;
	}
	if (!zcoll_tcp_bootstrap_exchange(meeting, records))
		zcoll_rails_order(&records[0].net_addr, &records[1].net_addr, 1,
				  0, rails);
	zcoll_tcp_bootstrap_destroy(meeting);
	return 0;
}
