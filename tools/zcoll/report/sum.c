// SPDX-License-Identifier: MIT
/* zcoll report: sums up events, and finds the rank that the others waited for. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "report.h"

#define MAX_BINS 2048
#define MAX_TOTAL_BINS (128 * 1024)
#define OTHER "(other)"

/*
 * A straggler is a rank that caused more than this many times the median wait,
 * and more than this share of its own running time.
 */
#define STRAGGLER_FACTOR 2
#define STRAGGLER_SHARE 0.05

/* Equal texts get one pointer. Once @room names are in use, new ones are OTHER. */
static const char *intern(struct profile *p, const char *text, size_t room)
{
	size_t len = strlen(text), at = hash_text(text, len);
	char **name;

	while (*(name = &p->names[at++ % ARRAY_SIZE(p->names)]))
		if (!strcmp(*name, text))
			return *name;
	if (p->nr_names >= room)
		return OTHER;
	p->nr_names++;
	*name = memcpy(zeroed(len + 1, 1), text, len);
	return *name;
}

/* A name is no part of a communicator's key, since it may change. */
static bool has_key(const struct row *row, const struct row *key)
{
	if (row->table != key->table)
		return false;
	if (key->table == BY_COMM)
		return row->comm_id == key->comm_id;
	return row->size == key->size && row->operation == key->operation &&
	       row->path == key->path && row->comm == key->comm &&
	       row->label == key->label;
}

/* Each table has a quota, so that one with user-chosen keys cannot starve the others. */
static struct row *find_row(struct profile *p, struct row key)
{
	size_t room = key.table < BY_SIZE ? MAX_ROWS / 8 : MAX_ROWS / 4;
	size_t at = hash_mix(hash_mix(key.table, key.size), key.comm_id);
	struct row *row;

	at = hash_mix(at, (uintptr_t)key.operation + (uintptr_t)key.comm);
	at = hash_mix(at, (uintptr_t)key.path + (uintptr_t)key.label);
	while ((row = &p->rows[at++ % (2 * MAX_ROWS)])->calls)
		if (has_key(row, &key))
			return row;
	if (p->nr_rows_in[key.table] < room) {
		p->nr_rows_in[key.table]++;
	} else {
		row = &p->rows[2 * MAX_ROWS + key.table];
		key = (struct row){ key.table,
				    key.operation ? OTHER : NULL,
				    key.path ? OTHER : NULL,
				    key.comm ? OTHER : NULL,
				    key.label ? OTHER : NULL,
				    .size = 0 };
	}
	if (!row->calls)
		*row = key;
	return row;
}

static void name_comm(struct row *row, const struct slice *s,
		      const struct event *event, int rank)
{
	if (!row->comm_id) {
		row->comm = OTHER;
		return;
	}
	if (!row->comm || *s->comm)
		row->comm = s->comm;
	row->comm_size = event->size;
	row->lowest_rank = row->calls ? fmin(row->lowest_rank, rank) : rank;
}

static void add_to_rows(struct profile *p, const struct slice *s,
			const struct event *event)
{
	const struct row keys[] = {
		{ BY_OPERATION, .operation = s->operation },
		{ BY_PATH, .path = s->path },
		{ BY_SIZE, .operation = s->operation, .path = s->path,
		  .size = s->bytes < 1 ? 0 : exp2(ceil(log2(s->bytes))) },
		{ BY_COMM,
		  .comm_id = strtoull(event->text[TEXT_COMM], NULL, 16) },
		{ BY_LABEL, .comm = s->comm, .label = s->label },
	};

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
		struct row *row = find_row(p, keys[i]);

		if (row->table == BY_COMM)
			name_comm(row, s, event, p->ranks[s->rank].rank);
		row->calls++;
		row->time += s->dur;
		row->wait += s->wait;
		row->bytes += s->error ? 0 : s->bytes;
	}
}

/* The last to enter a collective is charged with the mean wait of the others. */
static void record_arrival(struct profile *p, const struct event *event,
			   size_t rank)
{
	uint64_t comm = strtoull(event->text[TEXT_COMM], NULL, 16);
	struct pending_coll *m;

	if (event->seq < 1 || event->size < 2)
		return;
	m = &p->pending[(comm + (uint64_t)event->seq) % NR_PENDING];
	if (m->comm != comm || m->seq != event->seq)
		*m = (struct pending_coll){ .comm = comm, .seq = event->seq };
	m->sum += event->ts;
	if (!m->arrived++ || event->ts > m->latest) {
		m->latest = event->ts;
		m->latest_rank = rank;
	}
	if (m->arrived < event->size)
		return;
	p->collectives++;
	p->ranks[m->latest_rank].times_last++;
	p->ranks[m->latest_rank].caused +=
		fmax(0, m->latest * m->arrived - m->sum) / (m->arrived - 1);
	m->seq = 0;
}

static void add_to_bins(struct profile *p, const struct slice *s)
{
	double waiting = s->unfinished ? 1 : s->dur ? s->wait / s->dur : 0;
	struct rank *rank = &p->ranks[s->rank];
	double width, end = s->ts + s->dur;

	if (!p->nr_bins)
		p->nr_bins = min_size(MAX_BINS, MAX_TOTAL_BINS / p->nr_ranks);
	if (!rank->bins)
		rank->bins = zeroed(p->nr_bins, sizeof(*rank->bins));
	if (s->ts >= p->duration)
		return;
	width = p->duration / p->nr_bins;
	for (size_t i = fmin(s->ts / width, p->nr_bins);
	     i < p->nr_bins && i * width < end; i++) {
		double time =
			fmin(end, (i + 1) * width) - fmax(s->ts, i * width);

		rank->bins[i].time += time;
		rank->bins[i].wait += time * waiting;
	}
}

static int compare_slices(const void *left, const void *right)
{
	const struct slice *a = left, *b = right;

	return a->unfinished - b->unfinished ?: COMPARE(a->dur, b->dur);
}

static void keep_if_long(struct profile *p, const struct slice *s)
{
	if (p->nr_slices < MAX_SLICES) {
		p->slices[p->nr_slices++] = *s;
		if (p->nr_slices == MAX_SLICES)
			qsort(p->slices, MAX_SLICES, sizeof(*s),
			      compare_slices);
	} else if (compare_slices(s, p->slices) > 0) {
		p->slices[0] = *s;
		sift_down(p->slices, MAX_SLICES, sizeof(*s), compare_slices);
	}
}

static struct slice slice_of(struct profile *p, const struct event *event)
{
	struct slice s = {
		.rank = event->pid - 1,
		.tid = event->tid,
		.ts = fmax(event->ts, 0),
		.dur = fmax(event->dur, 0),
		.bytes = fmax(event->bytes, 0),
		.seq = event->seq,
		.error = event->error,
		.operation = intern(p, event->text[TEXT_NAME], MAX_NAMES),
		.path = intern(p, event->text[TEXT_PATH], MAX_NAMES),
		.comm = intern(p, event->text[TEXT_COMM_NAME], MAX_NAMES / 2),
		.label = intern(p, event->text[TEXT_LABEL], MAX_NAMES / 2),
		.unfinished = event->unfinished,
	};

	s.wait = fmin(fmax(event->wait, 0), s.dur);
	if (s.unfinished)
		s.dur = fmax(p->duration - s.ts, 0);
	return s;
}

static bool is_measured(const struct event *event)
{
	return !isnan(event->ts) && !isnan(event->bytes) &&
	       (event->unfinished || !isnan(event->dur + event->wait));
}

static bool take_operation(struct profile *p, const struct event *event)
{
	struct rank *rank;
	struct slice s;

	if (event->pid < 1 || event->pid > p->nr_ranks)
		return false;
	if (!is_measured(event)) {
		p->unmeasured++;
		return true;
	}
	s = slice_of(p, event);
	rank = &p->ranks[s.rank];
	if (!rank->host)
		return false;
	if (!rank->calls && !rank->unfinished)
		rank->first = s.ts;
	rank->last = fmax(rank->last, s.ts + s.dur);
	record_arrival(p, event, s.rank);
	if (p->slices) {
		add_to_bins(p, &s);
		keep_if_long(p, &s);
	}
	if (s.unfinished) {
		rank->unfinished++;
		if (p->nr_open < MAX_UNFINISHED)
			p->open[p->nr_open++] = s;
		return true;
	}
	rank->calls++;
	rank->time += s.dur;
	rank->wait += s.wait;
	rank->failed += s.error != 0;
	add_to_rows(p, &s, event);
	return true;
}

static bool take_rank(struct profile *p, const struct event *event)
{
	struct rank *rank;

	if (event->pid < 1 || event->pid > MAX_TRACE_RANKS || p->nr_bins ||
	    fabs(event->rank) > INT32_MAX || fabs(event->size) > INT32_MAX)
		return false;
	while (p->nr_ranks < event->pid) {
		p->ranks = resize(p->ranks, p->nr_ranks + 1, sizeof(*rank));
		p->ranks[p->nr_ranks++] = (struct rank){ 0 };
	}
	rank = &p->ranks[(size_t)event->pid - 1];
	rank->rank = event->rank;
	rank->size = event->size;
	rank->os_pid = event->os_pid;
	rank->clock = intern(p, event->text[TEXT_CLOCK], MAX_NAMES);
	rank->host = intern(p, event->text[TEXT_HOST], MAX_NAMES / 2);
	rank->clock_error = event->clock_error;
	rank->dropped = event->dropped;
	p->damaged += event->damaged != 0;
	return true;
}

bool profile_take(void *profile, const struct event *event)
{
	const char *phase = event->text[TEXT_PHASE];
	const char *name = event->text[TEXT_NAME];
	struct profile *p = profile;

	if (!p->recognised) {
		p->recognised = !strcmp(name, "zcoll_trace") &&
				event->major >= 1;
		p->major = event->major;
		p->minor = event->minor;
		p->duration = fmax(event->duration, 0);
		p->unreadable = event->unreadable;
		return p->recognised && p->major <= TRACE_MAJOR;
	}
	if (!strcmp(phase, "M") && !strcmp(name, "zcoll_rank"))
		return take_rank(p, event);
	if ((!strcmp(phase, "X") || !strcmp(phase, "B")) &&
	    !strcmp(event->text[TEXT_CATEGORY], "zcoll"))
		return take_operation(p, event);
	return true;
}

static int compare_caused(const void *left, const void *right)
{
	const struct rank *a = *(struct rank **)left;
	const struct rank *b = *(struct rank **)right;

	return COMPARE(b->caused, a->caused);
}

static void find_straggler(struct profile *p)
{
	struct rank **order = zeroed(p->nr_ranks, sizeof(*order));
	size_t nr = 0;

	for (size_t i = 0; i < p->nr_ranks; i++)
		if (p->ranks[i].calls && p->ranks[i].size > 1)
			order[nr++] = &p->ranks[i];
	qsort(order, nr, sizeof(*order), compare_caused);
	if (nr > 1 &&
	    order[0]->caused > STRAGGLER_FACTOR * order[(nr + 1) / 2]->caused &&
	    order[0]->caused >
		    STRAGGLER_SHARE * (order[0]->last - order[0]->first))
		p->straggler = order[0];
	free(order);
}

/* Empty rows sort last. BY_SIZE sorts by operation and size, the others by time. */
static int compare_rows(const void *left, const void *right)
{
	const struct row *a = left, *b = right;

	if (!a->calls || !b->calls)
		return !a->calls - !b->calls;
	if (a->table != b->table)
		return (int)a->table - (int)b->table;
	if (a->table == BY_SIZE && a->operation != b->operation)
		return strcmp(a->operation, b->operation);
	return COMPARE(a->size, b->size) ?: COMPARE(b->time, a->time);
}

void profile_finish(struct profile *p)
{
	double present = 0, size = 0, last = 0;

	for (size_t i = 0; i < p->nr_ranks; i++) {
		const struct rank *rank = &p->ranks[i];

		present += rank->host != NULL;
		size = fmax(size, rank->size);
		last = fmax(last, rank->last);
		p->calls += rank->calls;
		p->time += rank->time;
		p->wait += rank->wait;
		p->failed += rank->failed;
		p->unfinished += rank->unfinished;
		p->dropped += rank->dropped;
	}
	p->duration = p->duration ?: last;
	p->missing = fmax(size - present, 0);
	qsort(p->rows, ARRAY_SIZE(p->rows), sizeof(*p->rows), compare_rows);
	for (p->nr_rows = 0; p->rows[p->nr_rows].calls;)
		p->nr_rows++;
	find_straggler(p);
}

void profile_free(struct profile *p)
{
	for (size_t i = 0; i < ARRAY_SIZE(p->names); i++)
		free(p->names[i]);
	for (size_t i = 0; i < p->nr_ranks; i++)
		free(p->ranks[i].bins);
	free(p->ranks);
	free(p->slices);
	free(p);
}
