// SPDX-License-Identifier: MIT
/* Prints samples as tables and events as lines. Text that a job chose comes last. */
#include <pwd.h>
#include <string.h>
#include <time.h>

#include "core/call.h"
#include "ps.h"
#include "topo/choice_text.h"

struct cell {
	char text[40];
};

#define ROW_FORMAT "%-16s %9s %7s %-8s %-7s %6s %4s %4s %7s %7s %-14s "

static struct cell scaled(double value, double step)
{
	const char *unit = " KMGTPE";
	struct cell cell;

	for (; value >= 999.5 && unit[1]; unit++)
		value /= step;
	if (*unit == ' ')
		snprintf(cell.text, sizeof(cell.text), "%.0f", value);
	else
		snprintf(cell.text, sizeof(cell.text), "%.*f%c", value < 9.95,
			 value, *unit);
	return cell;
}

static struct cell bytes(uint64_t value)
{
	return scaled((double)value, 1024);
}

static struct cell whole(bool known, uint64_t value)
{
	struct cell cell = { "-" };

	if (known)
		snprintf(cell.text, sizeof(cell.text), "%" PRIu64, value);
	return cell;
}

static struct cell user(uid_t uid)
{
	const struct passwd *entry = getpwuid(uid);
	struct cell cell = whole(true, uid);

	if (entry)
		snprintf(cell.text, sizeof(cell.text), "%s", entry->pw_name);
	return cell;
}

static struct cell place(const struct snapshot_comm *comm)
{
	struct cell cell = { "-" };

	if (comm)
		snprintf(cell.text, sizeof(cell.text), "%d/%d", comm->rank,
			 comm->size);
	return cell;
}

static struct cell owner(const struct sample *sample, uint64_t context)
{
	const struct record *found = sample_context(sample, context);

	return whole(found && found->pid, found ? found->pid : 0);
}

static void describe_rates(const struct row *row, char *text, size_t size)
{
	*text = '\0';
	for (int path = 0; zcoll_path_name(path); path++)
		if (row->byte_rate[path] > 0)
			zcoll_append(text, size, "%s%s=%s", *text ? "," : "",
				     zcoll_path_name(path),
				     scaled(row->byte_rate[path], 1024).text);
	if (!*text)
		snprintf(text, size, "%s", row->timed ? "0" : "-");
}

static void print_activity(FILE *to, const struct snapshot_comm *comm)
{
	const struct snapshot_op *op = current_operation(comm);

	if (comm->error)
		fprintf(to, " failed: %s", comm->message);
	else if (op && op->sequence)
		fprintf(to, " in %s #%" PRIu64, op->name, op->sequence);
	else if (op)
		fprintf(to, " in %s", op->name);
}

/* Prints the communicator that has failed or is in a call, or else the oldest. */
static void print_doing(FILE *to, const struct snapshot_process *process)
{
	const struct snapshot_comm *comm = process->nr_comms ? process->comms :
							       NULL;

	for (size_t i = process->nr_comms; i--;)
		if (process->comms[i].error ||
		    current_operation(&process->comms[i]))
			comm = &process->comms[i];
	if (process->nr_activities) {
		fprintf(to, " in %s", process->activities[0].text);
	} else if (comm) {
		if (*comm->name)
			fprintf(to, " '%s'", comm->name);
		print_activity(to, comm);
	}
}

static void print_command(FILE *to, const struct row *row)
{
	const struct snapshot_process *process = row->process;

	fputs(process && *process->command ? process->command : "-", to);
	if (process && *process->problem)
		fprintf(to, " (%s)", process->problem);
	if (process)
		print_doing(to, process);
	fputc('\n', to);
}

static void print_row(FILE *to, const struct row *row)
{
	struct cell job = { "-" };
	char rates[16 * ZCOLL_MAX_PATHS];

	if (row->comm)
		snprintf(job.text, sizeof(job.text), "%" PRI_ID,
			 row->comm->job);
	describe_rates(row, rates, sizeof(rates));
	fprintf(to, ROW_FORMAT, job.text, place(row->comm).text,
		whole(row->pid, row->pid).text, user(row->uid).text,
		row_state(row),
		row->context ? bytes(row->held.pinned_bytes).text : "-",
		whole(row->context, row->held.channels).text,
		whole(row->context, row->held.connections).text,
		row->process ? scaled((double)row->process->calls, 1000).text :
			       "-",
		row->timed ? scaled(row->call_rate, 1000).text : "-", rates);
	print_command(to, row);
}

static void print_comms(FILE *to, const struct sample *sample)
{
	fprintf(to, "\n%-16s %9s %7s %12s NAME\n", "COMMUNICATOR", "RANK",
		"PID", "CALLS");
	for (size_t i = 0; i < sample->nr_rows; i++) {
		const struct row *row = &sample->rows[i];

		for (size_t j = 0; row->process && j < row->process->nr_comms;
		     j++) {
			const struct snapshot_comm *comm =
				&row->process->comms[j];

			fprintf(to, "%" PRI_ID " %9s %7s %12" PRIu64 " '%s'",
				comm->id, place(comm).text,
				whole(row->pid, row->pid).text, comm->calls,
				comm->name);
			print_activity(to, comm);
			fputc('\n', to);
		}
	}
}

static bool is_first_on_node(const struct snapshot_comm *comm)
{
	for (int rank = 0; rank < comm->rank; rank++)
		if (!comm->nodes ||
		    comm->nodes[rank] == comm->nodes[comm->rank])
			return false;
	return true;
}

static void print_choice(FILE *to, const struct snapshot_comm *comm,
			 const char *text, bool *first)
{
	if (*first)
		fputs("\nCOMMUNICATOR     CHOSEN BY MEASUREMENT\n", to);
	*first = false;
	fprintf(to, "%" PRI_ID " %s\n", comm->id, text);
}

/* A node's ranks choose alike for collectives, so those are shown for one of them. */
static void print_choices_of(FILE *to, const struct snapshot_comm *comm,
			     bool *first)
{
	char text[ZCOLL_CHOICE_TEXT], line[2 * ZCOLL_CHOICE_TEXT];

	for (size_t i = 0; i < comm->nr_choices && is_first_on_node(comm);
	     i++) {
		const struct zcoll_choice_record *record = &comm->choices[i];

		zcoll_format_choice(
			record, zcoll_operations[record->opcode].name, text);
		print_choice(to, comm, text, first);
	}
	for (int i = 0; i < 2 * ZCOLL_NR_LENGTH_CLASSES; i++) {
		const struct zcoll_way_record *record =
			&comm->ways[i / 2][i % 2];

		if (!record->trials)
			continue;
		snprintf(line, sizeof(line), "rank %d: %s", comm->rank,
			 zcoll_format_way(record, i / 2, i % 2, text));
		print_choice(to, comm, line, first);
	}
}

static void print_choices(FILE *to, const struct snapshot *snapshot)
{
	bool first = true;

	for (size_t i = 0; i < snapshot->nr; i++) {
		const struct snapshot_process *process =
			&snapshot->processes[i];

		for (size_t j = 0; j < process->nr_comms; j++)
			print_choices_of(to, &process->comms[j], &first);
	}
}

static void print_channels(FILE *to, const struct sample *sample)
{
	static const char format[] = "%-16s %7s %4s %-7s %6s\n";

	fputc('\n', to);
	fprintf(to, format, "CHANNEL", "PID", "NODE", "STATE", "COPIED");
	for_each_record(channel, &sample->module.channels)
		fprintf(to, format, channel->device,
			owner(sample, channel->context).text,
			whole(channel->numa_node >= 0, channel->numa_node).text,
			channel->stalled ? "stalled" : "ok",
			bytes(channel->dma_bytes).text);
}

static void print_connections(FILE *to, const struct sample *sample)
{
	static const char format[] = "%-10s %7s %-10s %6s %6s %-8s %-21s %s";

	fputc('\n', to);
	fprintf(to, format, "CONNECTION", "PID", "STATE", "SENT", "READ",
		"DEVICE", "LOCAL", "PEER\n");
	for_each_record(conn, &sample->module.connections) {
		fprintf(to, format, whole(true, conn->connection).text,
			owner(sample, conn->context).text,
			connection_state(conn), bytes(conn->sent_bytes).text,
			bytes(conn->read_bytes).text,
			*conn->device ? conn->device : "-",
			*conn->local ? conn->local : "-",
			*conn->peer ? conn->peer : "-");
		if (conn->error)
			fprintf(to, " (%s)", strerror((int)conn->error));
		fputc('\n', to);
	}
}

void print_tables(FILE *to, const struct sample *sample, bool details)
{
	fprintf(to, ROW_FORMAT "COMMAND\n", "JOB", "RANK", "PID", "USER",
		"STATE", "PINNED", "CHAN", "CONN", "CALLS", "CALLS/s",
		"BYTES/s");
	for (size_t i = 0; i < sample->nr_rows; i++)
		print_row(to, &sample->rows[i]);
	if (details && sample->snapshot.nr)
		print_comms(to, sample);
	if (details)
		print_choices(to, &sample->snapshot);
	if (details && sample->module.channels.nr)
		print_channels(to, sample);
	if (details && sample->module.connections.nr)
		print_connections(to, sample);
}

void print_event_text(const struct event *event)
{
	const struct record *record = event->record;
	time_t now = time(NULL);
	char clock[16] = "";
	struct tm local;

	if (localtime_r(&now, &local))
		strftime(clock, sizeof(clock), "%T", &local);
	printf("%s %-15s pid %s", clock, event->name,
	       whole(event->pid, event->pid).text);
	if (event->comm)
		printf(" job %" PRI_ID " rank %s '%s'", event->comm->job,
		       place(event->comm).text, event->comm->name);
	if (record)
		printf(" context %" PRIu64, record->context);
	if (record && record->domain)
		printf(" domain %" PRIu64, record->domain);
	if (record && record->connection)
		printf(" connection %" PRIu64, record->connection);
	if (event->peer && *event->peer)
		printf(" to %s", event->peer);
	if (event->error)
		printf(": %s", event->error);
	putchar('\n');
}
