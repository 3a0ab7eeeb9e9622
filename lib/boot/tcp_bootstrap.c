// SPDX-License-Identifier: MIT
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <zcoll/zcoll.h>

#include "base/clock.h"
#include "boot/tcp_bootstrap_wire.h"
#include "boot/rails/rails.h"

/* How long ranks keep to the Unix socket if the job may be on one node. */
#define PATIENCE_NS (250 * NSEC_PER_MSEC)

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
	struct zcoll_tcp_bootstrap *meeting = calloc(1, sizeof(*meeting));
	size_t nr = identity->hosts ? 1 + 2 * (size_t)identity->size +
					      ZCOLL_SPARE_CALLERS :
				      MAX_ADDRESSES;

	if (!meeting)
		return zcoll_no_memory();
	meeting->identity = identity;
	meeting->deadline = deadline;
	meeting->sock = -1;
	meeting->nr_joined = 1;
	meeting->next_try = awake_ns() + PATIENCE_NS;
	meeting->polls = calloc(nr, sizeof(*meeting->polls));
	meeting->callers = calloc(nr, sizeof(*meeting->callers));
	if (!meeting->polls || !meeting->callers) {
		zcoll_tcp_bootstrap_destroy(meeting);
		return zcoll_no_memory();
	}
	for (; meeting->nr_polls < nr; meeting->nr_polls++)
		meeting->polls[meeting->nr_polls] = (struct pollfd){
			.fd = -1,
			.events = identity->hosts ? POLLIN : POLLOUT,
		};
	*result = meeting;
	return 0;
}

void zcoll_tcp_bootstrap_destroy(struct zcoll_tcp_bootstrap *meeting)
{
	for (size_t i = 0; i < meeting->nr_polls; i++)
		hang_up(&meeting->polls[i]);
	free(meeting->callers);
	free(meeting->polls);
	free(meeting);
}

void zcoll_tcp_bootstrap_explain(const struct zcoll_tcp_bootstrap *meeting)
{
	if (*meeting->trouble)
		zcoll_set_error("%s; %s", zcoll_last_error(), meeting->trouble);
}

bool zcoll_tcp_bootstrap_found(struct zcoll_tcp_bootstrap *meeting)
{
	if (awake_ns() < meeting->next_try)
		return false;
	if (meeting->identity->hosts)
		zcoll_hall_serve(meeting, 0);
	else if (meeting->sock < 0)
		zcoll_hall_call(meeting);
	return meeting->sock >= 0 || meeting->nr_joined > 1 || meeting->error;
}

int zcoll_tcp_bootstrap_exchange(struct zcoll_tcp_bootstrap *meeting,
				 struct zcoll_record *records)
{
	int err;

	meeting->committed = true;
	meeting->next_try = 0;
	err = meeting->identity->hosts ? zcoll_hall_host(meeting, records) :
					 zcoll_hall_visit(meeting, records);
	/* The meeting within the node comes next, and needs the descriptors. */
	for (size_t i = 0; i < meeting->nr_polls; i++)
		hang_up(&meeting->polls[i]);
	for (int rank = 0; !err && rank < meeting->identity->size; rank++)
		records[rank].net_addr.host[ZCOLL_HOST_NAME_SIZE - 1] = '\0';
	return err ?: zcoll_rails_agree(records, meeting->identity->size);
}
