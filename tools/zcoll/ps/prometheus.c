// SPDX-License-Identifier: MIT
/* Prints a sample in Prometheus's text format, which groups lines by metric. */
#include "ps.h"

#define FIELD(name) offsetof(struct record, name)

static const char *metric;

static void declare(const char *name, const char *type, const char *help)
{
	metric = name;
	printf("# HELP zcoll_%s %s\n# TYPE zcoll_%s %s\n", name, help, name,
	       type);
}

static void begin(pid_t pid)
{
	printf("zcoll_%s{pid=\"%d\"", metric, pid);
}

/* @text is valid UTF-8, and has no newline. */
static void label(const char *name, const char *text)
{
	printf(",%s=\"", name);
	for (; *text; text++) {
		if (*text == '"' || *text == '\\')
			putchar('\\');
		putchar(*text);
	}
	putchar('"');
}

static void label_number(const char *name, uint64_t value)
{
	printf(",%s=\"%" PRIu64 "\"", name, value);
}

static void end(uint64_t value)
{
	printf("} %" PRIu64 "\n", value);
}

/* Adds the inode, because the pid may be 0 or belong to a dead process. */
static void begin_process(const struct row *row)
{
	begin(row->pid);
	label_number("process", row->process->inode);
}

/* The label is "job_id" because Prometheus reserves "job". */
static void label_rank(const struct snapshot_comm *comm)
{
	printf(",job_id=\"%" PRI_ID "\"", comm->job);
	label_number("rank", comm->rank);
}

static void process_info(const struct row *row)
{
	begin_process(row);
	label_number("uid", row->uid);
	label("command", row->process->command);
	label("state", row_state(row));
	if (row->comm)
		label_rank(row->comm);
	end(1);
}

static void process_calls(const struct row *row)
{
	begin_process(row);
	end(row->process->calls);
}

static void process_bytes(const struct row *row)
{
	for (int path = 0; zcoll_path_name(path); path++) {
		begin_process(row);
		label("path", zcoll_path_name(path));
		end(row->process->bytes[path]);
	}
}

static void comm_calls(const struct row *row)
{
	for (size_t i = 0; i < row->process->nr_comms; i++) {
		const struct snapshot_comm *comm = &row->process->comms[i];

		begin_process(row);
		label_rank(comm);
		label_number("size", comm->size);
		printf(",communicator=\"%" PRI_ID "\"", comm->id);
		label("name", comm->name);
		end(comm->calls);
	}
}

static const struct process_metric {
	const char *name;
	const char *type;
	void (*print)(const struct row *row);
	const char *help;
} process_metrics[] = {
	{ "process_info", "gauge", process_info, "A process that uses zcoll." },
	{ "calls_total", "counter", process_calls, "Operations begun." },
	{ "bytes_total", "counter", process_bytes,
	  "Payload taken from other ranks." },
	{ "communicator_calls_total", "counter", comm_calls,
	  "Operations begun on a communicator." },
};

static const struct context_metric {
	const char *name;
	const char *type;
	size_t field;
	const char *help;
} context_metrics[] = {
	{ "regions", "gauge", FIELD(regions), "Pinned ranges." },
	{ "pinned_bytes", "gauge", FIELD(pinned_bytes), "Pinned memory." },
	{ "channels", "gauge", FIELD(channels), "DMA channels in use." },
	{ "connections", "gauge", FIELD(connections), "RDMA connections." },
	{ "rdma_sent_bytes_total", "counter", FIELD(sent_bytes),
	  "Sent as RDMA messages." },
	{ "rdma_read_bytes_total", "counter", FIELD(read_bytes),
	  "Fetched by RDMA reads." },
};

static void begin_record(const struct sample *sample, const struct record *item)
{
	const struct record *context = sample_context(sample, item->context);

	begin(context ? (pid_t)context->pid : 0);
	label_number("context", item->context);
	if (*item->device)
		label("device", item->device);
}

static void print_contexts(const struct sample *sample,
			   const struct context_metric *what)
{
	declare(what->name, what->type, what->help);
	for_each_record(context, &sample->module.contexts) {
		begin_record(sample, context);
		label_number("uid", context->uid);
		label_number("domain", context->domain);
		end(*(const uint64_t *)((const char *)context + what->field));
	}
}

static void print_devices(const struct sample *sample)
{
	declare("dma_bytes_total", "counter", "Copied by a DMA channel.");
	for_each_record(channel, &sample->module.channels) {
		begin_record(sample, channel);
		end(channel->dma_bytes);
	}
	declare("channel_stalled", "gauge", "1 if it has stopped answering.");
	for_each_record(channel, &sample->module.channels) {
		begin_record(sample, channel);
		end(channel->stalled);
	}
	declare("connection_up", "gauge", "1 if it can carry data.");
	for_each_record(conn, &sample->module.connections) {
		begin_record(sample, conn);
		label_number("connection", conn->connection);
		label("peer", conn->peer);
		end(conn->state == ZCOLL_NL_STATE_UP);
	}
}

void print_metrics(const struct sample *sample)
{
	declare("module_up", "gauge", "1 if zcoll.ko answered.");
	printf("zcoll_%s %d\n", metric, !!sample->module.family);
	for (size_t i = 0; i < ARRAY_SIZE(process_metrics); i++) {
		const struct process_metric *what = &process_metrics[i];

		declare(what->name, what->type, what->help);
		for (size_t j = 0; j < sample->nr_rows; j++)
			if (sample->rows[j].process)
				what->print(&sample->rows[j]);
	}
	for (size_t i = 0; i < ARRAY_SIZE(context_metrics); i++)
		print_contexts(sample, &context_metrics[i]);
	print_devices(sample);
}
