// SPDX-License-Identifier: MIT
/* What we ask of a provider, and which of libfabric's answers we take. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/error.h"
#include "base/settings.h"
#include "boot/rails/netlink.h"
#include "boot/rails/rails.h"
#include "transport/ofi/provider.h"
#include "transport/ofi/wire.h"
#include "transport/probe.h"

/* A message must hold an RTS. */
#define MIN_MESSAGE_BYTES (4 * KIB)

enum grade {
	UNFIT,
	SOFTWARE,
	OFFLOADED,
	NATIVE,
};

/* A name such as "verbs;ofi_rxm" begins with its core provider. */
static bool has_core(const struct fi_info *info, const char *core)
{
	const char *name = info->fabric_attr->prov_name;

	return strcspn(name, ";") == strlen(core) &&
	       !strncmp(name, core, strlen(core));
}

bool zcoll_ofi_is_native(const struct fi_info *info)
{
	return has_core(info, "cxi") || has_core(info, "efa") ||
	       has_core(info, "opx") || has_core(info, "psm2");
}

bool zcoll_ofi_is_offloaded(const struct fi_info *info)
{
	return zcoll_ofi_is_native(info) || has_core(info, "verbs") ||
	       (info->domain_attr->mr_mode & FI_MR_LOCAL);
}

/* Fabric efa-direct lacks long messages, and may drop those that find no receive. */
static enum grade grade_of(const struct fi_info *info)
{
	if (info->ep_attr->max_msg_size < MIN_MESSAGE_BYTES ||
	    !strcmp(info->fabric_attr->name ?: "", "efa-direct"))
		return UNFIT;
	if (zcoll_ofi_is_native(info))
		return NATIVE;
	return zcoll_ofi_is_offloaded(info) ? OFFLOADED : SOFTWARE;
}

/* The modes are all that we can follow. A provider clears those that it does not need. */
static int get_list(struct fi_info **list)
{
	struct fi_info *hints = zcoll_fi.fi_dupinfo(NULL);
	int err;

	if (!hints)
		return -FI_ENOMEM;
	hints->caps = FI_MSG | FI_RMA | FI_SEND | FI_RECV | FI_READ |
		      FI_REMOTE_READ | FI_REMOTE_COMM;
	hints->mode = FI_CONTEXT | FI_CONTEXT2;
	hints->ep_attr->type = FI_EP_RDM;
	hints->domain_attr->threading = FI_THREAD_DOMAIN;
	hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
	hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
	hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR |
				      FI_MR_ALLOCATED | FI_MR_PROV_KEY |
				      FI_MR_ENDPOINT;
	err = zcoll_fi.fi_getinfo(zcoll_ofi_api_version(), NULL, NULL, 0, hints,
				  list);
	zcoll_fi.fi_freeinfo(hints);
	return err;
}

/**
 * struct host - what makes one device better than another
 * @listed: the first address of ZCOLL_INTERFACES, if that is set
 * @interfaces: the node's addresses
 * @nr_interfaces: how many
 * @numa_node: that of the calling thread
 */
struct host {
	struct zcoll_net_addr listed;
	struct zcoll_interface *interfaces;
	size_t nr_interfaces;
	unsigned int numa_node;
};

static bool get_ip(const struct fi_info *info, struct zcoll_address *address)
{
	const union zcoll_sockaddr *name = info->src_addr;

	if (!name || (info->addr_format != FI_SOCKADDR_IN &&
		      info->addr_format != FI_SOCKADDR_IN6))
		return false;
	*address = info->addr_format == FI_SOCKADDR_IN ?
			   zcoll_address_of(AF_INET, &name->v4.sin_addr) :
			   zcoll_address_of(AF_INET6, &name->v6.sin6_addr);
	return true;
}

/* A bridge is often for containers, and leads to no other node. */
static unsigned int score_ip(const struct host *host,
			     const struct zcoll_address *address)
{
	unsigned int is_v4 = IN6_IS_ADDR_V4MAPPED(&address->ip);

	if (host->listed.chosen && host->listed.nr_rails &&
	    IN6_ARE_ADDR_EQUAL(&address->ip, &host->listed.addresses[0].ip))
		return 6;
	if (zcoll_address_is_loopback(address) ||
	    zcoll_address_is_link_local(address))
		return is_v4;
	for (size_t i = 0; i < host->nr_interfaces; i++)
		if (IN6_ARE_ADDR_EQUAL(&address->ip,
				       &host->interfaces[i].address.ip) &&
		    !strcmp(host->interfaces[i].kind, "bridge"))
			return 2 + is_v4;
	return 4 + is_v4;
}

static bool is_near(const struct host *host, const struct fi_info *info)
{
	const struct fi_bus_attr *bus = info->nic ? info->nic->bus_attr : NULL;
	char path[64], text[16];

	if (!bus || bus->bus_type != FI_BUS_PCI)
		return false;
	snprintf(path, sizeof(path),
		 "/sys/bus/pci/devices/%04x:%02x:%02x.%x/numa_node",
		 bus->attr.pci.domain_id, bus->attr.pci.bus_id,
		 bus->attr.pci.device_id, bus->attr.pci.function_id);
	return zcoll_read_file(path, text, sizeof(text)) &&
	       strtol(text, NULL, 10) == (long)host->numa_node;
}

static unsigned int score(const struct host *host, const struct fi_info *info)
{
	struct zcoll_address address;

	return get_ip(info, &address) ? score_ip(host, &address) :
					is_near(host, info);
}

static bool is_alike(const struct fi_info *info, const struct fi_info *first)
{
	return grade_of(info) && !strcmp(info->fabric_attr->prov_name,
					 first->fabric_attr->prov_name);
}

/* Whether it is the first answer for its device among those that are as good. */
static bool is_candidate(const struct host *host, const struct fi_info *info,
			 const struct fi_info *best)
{
	if (!is_alike(info, best) || score(host, info) != score(host, best))
		return false;
	for (const struct fi_info *other = best; other != info;
	     other = other->next)
		if (is_alike(other, best) &&
		    !strcmp(other->domain_attr->name, info->domain_attr->name))
			return false;
	return true;
}

/* A number that differs among the ranks of a node. */
static uint64_t local_number(void)
{
	static const char *const names[] = {
		"LOCAL_RANK",	   "OMPI_COMM_WORLD_LOCAL_RANK",
		"MPI_LOCALRANKID", "PALS_LOCAL_RANKID",
		"SLURM_LOCALID",
	};

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (zcoll_getenv(names[i]))
			return strtoul(zcoll_getenv(names[i]), NULL, 10);
	return hash_mix(0, getpid());
}

/* The devices of a native provider are on one fabric, so the ranks share them out. */
static const struct fi_info *spread(const struct host *host,
				    const struct fi_info *best)
{
	const struct fi_info *info;
	uint64_t nr = 1, index;

	for (info = best->next; info; info = info->next)
		nr += is_candidate(host, info, best);
	index = local_number() % nr;
	for (info = best; info; info = info->next)
		if (is_candidate(host, info, best) && !index--)
			return info;
	return best;
}

static const struct fi_info *choose_device(const struct fi_info *first)
{
	const struct fi_info *best = first;
	struct zcoll_address address;
	struct host host = { 0 };

	syscall(SYS_getcpu, NULL, &host.numa_node, NULL);
	if (get_ip(first, &address)) {
		host.nr_interfaces = zcoll_netlink_interfaces(&host.interfaces);
		if (zcoll_getenv("ZCOLL_INTERFACES"))
			zcoll_rails_find_candidates(&host.listed, address);
	}
	for (const struct fi_info *info = first; info; info = info->next)
		if (is_alike(info, first) &&
		    score(&host, info) > score(&host, best))
			best = info;
	if (zcoll_ofi_is_native(best))
		best = spread(&host, best);
	free(host.interfaces);
	return best;
}

static int choose(const struct fi_info *list, bool native_only,
		  struct fi_info **result)
{
	enum grade grade = native_only ? OFFLOADED : UNFIT;
	const char *filter = zcoll_getenv("FI_PROVIDER");
	const struct fi_info *first = NULL;

	for (const struct fi_info *info = list; info; info = info->next) {
		if (grade_of(info) > grade) {
			grade = grade_of(info);
			first = info;
		}
	}
	if (!first)
		return zcoll_error(
			-ENODEV,
			"libfabric has no provider for this node's %s%s%s",
			native_only ? "fabric" : "network",
			filter ? " within FI_PROVIDER=" : "", filter ?: "");
	*result = zcoll_fi.fi_dupinfo(choose_device(first));
	return *result ? 0 : zcoll_no_memory();
}

int zcoll_ofi_choose(bool native_only, struct fi_info **info)
{
	struct zcoll_ofi_saved saved;
	struct fi_info *list = NULL;
	int err = zcoll_ofi_load();

	if (err)
		return err;
	zcoll_ofi_save(&saved);
	err = get_list(&list);
	zcoll_ofi_restore(&saved);
	if (err && err != -FI_ENODATA)
		return zcoll_error(-ENODEV, "fi_getinfo fails: %s",
				   zcoll_fi.fi_strerror(-err));
	err = choose(list, native_only, info);
	if (list)
		zcoll_fi.fi_freeinfo(list);
	return err;
}

void zcoll_ofi_probe(enum zcoll_path path, struct zcoll_path_info *info)
{
	struct fi_info *chosen;
	int err = zcoll_ofi_choose(false, &chosen);

	(void)path;
	if (err) {
		zcoll_probe_report(
			info, zcoll_last_error(),
			err == -ELIBACC ?
				"install libfabric, or add its folder to LD_LIBRARY_PATH" :
				"see what 'fi_info -t FI_EP_RDM' lists, and check FI_PROVIDER");
		return;
	}
	zcoll_probe_report(info, "between nodes", "");
	zcoll_append(info->detail, sizeof(info->detail),
		     ", through libfabric %u.%u; provider %s on %s%s",
		     FI_MAJOR(zcoll_fi.fi_version()),
		     FI_MINOR(zcoll_fi.fi_version()),
		     chosen->fabric_attr->prov_name, chosen->domain_attr->name,
		     zcoll_ofi_is_native(chosen) ? "" : "; only if listed");
	zcoll_fi.fi_freeinfo(chosen);
}
