// SPDX-License-Identifier: MIT
/* Joins the flight recorders with the module's contexts by pid, and computes rates. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "ps.h"

static int by_context(const void *id, const void *record)
{
	return COMPARE(*(const uint64_t *)id,
		       ((const struct record *)record)->context);
}

const struct record *sample_context(const struct sample *sample, uint64_t id)
{
	const struct records *all = &sample->module.contexts;

	if (!all->nr)
		return NULL;
	return bsearch(&id, all->at, all->nr, sizeof(*all->at), by_context);
}

const struct snapshot_process *sample_process(const struct sample *sample,
					      ino_t inode)
{
	for (size_t i = 0; i < sample->snapshot.nr; i++)
		if (sample->snapshot.processes[i].inode == inode)
			return &sample->snapshot.processes[i];
	return NULL;
}

/* A dead process matches nothing, because its pid may have been reused. */
static bool has_pid(const struct row *row, uint64_t pid)
{
	return pid && (uint64_t)row->pid == pid &&
	       !(row->process && row->process->state == PROCESS_DEAD);
}

bool row_owns(const struct row *row, const struct record *context)
{
	return row->context &&
	       (row->context == context || has_pid(row, context->pid));
}

const char *row_state(const struct row *row)
{
	if (!row->process || *row->process->problem)
		return "unknown";
	if (row->process->state != PROCESS_RUNNING)
		return row->process->state == PROCESS_DEAD ? "dead" : "stopped";
	for (size_t i = 0; i < row->process->nr_comms; i++)
		if (row->process->comms[i].error)
			return "failed";
	return "running";
}

const struct snapshot_op *current_operation(const struct snapshot_comm *comm)
{
	for (size_t i = comm->nr_history; i-- && !comm->error;)
		if (!comm->history[i].finished)
			return &comm->history[i];
	return NULL;
}

const char *connection_state(const struct record *connection)
{
	static const char *const names[] = {
		[ZCOLL_NL_STATE_CONNECTING] = "connecting",
		[ZCOLL_NL_STATE_UP] = "up",
		[ZCOLL_NL_STATE_DOWN] = "down",
	};

	return connection->state < ARRAY_SIZE(names) ?
		       names[connection->state] :
		       "unknown";
}

/* A counter that is read while a communicator is destroyed may seem to decrease. */
static double rate(uint64_t now, uint64_t then, double seconds)
{
	return now > then ? (double)(now - then) / seconds : 0;
}

static void set_rates(struct row *row, const struct sample *before,
		      double seconds)
{
	const struct snapshot_process *now = row->process;
	const struct snapshot_process *then =
		sample_process(before, now->inode);

	row->timed = then && !*then->problem && !*now->problem && seconds > 0;
	if (!row->timed)
		return;
	row->call_rate = rate(now->calls, then->calls, seconds);
	for (int path = 0; path < ZCOLL_MAX_PATHS; path++)
		row->byte_rate[path] =
			rate(now->bytes[path], then->bytes[path], seconds);
}

static void add_context(struct sample *sample, const struct record *context)
{
	struct row *row = sample->rows, *end = row + sample->nr_rows;

	while (row < end && !has_pid(row, context->pid))
		row++;
	if (row == end) {
		row->pid = (pid_t)context->pid;
		row->uid = context->uid;
		sample->nr_rows++;
	}
	row->context = row->context ?: context;
	row->held.pinned_bytes += context->pinned_bytes;
	row->held.channels += context->channels;
	row->held.connections += context->connections;
}

static int by_job(const void *a, const void *b)
{
	const struct row *one = a, *other = b;
	int order = COMPARE(!one->comm, !other->comm);

	if (one->comm && other->comm)
		order = COMPARE(one->comm->job, other->comm->job) ?:
				COMPARE(one->comm->rank, other->comm->rank);
	return order ?: COMPARE(one->pid, other->pid);
}

static void clean_devices(struct records *records)
{
	for (size_t i = 0; i < records->nr; i++)
		sanitize_text(records->at[i].device,
			      sizeof(records->at->device));
}

int sample_take(struct sample *sample, const struct sample *before)
{
	int err;

	*sample = (struct sample){ 0 };
	err = snapshot_take(&sample->snapshot);
	if (err)
		return err;
	sample->seconds = now_seconds();
	module_read(&sample->module);
	clean_devices(&sample->module.channels);
	clean_devices(&sample->module.connections);
	sample->rows =
		calloc(sample->snapshot.nr + sample->module.contexts.nr + 1,
		       sizeof(*sample->rows));
	if (!sample->rows) {
		sample_free(sample);
		return -ENOMEM;
	}
	for (size_t i = 0; i < sample->snapshot.nr; i++) {
		const struct snapshot_process *process =
			&sample->snapshot.processes[i];
		struct row *row = &sample->rows[sample->nr_rows++];

		row->pid = process->pid;
		row->uid = process->uid;
		row->process = process;
		row->comm = process_identity(process);
		set_rates(row, before, sample->seconds - before->seconds);
	}
	for_each_record(context, &sample->module.contexts)
		add_context(sample, context);
	qsort(sample->rows, sample->nr_rows, sizeof(*sample->rows), by_job);
	return 0;
}

int sample_renew(struct sample *sample)
{
	struct sample before = *sample;
	int err = sample_take(sample, &before);

	sample_free(&before);
	return err;
}

void sample_free(struct sample *sample)
{
	snapshot_free(&sample->snapshot);
	module_clear(&sample->module);
	free(sample->rows);
	*sample = (struct sample){ 0 };
}

bool sample_check(const struct sample *sample, int err)
{
	static bool said;

	if (err) {
		print_error("cannot look through /proc: %s", strerror(-err));
	} else if (sample->module.problem && !said) {
		print_error("cannot ask the module: %s",
			    sample->module.problem);
		said = true;
	}
	return !err;
}
