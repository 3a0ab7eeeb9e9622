// SPDX-License-Identifier: MIT
/* A sample, or an event, as one line of JSON. */
#include <string.h>
#include <time.h>

#include "ps.h"

static bool at_start;

static void key(const char *name)
{
	if (!at_start)
		putchar(',');
	if (name)
		printf("\"%s\":", name);
	at_start = false;
}

/* @name is NULL at the top, and in an array. */
static void begin(const char *name, char bracket)
{
	key(name);
	putchar(bracket);
	at_start = true;
}

static void end(char bracket)
{
	putchar(bracket);
	at_start = false;
}

static void word(const char *name, const char *text)
{
	key(name);
	fputs(text, stdout);
}

static void number(const char *name, uint64_t value)
{
	key(name);
	printf("%" PRIu64, value);
}

static void number_if(bool known, const char *name, uint64_t value)
{
	if (known)
		number(name, value);
	else
		word(name, "null");
}

static void real(const char *name, double value)
{
	key(name);
	printf("%.3f", value);
}

/* Null if it is empty. */
static void string(const char *name, const char *text)
{
	key(name);
	if (text && *text)
		print_json_string(text);
	else
		fputs("null", stdout);
}

/* As a string, since many readers keep only 53 bits of a number. */
static void id(const char *name, uint64_t value)
{
	key(name);
	printf("\"%" PRI_ID "\"", value);
}

static void print_counts(uint64_t calls, const uint64_t *bytes)
{
	number("calls", calls);
	begin("bytes", '{');
	for (int path = 0; zcoll_path_name(path); path++)
		number(zcoll_path_name(path), bytes[path]);
	end('}');
}

static void print_rates(const struct row *row)
{
	if (!row->timed) {
		word("rates", "null");
		return;
	}
	begin("rates", '{');
	real("calls", row->call_rate);
	begin("bytes", '{');
	for (int path = 0; zcoll_path_name(path); path++)
		real(zcoll_path_name(path), row->byte_rate[path]);
	end('}');
	end('}');
}

static void print_operation(const struct snapshot_op *op)
{
	if (!op) {
		word("operation", "null");
		return;
	}
	begin("operation", '{');
	string("name", op->name);
	string("label", op->label);
	number_if(op->sequence, "sequence", op->sequence);
	number("bytes", op->bytes);
	end('}');
}

static void print_comm(const struct snapshot_comm *comm)
{
	begin(NULL, '{');
	id("id", comm->id);
	id("job", comm->job);
	string("name", comm->name);
	number("rank", comm->rank);
	number("size", comm->size);
	number("nodes", comm->nr_nodes);
	print_counts(comm->calls, comm->bytes);
	print_operation(current_operation(comm));
	string("error", comm->error ? comm->message : NULL);
	end('}');
}

static void print_channel(const struct record *channel)
{
	begin(NULL, '{');
	string("device", channel->device);
	number_if(channel->numa_node >= 0, "numa_node", channel->numa_node);
	word("stalled", channel->stalled ? "true" : "false");
	number("dma_bytes", channel->dma_bytes);
	end('}');
}

static void print_connection(const struct record *conn)
{
	begin(NULL, '{');
	number("id", conn->connection);
	string("state", connection_state(conn));
	string("error", conn->error ? strerror((int)conn->error) : NULL);
	string("device", conn->device);
	string("local", conn->local);
	string("peer", conn->peer);
	number("sent_bytes", conn->sent_bytes);
	number("read_bytes", conn->read_bytes);
	end('}');
}

static void print_context(const struct module_state *module,
			  const struct record *context)
{
	begin(NULL, '{');
	number("id", context->context);
	number("domain", context->domain);
	number("regions", context->regions);
	number("pinned_bytes", context->pinned_bytes);
	number("dma_bytes", context->dma_bytes);
	number("sent_bytes", context->sent_bytes);
	number("read_bytes", context->read_bytes);
	begin("channels", '[');
	for_each_record(channel, &module->channels)
		if (channel->context == context->context)
			print_channel(channel);
	end(']');
	begin("connections", '[');
	for_each_record(conn, &module->connections)
		if (conn->context == context->context)
			print_connection(conn);
	end(']');
	end('}');
}

static void print_process(const struct module_state *module,
			  const struct row *row)
{
	const struct snapshot_process *process = row->process;

	begin(NULL, '{');
	number_if(row->pid, "pid", row->pid);
	number("uid", row->uid);
	string("command", process ? process->command : NULL);
	if (row->comm)
		id("job", row->comm->job);
	else
		word("job", "null");
	number_if(row->comm, "rank", row->comm ? row->comm->rank : 0);
	string("activity", process ? process->activities[0].text : NULL);
	string("state", row_state(row));
	string("problem", process ? process->problem : NULL);
	if (process) {
		print_counts(process->calls, process->bytes);
	} else {
		word("calls", "null");
		word("bytes", "null");
	}
	print_rates(row);
	begin("communicators", '[');
	for (size_t i = 0; process && i < process->nr_comms; i++)
		print_comm(&process->comms[i]);
	end(']');
	begin("contexts", '[');
	for_each_record(context, &module->contexts)
		if (row_owns(row, context))
			print_context(module, context);
	end(']');
	end('}');
}

static void begin_line(void)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	at_start = true;
	begin(NULL, '{');
	real("time", (double)now.tv_sec + (double)now.tv_nsec * 1e-9);
}

void print_sample_json(const struct sample *sample)
{
	begin_line();
	word("module", sample->module.family ? "true" : "false");
	begin("processes", '[');
	for (size_t i = 0; i < sample->nr_rows; i++)
		print_process(&sample->module, &sample->rows[i]);
	end(']');
	puts("}");
}

void print_event_json(const struct event *event)
{
	const struct record *record = event->record;

	begin_line();
	string("event", event->name);
	number_if(event->pid, "pid", event->pid);
	if (event->comm) {
		id("job", event->comm->job);
		id("communicator", event->comm->id);
		string("name", event->comm->name);
		number("rank", event->comm->rank);
		number("size", event->comm->size);
	}
	if (record)
		number("context", record->context);
	if (record && record->domain)
		number("domain", record->domain);
	if (record && record->connection) {
		number("connection", record->connection);
		string("peer", event->peer);
	}
	string("error", event->error);
	puts("}");
}
