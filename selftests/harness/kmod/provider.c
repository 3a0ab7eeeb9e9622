// SPDX-License-Identifier: MIT
#include <stdio.h>

#include "provider.h"

#define STATS "/sys/kernel/debug/zcoll_test_dma/stats"

void provider_set(const char *parameter, size_t value)
{
	char path[128], text[32];

	snprintf(path, sizeof(path), "/sys/module/zcoll_test_dma/parameters/%s",
		 parameter);
	snprintf(text, sizeof(text), "%zu", value);
	must(!file_write(path, text));
}

long long provider_counter(const char *name)
{
	return file_value(STATS, name);
}

bool provider_reaches(const char *name, long long value)
{
	for (int tries = 0; tries < 6000; tries++) {
		if (provider_counter(name) == value)
			return true;
		usleep(5000);
	}
	dprintf(STDERR_FILENO, "# the provider's %s is %lld, not %lld\n", name,
		provider_counter(name), value);
	return false;
}

static void set_defaults(void)
{
	static const char *const off[] = { "hold",	 "delay_us", "fail_nth",
					   "reject_nth", "reorder",  "slave" };

	for (size_t i = 0; i < sizeof(off) / sizeof(*off); i++)
		provider_set(off[i], 0);
	provider_set("pool", 256);
	provider_set("align", 1);
	provider_set("max_segment", MIB);
	must(!file_write(CHANNEL_LIMIT, "4"));
	must(!file_write(STALL_LIMIT, "30000"));
}

void provider_reset(void)
{
	set_defaults();
	provider_set("max_segment", PAGE);
}

bool provider_idle(void)
{
	set_defaults();
	return module_idle() && counter_reaches("requests", 0) &&
	       provider_reaches("taken", 0) && !provider_counter("pending") &&
	       !provider_counter("violations");
}

void provider_hold(const struct queue *queue, struct zcoll_sqe sqe)
{
	provider_set("hold", 1);
	queue_submit(queue, sqe);
	must(provider_reaches("pending", HELD));
}
