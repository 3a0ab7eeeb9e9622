// SPDX-License-Identifier: MIT
/* Every size and shape of message arrives whole, by the right path. */
#include <malloc.h>
#include <sys/mman.h>

#include "../harness/each_path.h"
#include "../harness/host.h"
#include "../harness/message.h"

#ifdef ON_MODULE
#define BLOBS 64
#else
#define BLOBS 4096
#endif
#define BLOB (16 * KIB)

/* Since @mark we took exactly @bytes, all by @path. */
static void check_taken(const struct path_mark *mark, enum zcoll_path path,
			size_t bytes)
{
	struct zcoll_stats stats = path_delta(mark);

	for (unsigned int i = 0; i < ZCOLL_MAX_PATHS; i++)
		CHECK_EQ(stats.bytes[i], i == path ? bytes : 0);
}

static void pass(struct rank *r, int from, size_t bytes, enum zcoll_path path)
{
	struct path_mark mark = path_mark(r->comm);

	check_context("%zu bytes from rank %d", bytes, from);
	if (r->rank == from)
		letter_send(r, !from, 7, bytes, bytes);
	else
		letter_recv(r, from, 7, bytes, bytes);
	check_taken(&mark, path, r->rank == from ? 0 : bytes);
}

static void all_sizes(struct rank *r)
{
	static const size_t edges[] = { 1,	   32,	    224,
					EAGER,	   4 * KIB, 32 * KIB,
					256 * KIB, MIB,	    2 * MIB };

	for (size_t i = 0; i < ARRAY_SIZE(edges); i++)
		for (size_t bytes = edges[i] - 1; bytes <= edges[i] + 1;
		     bytes++)
			pass(r, (int)(bytes % 2), bytes, letter_path(r, bytes));
}

TEST_F(path, sizes)
{
	ASSERT_EQ(0, run_ranks(2, variant->name, all_sizes));
}

/* All of @buf in pieces of @piece, from the last to the first. */
static struct zcoll_message backwards(enum zcoll_direction direction, int peer,
				      const struct buffer *buf, size_t piece)
{
	size_t nr = (buf->bytes + piece - 1) / piece, end = buf->bytes;
	struct zcoll_span *spans = calloc(nr + 1, sizeof(*spans));

	CHECK(spans);
	/* Span 0 stays empty. */
	for (size_t i = 1; i <= nr; i++) {
		spans[i].count = end < piece ? end : piece;
		end -= spans[i].count;
		spans[i].ptr = (char *)buf->data + end;
	}
	return (struct zcoll_message){ .direction = direction,
				       .peer = peer,
				       .type = ZCOLL_U8,
				       .spans = spans,
				       .nr_spans = nr + 1 };
}

static void pass_list(struct rank *r, size_t bytes, size_t in_piece,
		      size_t out_piece, enum zcoll_path path)
{
	struct buffer buf = letter_blank(r, bytes), whole;
	struct path_mark mark = path_mark(r->comm);
	struct zcoll_message message =
		r->rank ? backwards(ZCOLL_RECV_EXACT, 0, &buf, out_piece) :
			  backwards(ZCOLL_SEND, 1, &buf, in_piece);
	char *next;

	check_context("%zu bytes, cut by %zu and %zu", bytes, in_piece,
		      out_piece);
	whole = letter_write(r, bytes, in_piece);
	next = whole.data;
	for (size_t i = 1; !r->rank && i < message.nr_spans; i++) {
		memcpy(message.spans[i].ptr, next, message.spans[i].count);
		next += message.spans[i].count;
	}
	CHECK_OK(zcoll_batch(r->comm, &message, 1, NULL));
	for (size_t i = 1; r->rank && i < message.nr_spans; i++) {
		CHECK(!memcmp(message.spans[i].ptr, next,
			      message.spans[i].count));
		next += message.spans[i].count;
	}
	check_taken(&mark, path, r->rank ? bytes : 0);
	free((void *)message.spans);
	buffer_free(&whole);
	buffer_free(&buf);
}

static void lists(struct rank *r)
{
	enum zcoll_path path = path_by_name(r->job->paths);

	pass_list(r, 1000, 7, 300, ZCOLL_PATH_SHM);
	pass_list(r, 100000, 100000, 333, path);
	pass_list(r, 100000, 9001, 100000, path);
	pass_list(r, BLOBS * BLOB, BLOB, 3 * BLOB + 5, path);
}

TEST_F(path, lists_cut_differently)
{
	ASSERT_EQ(0, run_ranks(2, variant->name, lists));
}

#ifndef ON_MODULE
static void unlisted(struct rank *r)
{
	struct job *job = r->job;

	pass(r, 0, 100 * KIB, ZCOLL_PATH_SHM);
	pass(r, 0, LARGE, ZCOLL_PATH_CMA);
	pass_list(r, 8 * BLOB, BLOB, 1000, ZCOLL_PATH_CMA);
	pass_list(r, LARGE, 16, BLOB, ZCOLL_PATH_SHM);
	/* From here on our helpers use zcoll_alloc(). */
	job->paths = "map";
	pass(r, 1, 4 * KIB - 1, ZCOLL_PATH_SHM);
	pass(r, 1, 4 * KIB, ZCOLL_PATH_MAP);
	pass(r, 1, LARGE, ZCOLL_PATH_MAP);
}

TEST(automatic_paths)
{
	if (!access("/dev/zcoll", F_OK))
		SKIP(return, "the module would be preferred");
	ASSERT_EQ(0, run_ranks(2, NULL, unlisted));
}

static void null_buffers(struct rank *r)
{
	struct zcoll_envelope envelope = { .count = 1 };

	CHECK_OK(zcoll_batch(r->comm, NULL, 0, NULL));
	CHECK_OK(zcoll_send(r->comm, NULL, 0, ZCOLL_F64, !r->rank, 3, NULL));
	CHECK_OK(zcoll_recv(r->comm, NULL, 0, ZCOLL_F64, ZCOLL_ANY_SOURCE,
			    ZCOLL_ANY_TAG, &envelope, NULL));
	CHECK_EQ(envelope.rank, !r->rank);
	CHECK_EQ(envelope.tag, 3);
	CHECK_EQ(envelope.count, 0);
}

TEST(zero_length)
{
	ASSERT_EQ(0, run_ranks(2, NULL, null_buffers));
}

/* Takes a message from the rank before, and gives one to the rank after. */
static void pass_on(struct rank *r, struct buffer *in, struct buffer *out,
		    size_t bytes)
{
	struct zcoll_message messages[] = {
		letter_message(ZCOLL_SEND, (r->rank + 1) % r->size, 0, in),
		letter_message(ZCOLL_RECV, (r->rank + r->size - 1) % r->size, 0,
			       out),
	};

	messages[0].count = bytes;
	CHECK_OK(zcoll_batch(r->comm, messages, 2, NULL));
}

static void warm_messages(struct rank *r)
{
	struct buffer in = letter_write(r, LARGE, r->rank);
	struct buffer out = letter_blank(r, LARGE);
	int64_t shared;
	size_t heap;
	int maps;

	CHECK_OK(zcoll_warm_up(r->comm, NULL));
	maps = count_lines("/proc/self/maps");
	shared = proc_bytes("/proc/self/status", "RssShmem:");
	heap = mallinfo2().uordblks;
	pass_on(r, &in, &out, 8);
	pass_on(r, &in, &out, LARGE);
	CHECK_EQ(mallinfo2().uordblks, heap);
	if (!SANITIZED)
		CHECK_EQ(count_lines("/proc/self/maps"), maps);
	if (in.kind != MEM_ZCOLL)
		CHECK_LE(proc_bytes("/proc/self/status", "RssShmem:") - shared,
			 64 * KIB);
	letter_read(&out, LARGE, (r->rank + r->size - 1) % r->size);
	buffer_free(&in);
}

TEST_F(path, warm_up_leaves_nothing_to_allocate)
{
	ASSERT_EQ(0, run_ranks(3, variant->name, warm_messages));
}

/* With so many ranks the rings are at their smallest. */
static void crowd(struct rank *r)
{
	static const size_t sizes[] = { EAGER, 4 * KIB, 4 * KIB + 1, 70 * KIB };

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		struct buffer in = letter_write(r, sizes[i], r->rank);
		struct buffer out = letter_blank(r, sizes[i]);

		pass_on(r, &in, &out, sizes[i]);
		letter_read(&out, sizes[i], (r->rank + r->size - 1) % r->size);
		buffer_free(&in);
	}
}

TEST(many_ranks)
{
	ASSERT_EQ(0, run_ranks(40, "shm", crowd));
}

#define HUGE_BYTES (2048 * MIB + 100)
#define PANE (2 * MIB)

/* The receiver's pieces are one pane over and over, so it needs little memory. */
static void receive_huge(struct rank *r)
{
	struct buffer pane = letter_blank(r, PANE), end = letter_blank(r, 100);
	struct zcoll_span spans[HUGE_BYTES / PANE + 1];
	struct path_mark mark = path_mark(r->comm);
	struct zcoll_envelope envelope;
	const struct zcoll_message message = { .direction = ZCOLL_RECV,
					       .type = ZCOLL_U8,
					       .spans = spans,
					       .nr_spans = ARRAY_SIZE(spans),
					       .envelope = &envelope };

	for (size_t i = 0; i < HUGE_BYTES / PANE; i++)
		spans[i] = (struct zcoll_span){ pane.data, PANE };
	spans[HUGE_BYTES / PANE] = (struct zcoll_span){ end.data, 100 };
	CHECK_OK(zcoll_batch(r->comm, &message, 1, NULL));
	CHECK_EQ(envelope.count, HUGE_BYTES);
	check_taken(&mark, path_by_name(r->job->paths), HUGE_BYTES);
	for (size_t i = 0; i < PANE; i++)
		CHECK_EQ(((char *)pane.data)[i], i == PANE - 1);
	letter_read(&end, 100, 5);
	buffer_free(&pane);
}

static void huge_message(struct rank *r)
{
	char *data;

	if (r->rank) {
		receive_huge(r);
		return;
	}
	data = mmap(NULL, HUGE_BYTES, PROT_READ | PROT_WRITE,
		    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	CHECK(data != MAP_FAILED);
	madvise(data, HUGE_BYTES, MADV_HUGEPAGE);
	data[HUGE_BYTES - 101] = 1;
	for (size_t i = 0; i < 100; i++)
		data[HUGE_BYTES - 100 + i] = (char)letter_byte(5, i);
	CHECK_OK(zcoll_send(r->comm, data, HUGE_BYTES, ZCOLL_U8, 1, 0, NULL));
	if (!SANITIZED)
		CHECK_LE(proc_bytes("/proc/self/status", "VmHWM:"), 64 * MIB);
	munmap(data, HUGE_BYTES);
}

TEST(over_2_gib)
{
	ASSERT_EQ(0, run_ranks(2, "cma", huge_message));
	ASSERT_EQ(0, run_ranks(2, "shm", huge_message));
}
#endif

TEST_HARNESS_MAIN
