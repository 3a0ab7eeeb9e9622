// SPDX-License-Identifier: MIT
/* Running a call on the host as well, and comparing the results; see verify.h. */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "mpi/entry/signatures.h"
#include "mpi/report/compare.h"
#include "mpi/report/notice.h"
#include "mpi/report/stats.h"
#include "mpi/report/verify.h"

#define MAX_NOTICES 8
/* Those of MPI_Alltoallw_init(). */
#define MAX_WORDS 11

enum {
	RESULT,
	MAGNITUDES,
	NR_HOST_CALLS
};

/**
 * struct check
 * @shadow: a mapping of @shadow_bytes, laid out as the caller's output is; or NULL
 * @shift: from an address in the caller's output to its place in @shadow
 * @magnitudes: of a floating-point sum, those of the input and then their sums; or NULL
 * @args: of the host's @nr calls
 * @requests: theirs, unless they are blocking
 * @err: the first that they have had
 */
struct check {
	char *shadow;
	size_t shadow_bytes;
	uintptr_t shift;
	char *magnitudes;
	int nr;
	struct args args[NR_HOST_CALLS];
	handle requests[NR_HOST_CALLS];
	int err;
};

typedef int (*any_function)(uintptr_t, uintptr_t, uintptr_t, uintptr_t,
			    uintptr_t, uintptr_t, uintptr_t, uintptr_t,
			    uintptr_t, uintptr_t, uintptr_t);

static any_function find_function(const struct args *args)
{
	const char *suffix = args->binding == BINDING_LARGE ? "_c" : "";
	const char *name = calls[args->call].name;
	char symbol[2 * CALL_NAME_SIZE];

	if (args->form == NONBLOCKING)
		snprintf(symbol, sizeof(symbol), "PMPI_I%s%s",
			 calls[args->call].lower, suffix);
	else
		snprintf(symbol, sizeof(symbol), "PMPI%s_%s%s%s",
			 args->form == PERSISTENT &&
					 !host_function("PMPI_Bcast_init") ?
				 "X" :
				 "",
			 name, args->form == PERSISTENT ? "_init" : "", suffix);
	return host_function(symbol);
}

/*
 * On both of our architectures, every one of these arguments takes one word, and a callee
 * ignores those after its own. So one call serves all signatures.
 */
static int call_host(const struct args *args, handle *request)
{
	any_function function = find_function(args);
	uintptr_t words[MAX_WORDS] = { 0 }, *next = words;

/* clang-format off */
#define PUSH(kind, name, field) *next++ = (uintptr_t)args->field;
#define CASE(constant, name, lower, signature, shape) \
	if (args->call == CALL_##constant) { \
		SIGNATURE_##signature(PUSH) \
	}
	COLLECTIVES_WITH_DATA(CASE)
	/* clang-format on */
	*next++ = args->comm;
	if (args->form == PERSISTENT)
		*next++ = host.info_null;
	*next = (uintptr_t)request;
	if (!function)
		return ABI_ERR_OTHER;
	return function(words[0], words[1], words[2], words[3], words[4],
			words[5], words[6], words[7], words[8], words[9],
			words[10]);
}

/* The data of the caller's output buffer. In place, that holds the input too. */
static struct data *data_at(const struct operation *op, int index)
{
	if (op->in_place && operation_has(op, ROOT_GIVES))
		return NULL;
	if (index < op->out.nr)
		return &op->out.data[index];
	return op->in_place && index < op->out.nr + op->in.nr ?
		       &op->in.data[index - op->out.nr] :
		       NULL;
}

/* A datatype may span far more than it holds, so the copy has no memory until it is touched. */
static int map_shadow(const struct operation *op, struct check *check)
{
	uintptr_t first = UINTPTR_MAX, last = 0;
	const struct data *data;
	void *shadow;

	for (int i = 0; (data = data_at(op, i)); i++) {
		int64_t start, end;

		if (!data->bytes)
			continue;
		layout_bounds(&data->layout, data->count, &start, &end);
		first = min_size(first, (uintptr_t)data->user + start);
		last = max_size(last, (uintptr_t)data->user + end);
	}
	if (!last)
		return 0;
	first = round_down(first, CACHE_LINE);
	check->shadow_bytes = last - first + DATA_SLACK;
	shadow = mmap(NULL, check->shadow_bytes, PROT_READ | PROT_WRITE,
		      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (shadow == MAP_FAILED)
		return -ENOMEM;
	check->shadow = shadow;
	check->shift = (uintptr_t)shadow - first;
	return 0;
}

static int convert_types(struct operation *op, struct side *side)
{
	handle *types;

	if (!side->types || side->buffer == ABI_IN_PLACE)
		return 0;
	types = operation_alloc(op, op->comm->size * sizeof(*types));
	for (int rank = 0; types && rank < op->comm->size; rank++)
		types[rank] = type_at(side, rank, op->args.binding);
	side->types = types;
	return types ? 0 : -ENOMEM;
}

int check_open(struct operation *op)
{
	struct check *check = operation_alloc(op, sizeof(*check));
	struct args *args;
	int err;

	if (!check)
		return -ENOMEM;
	*check = (struct check){ .nr = 1,
				 .args = { op->args, op->args },
				 .requests = { host.request_null,
					       host.request_null } };
	op->check = check;
	args = &check->args[RESULT];
	err = map_shadow(op, check)		     ?:
		      convert_types(op, &args->send) ?:
		      convert_types(op, &args->recv);
	args->recv.buffer =
		(char *)((uintptr_t)args->recv.buffer + check->shift);
	if (!err && operation_has(op, REDUCES) &&
	    compare_needs_magnitudes(&op->reducer)) {
		size_t bytes = op->total * op->reducer.unit;

		check->magnitudes = operation_alloc(op, 2 * bytes + 1);
		if (!check->magnitudes)
			return -ENOMEM;
		args = &check->args[check->nr++];
		args->send.buffer = check->magnitudes;
		args->recv.buffer = check->magnitudes + (bytes ?: 1);
	}
	for (int i = 0; !err && op->args.form == PERSISTENT && i < check->nr;
	     i++)
		err = call_host(&check->args[i], &check->requests[i]);
	operation_keep_memory(op);
	return err;
}

/* Sets @copy to the packed bytes of @data, as they are @shift further on. */
static int pack_copy(const struct operation *op, const struct data *data,
		     uintptr_t shift, struct data *copy)
{
	*copy = *data;
	copy->user = (char *)((uintptr_t)data->user + shift);
	copy->staged = false;
	copy->holder = 0;
	return data->bytes ? data_stage(copy) ?:
			     data_pack(copy, comm_handle(op->comm)) :
			     0;
}

int check_begin(struct operation *op)
{
	struct check *check = op->check;
	const struct data *data, *input = op->in.data;
	int err = 0;

	for (int i = 0; !err && (data = data_at(op, i)); i++) {
		struct data copy;

		err = pack_copy(op, data, 0, &copy);
		copy.user = (char *)((uintptr_t)copy.user + check->shift);
		if (!err && copy.bytes)
			err = data_unpack(&copy, comm_handle(op->comm));
		data_close(&copy);
	}
	if (check->magnitudes && input && input->bytes) {
		memcpy(check->magnitudes, input->ptr, input->bytes);
		to_magnitudes(&op->reducer, check->magnitudes, op->total);
	}
	check->err = 0;
	for (int i = 0; !err && i < check->nr; i++)
		check->err |=
			op->args.form == PERSISTENT ?
				host.Start(&check->requests[i]) :
				call_host(&check->args[i], &check->requests[i]);
	return err;
}

bool check_is_ready(struct operation *op)
{
	struct check *check = op->check;
	int done = 1;

	for (int i = 0; done && i < check->nr; i++)
		check->err |= host.Test(&check->requests[i], &done,
					ABI_STATUS_IGNORE);
	return done || check->err;
}

/* The first of @bytes at which the two are not both right, or @bytes. */
static size_t find_difference(const struct operation *op, const char *ours,
			      const char *theirs, size_t bytes)
{
	const char *magnitudes =
		op->check->nr > 1 ? op->check->args[MAGNITUDES].recv.buffer :
				    NULL;
	bool reduces = operation_has(op, REDUCES);
	size_t size = reduces && bytes ? bytes / op->count : 1;

	if (!bytes || !memcmp(ours, theirs, bytes))
		return bytes;
	for (size_t at = 0; at < bytes; at += size)
		if (memcmp(ours + at, theirs + at, size) != 0 &&
		    !(reduces &&
		      elements_agree(op, ours + at, theirs + at,
				     magnitudes ? magnitudes + at : NULL,
				     size)))
			return at;
	return bytes;
}

static enum verdict report_difference(const struct operation *op, int block,
				      size_t at)
{
	static unsigned int nr_notices;
	bool unsure = operation_has(op, REDUCES) &&
		      op->reducer.kind == KIND_NONE;
	char name[CALL_NAME_SIZE];

	if (__atomic_fetch_add(&nr_notices, 1, __ATOMIC_RELAXED) < MAX_NOTICES)
		notice("%s: the result of rank %d of %d differs from the host's, from byte %zu of block %d%s",
		       stats_name(op->args.call, op->args.form, name),
		       op->comm->rank, op->comm->size, at, block,
		       unsure ?
			       "; a user's operation may round differently in another order" :
			       "");
	return unsure ? VERDICT_UNSURE : VERDICT_WRONG;
}

int check_end(struct operation *op)
{
	enum verdict verdict = op->check->err ? VERDICT_UNSURE : VERDICT_SAME;
	int err = 0;

	for (int i = 0; !err && !verdict && i < op->out.nr && data_at(op, i);
	     i++) {
		struct data data = op->out.data[i], ours, theirs = { 0 };
		size_t at = 0;

		/* The gaps in pairs hold nothing. */
		if (operation_has(op, REDUCES) && data.bytes &&
		    op->reducer.kind >= KIND_PAIR &&
		    layout_ask_host(op->reducer.layout.type, &data.layout))
			data_describe(&data, data.user, 0, (int64_t)op->count,
				      &data.layout);
		err = pack_copy(op, &data, 0, &ours) ?:
			      pack_copy(op, &data, op->check->shift, &theirs);
		if (!err)
			at = find_difference(op, ours.ptr, theirs.ptr,
					     data.bytes);
		if (!err && at < data.bytes)
			verdict = report_difference(op, i, at);
		data_close(&ours);
		data_close(&theirs);
	}
	stats_add_verdict(verdict);
	return err;
}

void check_close(struct operation *op)
{
	struct check *check = op->check;

	for (int i = 0; op->args.form == PERSISTENT && i < check->nr; i++)
		if (check->requests[i] != host.request_null)
			host.Request_free(&check->requests[i]);
	if (check->shadow)
		munmap(check->shadow, check->shadow_bytes);
}
