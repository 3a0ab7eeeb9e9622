// SPDX-License-Identifier: MIT
/* Registering memory by the provider's mr_mode. No peer may write to any of it. */
#include "transport/ofi/ofi.h"

/* The least average size of an iov entry, since each is a read of its own. */
#define IOV_MIN (4 * KIB)
#define MAX_KEY_ATTEMPTS 16

/* A key is all that guards a buffer, so ours are not consecutive. */
static uint64_t make_key(void)
{
	size_t bytes = zcoll_ofi.info->domain_attr->mr_key_size;
	uint64_t key = hash_mix(zcoll_net.self.key[1], zcoll_ofi.next_key++);

	return key >> (bytes && bytes < sizeof(key) ? 64 - 8 * bytes : 1);
}

int zcoll_ofi_register(struct zcoll_ofi_port *port, void *ptr, size_t len,
		       uint64_t access, struct fid_mr **result)
{
	int mode = zcoll_ofi.info->domain_attr->mr_mode, err = -FI_ENOKEY;
	struct fid_mr *mr = NULL;

	for (int i = 0; err == -FI_ENOKEY && i < MAX_KEY_ATTEMPTS; i++)
		err = fi_mr_reg(zcoll_ofi.domain, ptr, len, access, 0,
				mode & FI_MR_PROV_KEY ? 0 : make_key(), 0, &mr,
				NULL);
	if (!err && (mode & FI_MR_ENDPOINT)) {
		err = fi_mr_bind(mr, &port->ep->fid, 0) ?: fi_mr_enable(mr);
		if (err)
			fi_close(&mr->fid);
	}
	if (!err)
		*result = mr;
	return err;
}

/* FI_READ is the right to be the target of our own reads. */
static int reg(struct zcoll_mr *mr, bool writable)
{
	struct fid_mr *handle = NULL;
	uint64_t access =
		(mr->device == zcoll_ofi.source ? FI_REMOTE_READ : 0) |
		(writable ? FI_READ : 0);
	int err = zcoll_ofi_register(mr->device, mr->ptr, mr->len, access,
				     &handle);

	mr->handle = handle;
	return err;
}

static void dereg(struct zcoll_mr *mr)
{
	struct fid_mr *handle = mr->handle;

	if (!zcoll_ofi.exiting)
		fi_close(&handle->fid);
}

const struct zcoll_mr_ops zcoll_ofi_mr_ops = { .reg = reg, .dereg = dereg };

void zcoll_ofi_mrs_put(struct zcoll_ofi_mrs *mrs)
{
	while (mrs->nr)
		zcoll_mr_put(zcoll_ofi.mr_cache, mrs->each[--mrs->nr]);
}

/* Otherwise a write by the parent would leave the device with the child's page. */
static bool survives_fork(const void *ptr, size_t len)
{
	if (!zcoll_ofi.offloaded || zcoll_ofi_is_fork_safe ||
	    zcoll_mr_survives_fork(zcoll_ofi.mr_cache, ptr, len))
		return true;
	zcoll_notice(
		"this kernel cannot keep registered memory right across fork(), so path ofi copies ordinary buffers; use zcoll_alloc, or load the module");
	return false;
}

bool zcoll_ofi_mrs_get(struct zcoll_ofi_mrs *mrs, struct zcoll_ofi_port *port,
		       const struct zcoll_buf *buf, size_t len)
{
	size_t most = min_size(ZCOLL_OFI_MAX_SPANS, len / IOV_MIN), start;

	mrs->nr = 0;
	if (buf->iovs &&
	    zcoll_find_entry(buf->iovs, buf->nr_iovs, sizeof(*buf->iovs),
			     len - 1, &start) >= most)
		return false;
	for (size_t done = 0, run; done < len; done += run) {
		struct zcoll_mr *mr = NULL;
		char *ptr;

		run = zcoll_buf_run(buf, done, len - done, &ptr);
		if (survives_fork(ptr, run))
			mr = zcoll_mr_get(zcoll_ofi.mr_cache, port, ptr, run,
					  port == zcoll_ofi.reader);
		if (!mr) {
			zcoll_ofi_mrs_put(mrs);
			return false;
		}
		mrs->each[mrs->nr++] = mr;
	}
	return true;
}
