// SPDX-License-Identifier: MIT
#include "base/error.h"
#include "mem/source.h"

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

/* Part of one extent: @len bytes, @skip into it. */
struct run {
	struct zcoll_ref ref;
	size_t skip;
	size_t len;
};

static bool find_run(struct zcoll_source *source, size_t offset, size_t len,
		     struct run *run)
{
	const struct zcoll_extent *extent;
	size_t start;

	*run = (struct run){ source->ref, offset, len };
	if (source->ref.path == ZCOLL_REF_LIST) {
		source->path = ZCOLL_PATH_MAP;
		extent = zcoll_peer_at(source->peer, source->ref.where);
		if (!extent)
			return false;
		extent += zcoll_find_entry(extent, source->ref.index,
					   sizeof(*extent), offset, &start);
		run->ref = extent->ref;
		run->skip = offset - start;
		run->len = min_size(len, extent->end - offset);
	}
	source->path = run->ref.path;
	return true;
}

static void leave_mapping(struct zcoll_source *source)
{
	if (source->mapping &&
	    !zcoll_mapping_put(source->view, source->mapping))
		source->revoked = true;
	source->mapping = NULL;
}

/* NULL for path cma; else NULL, with errno set, on failure. */
static const char *map_run(struct zcoll_source *source, const struct run *run)
{
	uint64_t where = run->ref.where + run->skip;
	struct zcoll_mapping *mapping = source->mapping;

	if (run->ref.path == ZCOLL_PATH_MAP)
		return zcoll_peer_at(source->peer, where);
	if (run->ref.path != ZCOLL_PATH_PIN)
		return NULL;
	if (!mapping || where - mapping->id >= mapping->len) {
		leave_mapping(source);
		mapping = zcoll_mapping_get(source->view, run->ref.index, where,
					    run->len);
		source->mapping = mapping;
	}
	return mapping ? mapping->start + (where - mapping->id) : NULL;
}

size_t zcoll_source_peek(struct zcoll_source *source, size_t offset, size_t len,
			 const char **ptr)
{
	struct run run;

	*ptr = find_run(source, offset, len, &run) ? map_run(source, &run) :
						     NULL;
	return run.len;
}

size_t zcoll_source_place(struct zcoll_source *source, size_t offset,
			  size_t len, uint64_t *place)
{
	struct run run;
	bool pinned = find_run(source, offset, len, &run) &&
		      run.ref.path == ZCOLL_PATH_PIN;

	*place = pinned ? run.ref.where + run.skip : 0;
	return run.len;
}

static int flush(struct zcoll_source *source, struct batch *batch)
{
	size_t nr = batch->nr;

	if (!nr)
		return 0;
	batch->nr = 0;
	batch->bytes = 0;
	source->used_cma = true;
	source->path = ZCOLL_PATH_CMA;
	return zcoll_peer_read(source->peer, batch->local, batch->remote, nr);
}

static int enqueue(struct zcoll_source *source, struct batch *batch, char *to,
		   const struct run *run)
{
	uintptr_t from = run->ref.where + run->skip;

	batch->local[batch->nr] = (struct iovec){ to, run->len };
	batch->remote[batch->nr++] = (struct iovec){ (void *)from, run->len };
	batch->bytes += run->len;
	if (batch->nr < BATCH_RANGES && batch->bytes < BATCH_BYTES)
		return 0;
	return flush(source, batch);
}

int zcoll_source_read(struct zcoll_source *source, size_t offset,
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

		if (!find_run(source, offset + done, len - done, &run))
			return last_errno();
		if (run.ref.path == ZCOLL_PATH_CMA) {
			run.len = zcoll_buf_run(to, to_offset + done,
						min_size(run.len, BATCH_BYTES),
						&ptr);
			err = enqueue(source, &batch, ptr, &run);
		} else {
			from = map_run(source, &run);
			if (!from)
				return last_errno();
			zcoll_buf_write(to, to_offset + done, from, run.len,
					stream);
		}
		moved[run.ref.path] += run.len;
	}
	if (!err)
		err = flush(source, &batch);
	for (size_t path = 0; !err && path < ARRAY_SIZE(moved); path++)
		zcoll_tally(&bytes[path], moved[path]);
	return err;
}

void zcoll_source_notice(const struct zcoll_source *source, int rank, int err)
{
	zcoll_notice(
		"rank %d can no longer read by path %s (%s), so its peers use another",
		rank, zcoll_path_name(source->path), strerror(-err));
}

bool zcoll_source_close(struct zcoll_source *source)
{
	bool trusted;

	leave_mapping(source);
	trusted = !source->revoked &&
		  (!source->used_cma || zcoll_peer_alive(source->peer));
	source->revoked = false;
	source->used_cma = false;
	return trusted;
}
