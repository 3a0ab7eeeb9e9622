/* SPDX-License-Identifier: MIT */
/*
 * A caller's buffer as one stream of bytes, either flat or a list of iov
 * entries.
 */
#ifndef ZCOLL_MEM_BUF_H
#define ZCOLL_MEM_BUF_H

#include <string.h>

#include "base/util.h"

/* Never empty. @end is the offset in the stream just past it. */
struct zcoll_iov {
	size_t end;
	char *ptr;
};

/* Flat, at @ptr, if there are no @iovs. */
struct zcoll_buf {
	char *ptr;
	size_t len;
	const struct zcoll_iov *iovs;
	size_t nr_iovs;
};

/* memcpy(), or a copy with non-temporal stores. */
typedef void (*zcoll_copy_fn)(void *out, const void *in, size_t bytes);

static inline struct zcoll_buf zcoll_flat(const void *ptr, size_t len)
{
	return (struct zcoll_buf){ .ptr = (char *)ptr, .len = len };
}

/*
 * Adds a range to a buffer that started zeroed. @iovs has room for every range
 * that is added. Ranges that touch are merged, and a single one is flat.
 */
static inline void zcoll_buf_append(struct zcoll_buf *buf,
				    struct zcoll_iov *iovs, const void *ptr,
				    size_t len)
{
	size_t nr = buf->nr_iovs;

	if (!len)
		return;
	buf->len += len;
	if (nr && iovs[nr - 1].ptr + iovs[nr - 1].end -
				  (nr > 1 ? iovs[nr - 2].end : 0) ==
			  ptr) {
		iovs[nr - 1].end = buf->len;
		return;
	}
	iovs[buf->nr_iovs++] = (struct zcoll_iov){ buf->len, (char *)ptr };
	buf->ptr = iovs[0].ptr;
	buf->iovs = nr ? iovs : NULL;
}

static inline size_t zcoll_entry_end(const void *entries, size_t stride,
				     size_t index)
{
	return *(const size_t *)((const char *)entries + index * stride);
}

/*
 * The entry that holds @offset, among @nr of @stride bytes that each start with
 * their end offset. Sets @start to where it begins.
 */
static inline size_t zcoll_find_entry(const void *entries, size_t nr,
				      size_t stride, size_t offset,
				      size_t *start)
{
	size_t low = 0, high = nr - 1;
	/* A failed owner may have reused its table, so this may be anything. */
	size_t first = zcoll_entry_end(entries, stride, 0) ?: 1;
	/* Entries often have equal lengths, and then this guess is right. */
	size_t guess = min_size(high, offset / first);

	*start = guess ? zcoll_entry_end(entries, stride, guess - 1) : 0;
	if (*start <= offset &&
	    offset < zcoll_entry_end(entries, stride, guess))
		return guess;
	*start = 0;
	while (low < high) {
		size_t middle = (low + high) / 2;
		size_t end = zcoll_entry_end(entries, stride, middle);

		if (offset < end) {
			high = middle;
		} else {
			low = middle + 1;
			*start = end;
		}
	}
	return low;
}

/* Points @ptr at @offset, and returns how many of @len bytes are contiguous. */
static inline size_t zcoll_buf_run(const struct zcoll_buf *buf, size_t offset,
				   size_t len, char **ptr)
{
	const struct zcoll_iov *iov = buf->iovs;
	size_t start;

	if (likely(!iov)) {
		*ptr = buf->ptr + offset;
		return len;
	}
	iov += zcoll_find_entry(iov, buf->nr_iovs, sizeof(*iov), offset,
				&start);
	*ptr = iov->ptr + (offset - start);
	return min_size(len, iov->end - offset);
}

/* @len bytes of @buf from @offset on. @iovs has room for its contiguous runs. */
static inline struct zcoll_buf zcoll_buf_slice(const struct zcoll_buf *buf,
					       size_t offset, size_t len,
					       struct zcoll_iov *iovs)
{
	struct zcoll_buf slice = { 0 };

	for (size_t done = 0, run; done < len; done += run) {
		char *ptr;

		run = zcoll_buf_run(buf, offset + done, len - done, &ptr);
		zcoll_buf_append(&slice, iovs, ptr, run);
	}
	return slice;
}

/* Bytes that are in place already are left alone. @stream may be NULL. */
static inline void zcoll_buf_write(const struct zcoll_buf *buf, size_t offset,
				   const char *from, size_t len,
				   zcoll_copy_fn stream)
{
	for (size_t done = 0, run; done < len; done += run) {
		char *to;

		run = zcoll_buf_run(buf, offset + done, len - done, &to);
		if (to == from + done)
			continue;
		if (stream)
			stream(to, from + done, run);
		else
			memcpy(to, from + done, run);
	}
}

static inline void zcoll_buf_copy(const struct zcoll_buf *to, size_t to_offset,
				  const struct zcoll_buf *from,
				  size_t from_offset, size_t len,
				  zcoll_copy_fn stream)
{
	for (size_t done = 0, run; done < len; done += run) {
		char *ptr;

		run = zcoll_buf_run(from, from_offset + done, len - done, &ptr);
		zcoll_buf_write(to, to_offset + done, ptr, run, stream);
	}
}

static inline void zcoll_buf_read(const struct zcoll_buf *buf, size_t offset,
				  void *to, size_t len)
{
	const struct zcoll_buf flat = zcoll_flat(to, len);

	zcoll_buf_copy(&flat, 0, buf, offset, len, NULL);
}

#endif /* ZCOLL_MEM_BUF_H */
