// SPDX-License-Identifier: MIT
/* Prints a sample or an event as one line of JSON. */
#include <string.h>
#include <time.h>

#include "../common/json.h"
#include "core/call.h"
#include "ps.h"
#include "topo/choice_text.h"

static void add_if(json_object *to, bool known, const char *key, uint64_t value)
{
	if (known)
		json_add_uint(to, key, value);
	else
		json_add_null(to, key);
}

/* Adds null if @text is empty. */
static void add_text(json_object *to, const char *key, const char *text)
{
	json_add_text(to, key, text && *text ? text : NULL);
}

static void add_counts(json_object *to, uint64_t calls, const uint64_t *bytes)
{
	json_add_uint(to, "calls", calls);
	to = json_add_object(to, "bytes");
	for (int path = 0; zcoll_path_name(path); path++)
		json_add_uint(to, zcoll_path_name(path), bytes[path]);
}

static void add_rates(json_object *to, const struct row *row)
{
	if (!row->timed) {
		json_add_null(to, "rates");
		return;
	}
	to = json_add_object(to, "rates");
	json_add_number(to, "calls", "%.3f", row->call_rate);
	to = json_add_object(to, "bytes");
	for (int path = 0; zcoll_path_name(path); path++)
		json_add_number(to, zcoll_path_name(path), "%.3f",
				row->byte_rate[path]);
}

static void add_operation(json_object *to, const struct snapshot_op *op)
{
	if (!op) {
		json_add_null(to, "operation");
		return;
	}
	to = json_add_object(to, "operation");
	add_text(to, "name", op->name);
	add_text(to, "label", op->label);
	add_if(to, op->sequence, "sequence", op->sequence);
	json_add_uint(to, "bytes", op->bytes);
}

static void add_choice(json_object *list,
		       const struct zcoll_choice_record *record)
{
	json_object *to = json_add_object(list, NULL), *options;

	add_text(to, "operation", zcoll_operations[record->opcode].name);
	json_add_uint(to, "from_bytes", UINT64_C(1) << record->size_log2);
	add_text(to, "memory", record->in_library ? "library" : "ordinary");
	json_add_uint(to, "calls", record->calls);
	json_add_uint(to, "passes", record->passes);
	options = json_add_array(to, "options");
	for (int i = 0; i < ZCOLL_NR_OPTIONS; i++) {
		bool chosen = record->options & BIT(i);
		json_object *option;

		if (!chosen && !record->costs[i])
			continue;
		option = json_add_object(options, NULL);
		add_text(option, "of", zcoll_option_names[i].set);
		add_text(option, "name", zcoll_option_names[i].value);
		json_add_bool(option, "chosen", chosen);
		json_add_bool(option, "fixed", record->fixed & BIT(i));
		json_add_number(option, "cost", "%.3f",
				chosen ? 1 : record->costs[i] / 1000.0);
	}
}

static void add_way(json_object *list, const struct zcoll_way_record *record,
		    int class, bool in_library)
{
	json_object *to = json_add_object(list, NULL), *options;

	add_text(to, "operation", "recv");
	json_add_uint(to, "from_bytes", ZCOLL_CLASS_LENGTH(class));
	add_text(to, "memory", in_library ? "library" : "ordinary");
	json_add_int(to, "sender", record->sender);
	json_add_uint(to, "passes", record->trials);
	options = json_add_array(to, "options");
	for (int way = 0; way < ZCOLL_NR_WAYS; way++) {
		json_object *option;

		if (record->costs[way] == ZCOLL_NOT_OFFERED)
			continue;
		option = json_add_object(options, NULL);
		add_text(option, "of", "way");
		add_text(option, "name", zcoll_way_names[way]);
		json_add_bool(option, "chosen", way == record->best);
		json_add_bool(option, "fixed", false);
		json_add_number(option, "cost", "%.3f",
				(double)record->costs[way] /
					(record->costs[record->best] ?: 1));
	}
}

static void add_comm(json_object *list, const struct snapshot_comm *comm)
{
	json_object *to = json_add_object(list, NULL);

	json_add_id(to, "id", comm->id);
	json_add_id(to, "job", comm->job);
	add_text(to, "name", comm->name);
	json_add_int(to, "rank", comm->rank);
	json_add_int(to, "size", comm->size);
	json_add_int(to, "nodes", comm->nr_nodes);
	add_counts(to, comm->calls, comm->bytes);
	add_operation(to, current_operation(comm));
	add_text(to, "error", comm->error ? comm->message : NULL);
	list = json_add_array(to, "choices");
	for (size_t i = 0; i < comm->nr_choices; i++)
		add_choice(list, &comm->choices[i]);
	for (int i = 0; i < 2 * ZCOLL_NR_LENGTH_CLASSES; i++)
		if (comm->ways[i / 2][i % 2].trials)
			add_way(list, &comm->ways[i / 2][i % 2], i / 2, i % 2);
}

static void add_channel(json_object *list, const struct record *channel)
{
	json_object *to = json_add_object(list, NULL);

	add_text(to, "device", channel->device);
	add_if(to, channel->numa_node >= 0, "numa_node", channel->numa_node);
	json_add_bool(to, "stalled", channel->stalled);
	json_add_uint(to, "dma_bytes", channel->dma_bytes);
}

static void add_connection(json_object *list, const struct record *conn)
{
	json_object *to = json_add_object(list, NULL);

	json_add_uint(to, "id", conn->connection);
	add_text(to, "state", connection_state(conn));
	add_text(to, "error", conn->error ? strerror((int)conn->error) : NULL);
	add_text(to, "device", conn->device);
	add_text(to, "local", conn->local);
	add_text(to, "peer", conn->peer);
	json_add_uint(to, "sent_bytes", conn->sent_bytes);
	json_add_uint(to, "read_bytes", conn->read_bytes);
}

static void add_context(json_object *list, const struct module_state *module,
			const struct record *context)
{
	json_object *to = json_add_object(list, NULL);

	json_add_uint(to, "id", context->context);
	json_add_uint(to, "domain", context->domain);
	json_add_uint(to, "regions", context->regions);
	json_add_uint(to, "pinned_bytes", context->pinned_bytes);
	json_add_uint(to, "dma_bytes", context->dma_bytes);
	json_add_uint(to, "sent_bytes", context->sent_bytes);
	json_add_uint(to, "read_bytes", context->read_bytes);
	list = json_add_array(to, "channels");
	for_each_record(channel, &module->channels)
		if (channel->context == context->context)
			add_channel(list, channel);
	list = json_add_array(to, "connections");
	for_each_record(conn, &module->connections)
		if (conn->context == context->context)
			add_connection(list, conn);
}

static void add_process(json_object *list, const struct module_state *module,
			const struct row *row)
{
	const struct snapshot_process *process = row->process;
	json_object *to = json_add_object(list, NULL);

	add_if(to, row->pid, "pid", row->pid);
	json_add_uint(to, "uid", row->uid);
	add_text(to, "command", process ? process->command : NULL);
	if (row->comm)
		json_add_id(to, "job", row->comm->job);
	else
		json_add_null(to, "job");
	add_if(to, row->comm, "rank", row->comm ? row->comm->rank : 0);
	add_text(to, "activity", process ? process->activities[0].text : NULL);
	add_text(to, "state", row_state(row));
	add_text(to, "problem", process ? process->problem : NULL);
	if (process) {
		add_counts(to, process->calls, process->bytes);
	} else {
		json_add_null(to, "calls");
		json_add_null(to, "bytes");
	}
	add_rates(to, row);
	list = json_add_array(to, "communicators");
	for (size_t i = 0; process && i < process->nr_comms; i++)
		add_comm(list, &process->comms[i]);
	list = json_add_array(to, "contexts");
	for_each_record(context, &module->contexts)
		if (row_owns(row, context))
			add_context(list, module, context);
}

static json_object *new_line(void)
{
	json_object *line = json_add_object(NULL, NULL);
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	json_add_number(line, "time", "%.3f",
			(double)now.tv_sec + (double)now.tv_nsec * 1e-9);
	return line;
}

void print_sample_json(const struct sample *sample)
{
	json_object *line = new_line(), *list;

	json_add_bool(line, "module", sample->module.family);
	list = json_add_array(line, "processes");
	for (size_t i = 0; i < sample->nr_rows; i++)
		add_process(list, &sample->module, &sample->rows[i]);
	json_print(stdout, line, JSON_COMPACT);
	putchar('\n');
}

void print_event_json(const struct event *event)
{
	const struct record *record = event->record;
	json_object *line = new_line();

	add_text(line, "event", event->name);
	add_if(line, event->pid, "pid", event->pid);
	if (event->comm) {
		json_add_id(line, "job", event->comm->job);
		json_add_id(line, "communicator", event->comm->id);
		add_text(line, "name", event->comm->name);
		json_add_int(line, "rank", event->comm->rank);
		json_add_int(line, "size", event->comm->size);
	}
	if (record)
		json_add_uint(line, "context", record->context);
	if (record && record->domain)
		json_add_uint(line, "domain", record->domain);
	if (record && record->connection) {
		json_add_uint(line, "connection", record->connection);
		add_text(line, "peer", event->peer);
	}
	add_text(line, "error", event->error);
	json_print(stdout, line, JSON_COMPACT);
	putchar('\n');
}
