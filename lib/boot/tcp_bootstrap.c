// SPDX-License-Identifier: MIT
/* The entry points of the TCP bootstrap, common to its server and clients. */
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <zcoll/zcoll.h>

#include "base/clock.h"
#include "boot/tcp_bootstrap_wire.h"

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
	bootstrap->sock = bootstrap->listener = bootstrap->proxy = -1;
	bootstrap->welcome.rank = -1;
	bootstrap->nr_joined = 1;
	bootstrap->next_try = awake_ns() + UNIX_ONLY_NS;
	bootstrap->polls = calloc(nr, sizeof(*bootstrap->polls));
	bootstrap->inputs = calloc(nr, sizeof(*bootstrap->inputs));
	if (identity->is_server) {
		bootstrap->records =
			zcoll_records_map(-1, identity->size, true);
		bootstrap->proxies = calloc(identity->size, sizeof(int));
	}
	if (!bootstrap->polls || !bootstrap->inputs ||
	    (identity->is_server &&
	     (!bootstrap->records || !bootstrap->proxies))) {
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

static void close_sockets(struct zcoll_tcp_bootstrap *bootstrap)
{
	for (size_t i = 0; i < bootstrap->nr_polls; i++)
		zcoll_poll_close(&bootstrap->polls[i]);
	close_if_open(&bootstrap->listener);
	close_if_open(&bootstrap->proxy);
}

void zcoll_tcp_bootstrap_destroy(struct zcoll_tcp_bootstrap *bootstrap)
{
	close_sockets(bootstrap);
	zcoll_records_unmap(bootstrap->records, bootstrap->identity->size);
	free(bootstrap->proxies);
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
	else if (bootstrap->sock < 0 && bootstrap->welcome.rank < 0)
		zcoll_tcp_client_connect(bootstrap);
	return bootstrap->sock >= 0 || bootstrap->welcome.rank >= 0 ||
	       bootstrap->nr_joined > 1 || bootstrap->error;
}

int zcoll_tcp_bootstrap_exchange(struct zcoll_tcp_bootstrap *bootstrap,
				 const struct zcoll_record *ours,
				 struct zcoll_av **av)
{
	int err;

	bootstrap->committed = true;
	bootstrap->next_try = 0;
	err = bootstrap->identity->is_server ?
		      zcoll_tcp_server_run(bootstrap, ours) :
		      zcoll_tcp_client_run(bootstrap, ours);
	/* The Unix bootstrap within the node comes next, and needs the descriptors. */
	close_sockets(bootstrap);
	if (err)
		return err;
	*av = zcoll_av_create(bootstrap->records, bootstrap->identity->size);
	bootstrap->records = NULL;
	return *av ? 0 : zcoll_no_memory();
}
