// SPDX-License-Identifier: MIT
/* The entry points of the TCP bootstrap, common to its server and clients. */
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <zcoll/zcoll.h>

#include "base/clock.h"
#include "boot/tcp_bootstrap_wire.h"
#include "boot/rails/rails.h"

/* How long ranks try only the Unix socket if the job may be on one node. */
#define UNIX_ONLY_NS (250 * NSEC_PER_MSEC)

uint64_t zcoll_this_node(void)
{
	struct stat namespace = { 0 };
	char text[ZCOLL_HOST_NAME_SIZE + 1] = "";

	if (!zcoll_read_file("/proc/sys/kernel/random/boot_id", text,
			     sizeof(text)))
		gethostname(text, sizeof(text) - 1);
	stat("/proc/thread-self/ns/net", &namespace);
	return hash_mix(hash_mix(hash_text(text, strlen(text)),
				 namespace.st_ino),
			geteuid());
}

int zcoll_tcp_bootstrap_create(const struct zcoll_identity *identity,
			       uint64_t deadline,
			       struct zcoll_tcp_bootstrap **result)
{
	struct zcoll_tcp_bootstrap *bootstrap = calloc(1, sizeof(*bootstrap));
	size_t nr = identity->is_server ? 1 + 2 * (size_t)identity->size +
						  ZCOLL_SPARE_PENDING :
					  MAX_ADDRESSES;

	if (!bootstrap)
		return zcoll_no_memory();
	bootstrap->identity = identity;
	bootstrap->deadline = deadline;
	bootstrap->sock = -1;
	bootstrap->nr_joined = 1;
	bootstrap->next_try = awake_ns() + UNIX_ONLY_NS;
	bootstrap->polls = calloc(nr, sizeof(*bootstrap->polls));
	bootstrap->inputs = calloc(nr, sizeof(*bootstrap->inputs));
	if (!bootstrap->polls || !bootstrap->inputs) {
		zcoll_tcp_bootstrap_destroy(bootstrap);
		return zcoll_no_memory();
	}
	for (; bootstrap->nr_polls < nr; bootstrap->nr_polls++)
		bootstrap->polls[bootstrap->nr_polls] = (struct pollfd){
			.fd = -1,
			.events = identity->is_server ? POLLIN : POLLOUT,
		};
	*result = bootstrap;
	return 0;
}

void zcoll_tcp_bootstrap_destroy(struct zcoll_tcp_bootstrap *bootstrap)
{
	for (size_t i = 0; i < bootstrap->nr_polls; i++)
		zcoll_poll_close(&bootstrap->polls[i]);
	free(bootstrap->inputs);
	free(bootstrap->polls);
	free(bootstrap);
}

void zcoll_tcp_bootstrap_explain(const struct zcoll_tcp_bootstrap *bootstrap)
{
	if (*bootstrap->reason)
		zcoll_set_error("%s; %s", zcoll_last_error(),
				bootstrap->reason);
}

bool zcoll_tcp_bootstrap_found(struct zcoll_tcp_bootstrap *bootstrap)
{
	if (awake_ns() < bootstrap->next_try)
		return false;
	if (bootstrap->identity->is_server)
		zcoll_tcp_server_poll(bootstrap, 0);
	else if (bootstrap->sock < 0)
		zcoll_tcp_client_connect(bootstrap);
	return bootstrap->sock >= 0 || bootstrap->nr_joined > 1 ||
	       bootstrap->error;
}

int zcoll_tcp_bootstrap_exchange(struct zcoll_tcp_bootstrap *bootstrap,
				 struct zcoll_record *records)
{
	int err;

	bootstrap->committed = true;
	bootstrap->next_try = 0;
	err = bootstrap->identity->is_server ?
		      zcoll_tcp_server_run(bootstrap, records) :
		      zcoll_tcp_client_run(bootstrap, records);
	/*
	 * The Unix bootstrap within the node comes next, and needs the
	 * descriptors.
	 */
	for (size_t i = 0; i < bootstrap->nr_polls; i++)
		zcoll_poll_close(&bootstrap->polls[i]);
	for (int rank = 0; !err && rank < bootstrap->identity->size; rank++)
		records[rank].net_addr.host[ZCOLL_HOST_NAME_SIZE - 1] = '\0';
	return err ?: zcoll_rails_agree(records, bootstrap->identity->size);
}
