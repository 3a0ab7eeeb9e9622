// SPDX-License-Identifier: MIT
/*
 * Deciding from the settings and the host whether calls are taken at all.
 *
 * A host that tolerates faults defines what each call does after a death or a
 * revocation, down to which ranks get which error. Only it can do all of that.
 */
#include <pthread.h>
#include <string.h>

#include "base/parse.h"
#include "mpi/mode.h"
#include "mpi/report/notice.h"
#include "mpi/report/stats.h"

#define ALL_CALLS UINT64_MAX

static struct mode mode;

static bool is_on(const char *name)
{
	bool on;

	return zcoll_parse_bool(setting(name), &on) && on;
}

static bool is_word(const char *text, size_t len, const char *word)
{
	return strlen(word) == len && !strncasecmp(text, word, len);
}

/* The call_bit()s that a word names. A plain name stands for all three forms. */
static uint64_t bits_of(const char *word, size_t len)
{
	char name[CALL_NAME_SIZE];

	if (is_word(word, len, "all"))
		return ALL_CALLS;
	if (len > 4 && !strncasecmp(word, "mpi_", 4))
		return bits_of(word + 4, len - 4);
	for (int call = 0; call < CALL_NEIGHBOR_ALLGATHER; call++)
		for (int form = 0; form < NR_FORMS; form++)
			if (is_word(word, len, stats_name(call, form, name)))
				return call_bit(call, form) *
				       (form ? 1 : BIT(NR_FORMS) - 1);
	return 0;
}

/* A '-' leaves out one name. A '^' leaves out all that follow it, as in Open MPI. */
static uint64_t read_collectives(void)
{
	const char *list = setting("ZCOLL_MPI_COLLECTIVES"), *at = list;
	bool first = true, all_out = false;
	uint64_t on = 0;

	if (zcoll_is_automatic(list) || zcoll_is_none(list))
		return zcoll_is_automatic(list) ? ALL_CALLS : 0;
	while (*(at += strspn(at, ZCOLL_LIST_SEPARATORS))) {
		bool out = all_out || *at == '^' || *at == '-';
		uint64_t bits;
		size_t len;

		all_out |= *at == '^';
		at += strspn(at, "^- ");
		len = strcspn(at, ZCOLL_LIST_SEPARATORS);
		bits = bits_of(at, len);
		if (!bits) {
			notice("ZCOLL_MPI_COLLECTIVES=%s: '%.*s' is not a collective, such as allreduce, ibcast or scan_init; all MPI calls pass through",
			       list, (int)len, at);
			return 0;
		}
		on = out ? (first ? ALL_CALLS : on) & ~bits : on | bits;
		first = false;
		at += len;
	}
	return on;
}

static void read_settings(void)
{
	const char *value = setting("ZCOLL_MPI");

	if (!zcoll_is_automatic(value)) {
		if (!zcoll_parse_bool(value, &mode.trusts_buffers))
			notice("ZCOLL_MPI=%s: expected 0 or 1; all MPI calls pass through",
			       value);
		mode.decision = mode.trusts_buffers ? TAKEN : PASS_OFF;
	}
	if (IF_OPENMPI(false, true) && !mode.decision &&
	    (is_on("MPIR_CVAR_ENABLE_FT") || is_on("MPICH_ENABLE_FT") ||
	     is_on("MPIR_PARAM_ENABLE_FT")))
		mode.decision = PASS_ULFM;
	mode.verifies = setting_is_on("ZCOLL_MPI_VERIFY");
	mode.sums_up = setting_is_on("ZCOLL_MPI_SUMMARY");
	mode.off = ~read_collectives();
	/* The library has the error for a mistyped one. */
	if (!zcoll_parse_timeout(setting("ZCOLL_TIMEOUT"), &mode.timeout_ns))
		mode.timeout_ns = UINT64_MAX;
}

const struct mode *mode_of_process(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, read_settings);
	return &mode;
}

enum decision mode_of_job(void)
{
	return mode_of_process()->decision ?:
		       host.tolerates_faults && *host.tolerates_faults ?
		       PASS_ULFM :
		       TAKEN;
}
