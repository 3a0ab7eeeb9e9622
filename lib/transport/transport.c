// SPDX-License-Identifier: MIT
/* Operations on all transports at once, and the choice among them. */
#include "base/error.h"
#include "transport/probe.h"
#include "transport/transport.h"

/* Whether the rank of @record uses @transport to reach other nodes. */
static bool uses(const struct zcoll_record *record,
		 const struct zcoll_transport *transport)
{
	return !transport->intra_node &&
	       (!transport->enabled || transport->enabled(record));
}

/* The same for all transports, with a bit for each. */
static unsigned int used_by(const struct zcoll_record *record)
{
	unsigned int mask = 0;

	for (int i = 0; i < zcoll_nr_transports; i++)
		if (uses(record, zcoll_transports[i]))
			mask |= BIT(i);
	return mask;
}

bool zcoll_transport_reaches(const struct zcoll_transport *transport,
			     const struct zcoll_transport_setup *setup,
			     int rank, bool is_local)
{
	if (is_local)
		return transport->intra_node;
	return uses(zcoll_av_record(setup->av, setup->rank), transport) &&
	       uses(zcoll_av_record(setup->av, rank), transport);
}

void zcoll_transports_probe(enum zcoll_path path, struct zcoll_path_info *info)
{
	for (int i = 0; i < zcoll_nr_transports; i++) {
		const struct zcoll_transport *transport = zcoll_transports[i];

		if (transport->probe && (transport->paths & BIT(path))) {
			transport->probe(path, info);
			return;
		}
	}
	zcoll_probe_report(info, "no transport provides this path",
			   "use another path");
}

int zcoll_transports_check(unsigned int listed)
{
	int err = 0;

	for (int i = 0; !err && i < zcoll_nr_transports; i++)
		if (zcoll_transports[i]->check)
			err = zcoll_transports[i]->check(listed);
	return err;
}

const void *zcoll_transport_addr(const struct zcoll_transport *transport,
				 const struct zcoll_record *record)
{
	const uint8_t *addr = record->transport_addrs;

	for (int i = 0; zcoll_transports[i] != transport; i++)
		addr += zcoll_transports[i]->addr_bytes;
	return addr;
}

int zcoll_transports_open(unsigned int listed, struct zcoll_record *record)
{
	size_t end = 0;
	int err = 0;

	for (int i = 0; !err && i < zcoll_nr_transports; i++) {
		const struct zcoll_transport *transport = zcoll_transports[i];
		uint8_t *addr = record->transport_addrs + end;

		end += transport->addr_bytes;
		if (end > sizeof(record->transport_addrs))
			return zcoll_error(
				-E2BIG,
				"a record has no room for the address of transport %s",
				transport->name);
		if (transport->open)
			err = transport->open(listed, record, addr);
	}
	return err;
}

static int check_listed(const struct zcoll_record *record, int rank)
{
	for (int i = 0; i < zcoll_nr_transports; i++) {
		const struct zcoll_transport *transport = zcoll_transports[i];

		if (!transport->intra_node &&
		    (record->paths & transport->paths) &&
		    !uses(record, transport))
			return zcoll_error(
				-EOPNOTSUPP,
				"rank %d on %s cannot use the %s path that its ZCOLL_PATHS lists; its own error says why",
				rank, record->net_addr.host, transport->name);
	}
	return 0;
}

/* Fails if @rank has no transport in common with some rank on another node. */
static int check_peers(const struct zcoll_av *av, int rank)
{
	unsigned int ours = used_by(zcoll_av_record(av, rank));

	for (int other = 0; other < av->size; other++)
		if (zcoll_av_record(av, other)->node !=
			    zcoll_av_record(av, rank)->node &&
		    !(ours & used_by(zcoll_av_record(av, other))))
			return zcoll_error(
				-EOPNOTSUPP,
				"the job spans nodes, but ZCOLL_PATHS of rank %d on %s does not list tcp, and it has no other path to rank %d on %s",
				rank, zcoll_av_record(av, rank)->net_addr.host,
				other,
				zcoll_av_record(av, other)->net_addr.host);
	return 0;
}

int zcoll_transports_check_job(const struct zcoll_av *av)
{
	const struct zcoll_transport *last_resort =
		zcoll_transports[zcoll_nr_transports - 1];
	unsigned int common = ~0U;
	int err = 0;

	for (int rank = 0; !err && rank < av->size; rank++) {
		err = check_listed(zcoll_av_record(av, rank), rank);
		common &= used_by(zcoll_av_record(av, rank));
	}
	/* Of two ranks with nothing in common, one has ruled out the last resort. */
	for (int rank = 0; !err && !common && rank < av->size; rank++)
		if (!uses(zcoll_av_record(av, rank), last_resort))
			err = check_peers(av, rank);
	return err;
}

const struct zcoll_transport *
zcoll_transport_for_memory(const struct zcoll_record *record)
{
	for (int i = 0; i < zcoll_nr_transports; i++)
		if (zcoll_transports[i]->mem_register &&
		    uses(record, zcoll_transports[i]))
			return zcoll_transports[i];
	return NULL;
}
