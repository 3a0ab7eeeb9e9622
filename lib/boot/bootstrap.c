// SPDX-License-Identifier: MIT
/* Checking the ranks that join a bootstrap, and naming those that have not. */
#include "base/error.h"
#include "boot/bootstrap.h"

#define MAX_NAMED 8

int zcoll_bootstrap_check(const struct zcoll_identity *identity,
			  uint32_t version, int size, int rank,
			  uint32_t fingerprint, bool taken)
{
	if (version != ZCOLL_PROTOCOL_VERSION)
		return zcoll_error(
			-EPROTO,
			"ranks disagree on the library's protocol version: rank %d has %u, rank %d has %u",
			identity->rank, ZCOLL_PROTOCOL_VERSION, rank, version);
	if (size != identity->size)
		return zcoll_error(
			-EPROTO,
			"ranks disagree on size: rank %d has %d, rank %d has %d",
			identity->rank, identity->size, rank, size);
	if (fingerprint != identity->fingerprint)
		return zcoll_error(
			-EPROTO,
			"ranks %d and %d differ in program, user, Slurm job or ZCOLL_JOB: give each job its own ZCOLL_ROOT, or if they are one job, the same ZCOLL_JOB",
			identity->rank, rank);
	if (taken)
		return zcoll_error(
			-EPROTO,
			"two processes claim to be rank %d of \"%s\": give each job its own ZCOLL_ROOT",
			rank, identity->job);
	return 0;
}

int zcoll_bootstrap_name_missing(const struct zcoll_identity *identity,
				 bool (*joined)(const void *arg, int rank),
				 const void *arg, const char *where)
{
	char text[ZCOLL_MESSAGE_SIZE / 2] = "";
	int missing = 0;

	for (int rank = 0; rank < identity->size; rank++)
		if (!joined(arg, rank) && missing++ < MAX_NAMED)
			zcoll_append(text, sizeof(text), "%srank %d",
				     *text ? ", " : "", rank);
	if (missing > MAX_NAMED)
		zcoll_append(text, sizeof(text), " and %d more",
			     missing - MAX_NAMED);
	return zcoll_error(-ETIMEDOUT,
			   "timed out waiting for %s to join \"%s\"%s", text,
			   identity->job, where);
}
