// SPDX-License-Identifier: MIT
/* Deriving the root of a Slurm step from its node list and ids. */
#include <stdlib.h>
#include <string.h>

#include "base/settings.h"
#include "boot/launcher/slurm.h"

/* Below torchrun's ports and those that the kernel hands out. */
#define FIRST_PORT 20000
#define NR_PORTS 8999
/* A job's steps have consecutive ports, and the next job's start this far on. */
#define JOB_STRIDE 97

/*
 * Extracts the first host of a node list: "a07b3" from "a[07-09,12]b[3,5],c".
 */
static bool first_host(const char *list, char *host, size_t size)
{
	*host = '\0';
	while (*list && *list != ',') {
		bool range = *list == '[';
		size_t len = range ? strspn(++list, "0123456789") :
				     strcspn(list, "[,");

		if (!len || strlen(host) + len >= size)
			return false;
		zcoll_append(host, size, "%.*s", (int)len, list);
		list = range ? strchr(list, ']') : list + len;
		if (!list)
			return false;
		list += range;
	}
	return *host;
}

static uint64_t number(const char *name)
{
	return strtoull(zcoll_getenv(name) ?: "0", NULL, 10);
}

static uint16_t choose_port(void)
{
	uint64_t reserved = number("SLURM_STEP_RESV_PORTS");
	uint64_t step =
		number("SLURM_JOB_ID") * JOB_STRIDE + number("SLURM_STEP_ID");

	if (reserved && reserved <= UINT16_MAX)
		return reserved;
	return FIRST_PORT + step % NR_PORTS;
}

bool zcoll_slurm_find_root(struct zcoll_identity *identity)
{
	const char *list = zcoll_getenv("SLURM_STEP_NODELIST");

	if (!list || !zcoll_getenv("SLURM_NODEID") ||
	    !zcoll_getenv("SLURM_LOCALID") ||
	    !first_host(list, identity->server_names,
			sizeof(identity->server_names)))
		return false;
	identity->port = choose_port();
	/* That need not be rank 0: see srun --distribution. */
	identity->is_server = !number("SLURM_NODEID") &&
			      !number("SLURM_LOCALID");
	return true;
}
