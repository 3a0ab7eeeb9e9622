// SPDX-License-Identifier: MIT
/* Reading a peer's exported buffer by map, pin or cma. */
#include "base/error.h"
#include "zerocopy/import.h"

#define BATCH_RANGES 128
/* One system call moves less than 2 GiB. */
#define BATCH_BYTES (256 * MIB)

/* Ranges for one process_vm_readv(). */
struct batch {
	struct iovec local[BATCH_RANGES];
	struct iovec remote[BATCH_RANGES];
	size_t nr;
	size_t bytes;
};

/* A contiguous part of one remote iov: @len bytes, from @skip bytes into it. */
struct run {
	struct zcoll_ref ref;
	size_t skip;
	size_t len;
};

static bool find_run(struct zcoll_import *import, size_t offset, size_t len,
		     struct run *run)
{
	const struct zcoll_remote_iov *iov;
	size_t start;

	*run = (struct run){ import->ref, offset, len };
	if (import->ref.path == ZCOLL_REF_LIST) {
		import->path = ZCOLL_PATH_MAP;
		iov = zcoll_peer_at(import->peer, import->ref.where);
		if (!iov)
			return false;
		iov += zcoll_find_entry(iov, import->ref.index, sizeof(*iov),
					offset, &start);
		run->ref = iov->ref;
		run->skip = offset - start;
		run->len = min_size(len, iov->end - offset);
	}
	import->path = run->ref.path;
	return true;
}

static void leave_mapping(struct zcoll_import *import)
{
	if (import->mapping &&
	    !zcoll_mapping_put(import->context, import->mapping))
		import->revoked = true;
	import->mapping = NULL;
}

/* NULL for path cma; else NULL, with errno set, on failure. */
static const char *map_run(struct zcoll_import *import, const struct run *run)
{
	uint64_t where = run->ref.where + run->skip;
	struct zcoll_mapping *mapping = import->mapping;

	if (run->ref.path == ZCOLL_PATH_MAP)
		return zcoll_peer_at(import->peer, where);
	if (run->ref.path != ZCOLL_PATH_PIN)
		return NULL;
	if (!mapping || where - mapping->id >= mapping->len) {
		leave_mapping(import);
		mapping = zcoll_mapping_get(import->context, run->ref.index,
					    where, run->len);
		import->mapping = mapping;
	}
	return mapping ? mapping->start + (where - mapping->id) : NULL;
}

size_t zcoll_import_peek(struct zcoll_import *import, size_t offset, size_t len,
			 const char **ptr)
{
	struct run run;

	*ptr = find_run(import, offset, len, &run) ? map_run(import, &run) :
						     NULL;
	return run.len;
}

size_t zcoll_import_domain_offset(struct zcoll_import *import, size_t offset,
				  size_t len, uint64_t *where)
{
	struct run run;
	bool pinned = find_run(import, offset, len, &run) &&
		      run.ref.path == ZCOLL_PATH_PIN;

	*where = pinned ? run.ref.where + run.skip : 0;
	return run.len;
}

static int flush(struct zcoll_import *import, struct batch *batch)
{
	size_t nr = batch->nr;

	if (!nr)
		return 0;
	batch->nr = 0;
	batch->bytes = 0;
	import->used_cma = true;
	import->path = ZCOLL_PATH_CMA;
	return zcoll_peer_read(import->peer, batch->local, batch->remote, nr);
}

static int enqueue(struct zcoll_import *import, struct batch *batch, char *to,
		   const struct run *run)
{
	uintptr_t from = run->ref.where + run->skip;

	batch->local[batch->nr] = (struct iovec){ to, run->len };
	batch->remote[batch->nr++] = (struct iovec){ (void *)from, run->len };
	batch->bytes += run->len;
	if (batch->nr < BATCH_RANGES && batch->bytes < BATCH_BYTES)
		return 0;
	return flush(import, batch);
}

int zcoll_import_read(struct zcoll_import *import, size_t offset,
		      const struct zcoll_buf *to, size_t to_offset, size_t len,
		      zcoll_copy_fn stream, uint64_t *bytes)
{
	uint64_t moved[ZCOLL_PATH_PIN + 1] = { 0 };
	struct batch batch;
	struct run run;
	int err = 0;

	batch.nr = 0;
	batch.bytes = 0;
	for (size_t done = 0; !err && done < len; done += run.len) {
		const char *from;
		char *ptr;

		if (!find_run(import, offset + done, len - done, &run))
			return last_errno();
		if (run.ref.path == ZCOLL_PATH_CMA) {
			run.len = zcoll_buf_run(to, to_offset + done,
						min_size(run.len, BATCH_BYTES),
						&ptr);
			err = enqueue(import, &batch, ptr, &run);
		} else {
			from = map_run(import, &run);
			if (!from)
				return last_errno();
			zcoll_buf_write(to, to_offset + done, from, run.len,
					stream);
		}
		moved[run.ref.path] += run.len;
	}
	if (!err)
		err = flush(import, &batch);
	for (size_t path = 0; !err && path < ARRAY_SIZE(moved); path++)
		zcoll_counter_add(&bytes[path], moved[path]);
	return err;
}

void zcoll_import_notice(const struct zcoll_import *import, int rank, int err)
{
	zcoll_notice(
		"rank %d can no longer read by path %s (%s), so its peers use another",
		rank, zcoll_path_name(import->path), strerror(-err));
}

bool zcoll_import_close(struct zcoll_import *import)
{
	bool trusted;

	leave_mapping(import);
	trusted = !import->revoked &&
		  (!import->used_cma || zcoll_peer_alive(import->peer));
	import->revoked = false;
	import->used_cma = false;
	return trusted;
}
