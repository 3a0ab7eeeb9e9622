// SPDX-License-Identifier: MIT
/* Opening and closing the process's libfabric domain. */
#include "transport/ofi/ofi.h"

/* The most that ofi_rxm sends in one piece, unless it is told otherwise. */
#define SLOT_BYTES (16 * KIB)
/* A provider that is on sockets itself makes a system call for each message. */
#define STREAM_SLOT_BYTES (ZCOLL_OFI_MAX_PAYLOAD + 4 * KIB)

pthread_mutex_t zcoll_ofi_lock = PTHREAD_MUTEX_INITIALIZER;
struct zcoll_ofi zcoll_ofi;

static void release(void)
{
	struct zcoll_ofi_saved saved;

	zcoll_ofi_save(&saved);
	zcoll_ofi_progress_stop(false);
	zcoll_ofi_port_close(zcoll_ofi.reader);
	zcoll_ofi_port_close(zcoll_ofi.source);
	if (zcoll_ofi.info->domain_attr->mr_mode & FI_MR_ENDPOINT)
		zcoll_ofi_slots_deregister();
	zcoll_ofi_port_close(zcoll_ofi.messages);
	zcoll_ofi_slots_deregister();
	zcoll_ofi_slots_free(false);
	zcoll_ofi_peers_free();
	zcoll_ofi_scratch_forget(false);
	if (zcoll_ofi.mr_cache)
		zcoll_mr_cache_destroy(zcoll_ofi.mr_cache);
	if (zcoll_ofi.domain)
		fi_close(&zcoll_ofi.domain->fid);
	if (zcoll_ofi.fabric)
		fi_close(&zcoll_ofi.fabric->fid);
	zcoll_fi.fi_freeinfo(zcoll_ofi.info);
	zcoll_ofi.info = NULL;
	zcoll_ofi_restore(&saved);
}

/* A forked child must not touch libfabric's objects, which are its parent's. */
void zcoll_ofi_close(bool in_child)
{
	zcoll_lock(&zcoll_ofi_lock);
	if (in_child) {
		zcoll_ofi_progress_stop(true);
		zcoll_ofi_slots_free(true);
		zcoll_ofi_scratch_forget(true);
		zcoll_ofi.info = NULL;
	} else if (!zcoll_ofi.exiting) {
		release();
	}
	zcoll_unlock(&zcoll_ofi_lock);
}

static int open_domain(void)
{
	struct zcoll_ofi_saved saved;
	const char *call = "fi_fabric";
	int err;

	zcoll_ofi_save(&saved);
	err = zcoll_fi.fi_fabric(zcoll_ofi.info->fabric_attr, &zcoll_ofi.fabric,
				 NULL);
	if (err) {
		zcoll_ofi.fabric = NULL;
	} else {
		call = "fi_domain";
		err = fi_domain(zcoll_ofi.fabric, zcoll_ofi.info,
				&zcoll_ofi.domain, NULL);
	}
	zcoll_ofi_restore(&saved);
	if (err)
		zcoll_ofi.domain = NULL;
	return err ? zcoll_ofi_error(call, err) : 0;
}

static size_t slot_bytes(const struct fi_info *info)
{
	const char *name = info->fabric_attr->prov_name;
	bool is_stream = !strcmp(name, "tcp") || !strcmp(name, "net");

	return round_down(min_size(is_stream ? STREAM_SLOT_BYTES : SLOT_BYTES,
				   info->ep_attr->max_msg_size),
			  CACHE_LINE);
}

static int start(bool native_only)
{
	struct fi_info *info;
	int err = zcoll_ofi_choose(native_only, &info);

	if (err)
		return err;
	zcoll_ofi = (struct zcoll_ofi){
		.info = info,
		.offloaded = zcoll_ofi_is_offloaded(info),
		.slot_bytes = slot_bytes(info),
		.mr_cache = zcoll_mr_cache_create(&zcoll_ofi_mr_ops),
		.next_key = zcoll_random(),
	};
	list_init(&zcoll_ofi.peers);
	list_init(&zcoll_ofi.due);
	list_init(&zcoll_ofi.exports);
	list_init(&zcoll_ofi.gets);
	zcoll_queues_reset(&zcoll_ofi.peers_by_id);
	err = zcoll_ofi.mr_cache ? open_domain() : zcoll_no_memory();
	if (!err)
		err = zcoll_ofi_port_open(&zcoll_ofi.messages);
	if (!err)
		err = zcoll_ofi_receives_start();
	if (!err)
		err = zcoll_ofi_progress_start();
	if (err)
		release();
	else
		zcoll_net_register(&zcoll_ofi_net_ops);
	return err;
}

static void describe(struct zcoll_ofi_addr *addr)
{
	const struct fi_info *info = zcoll_ofi.info;
	const char *name = info->fabric_attr->prov_name;
	uint64_t hash = hash_text(name, strlen(name));

	hash = hash_mix(hash_mix(hash, info->addr_format),
			zcoll_ofi.slot_bytes);
	addr->provider = (uint32_t)hash ?: 1;
	addr->len = zcoll_ofi.messages->name.len;
	memcpy(addr->bytes, zcoll_ofi.messages->name.bytes, addr->len);
}

int zcoll_ofi_open(bool native_only, struct zcoll_ofi_addr *addr)
{
	int err;

	zcoll_lock(&zcoll_net.start_lock);
	zcoll_lock(&zcoll_ofi_lock);
	err = zcoll_ofi.info ? 0 : start(native_only);
	if (!err && (!native_only || zcoll_ofi_is_native(zcoll_ofi.info)))
		describe(addr);
	zcoll_unlock(&zcoll_ofi_lock);
	zcoll_unlock(&zcoll_net.start_lock);
	return err;
}
