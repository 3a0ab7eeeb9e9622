// SPDX-License-Identifier: MIT
/* zcoll plan: its command line, and the cluster that it describes. */
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/parse.h"
#include "plan.h"

#define MAX_PLANNED_RANKS 16384
#define MAX_PLANNED_BYTES (UINT64_C(1) << 40)

static const char help[] =
	"Usage: zcoll plan check [--ranks N|MIN-MAX] [--op OP] [--algorithm NAME]\n"
	"       zcoll plan show [OPTION]...\n"
	"       zcoll plan predict [OPTION]...\n"
	"Prove, print or cost the plans of collectives. Starts no job.\n\n"
	"  -n, --ranks N           ranks (check: 1-64, at most 2048; else 4)\n"
	"      --op OP             operation (check: all; else allreduce)\n"
	"  -a, --algorithm NAME    such as ring, or halving+nodes+pipeline+stripe\n"
	"                          (check: all; else the library's choice)\n"
	"For show and predict:\n"
	"      --nodes N           nodes (1)\n"
	"      --ranks-per-node N  instead of --ranks\n"
	"      --interleave        deal the ranks out to the nodes in turn\n"
	"      --rails N           network rails of a node (1)\n"
	"  -b, --bytes SIZE        of the larger buffer (show: 4K; predict: a range)\n"
	"      --type TYPE         of the elements (f32)\n"
	"      --root RANK         (0)\n"
	"      --slice N           elements of a block in a slice of a pipeline\n"
	"      --latency US        between nodes, in microseconds (5)\n"
	"      --bandwidth GBS     of one rail, in GB/s (12.5)\n"
	"      --local-latency US, --local-bandwidth GBS  inside a node (0.5, 8)\n"
	"      --overhead US       of starting a message (0.2)\n"
	"      --memory GBS        at which a rank copies or combines (10)\n"
	"For show:\n"
	"      --rank RANK         only this rank's plan\n"
	"      --dot               draw for Graphviz\n";

enum {
	OPT_OP = 256,
	/* Those from here on are not for check. */
	OPT_NODES,
	OPT_PER_NODE,
	OPT_INTERLEAVE,
	OPT_RAILS,
	OPT_TYPE,
	OPT_ROOT,
	OPT_SLICE,
	OPT_LATENCY,
	OPT_BANDWIDTH,
	OPT_LOCAL_LATENCY,
	OPT_LOCAL_BANDWIDTH,
	OPT_OVERHEAD,
	OPT_MEMORY,
	/* And these are for show alone. */
	OPT_RANK,
	OPT_DOT,
};

static const struct option long_options[] = {
	{ "help", no_argument, NULL, 'h' },
	{ "ranks", required_argument, NULL, 'n' },
	{ "algorithm", required_argument, NULL, 'a' },
	{ "bytes", required_argument, NULL, 'b' },
	{ "op", required_argument, NULL, OPT_OP },
	{ "nodes", required_argument, NULL, OPT_NODES },
	{ "ranks-per-node", required_argument, NULL, OPT_PER_NODE },
	{ "interleave", no_argument, NULL, OPT_INTERLEAVE },
	{ "rails", required_argument, NULL, OPT_RAILS },
	{ "type", required_argument, NULL, OPT_TYPE },
	{ "root", required_argument, NULL, OPT_ROOT },
	{ "slice", required_argument, NULL, OPT_SLICE },
	{ "latency", required_argument, NULL, OPT_LATENCY },
	{ "bandwidth", required_argument, NULL, OPT_BANDWIDTH },
	{ "local-latency", required_argument, NULL, OPT_LOCAL_LATENCY },
	{ "local-bandwidth", required_argument, NULL, OPT_LOCAL_BANDWIDTH },
	{ "overhead", required_argument, NULL, OPT_OVERHEAD },
	{ "memory", required_argument, NULL, OPT_MEMORY },
	{ "rank", required_argument, NULL, OPT_RANK },
	{ "dot", no_argument, NULL, OPT_DOT },
	{},
};

static const char *option_name(int opt)
{
	const struct option *option = long_options;

	while (option->val != opt)
		option++;
	return option->name;
}

/* The take_*() parsers return NULL, or a description of the value expected. */
static const char *take_int(const char *text, int min, int max, int *result)
{
	static char wanted[64];
	uint64_t value;

	if (parse_number(text, min, max, &value)) {
		*result = (int)value;
		return NULL;
	}
	snprintf(wanted, sizeof(wanted), "a number from %d to %d", min, max);
	return wanted;
}

static const char *take_real(const char *text, double unit, double *result)
{
	if (!parse_real(text, 1e-6, 1e9, result))
		return "a positive number";
	*result *= unit;
	return NULL;
}

/* A bare number is of microseconds. */
static const char *take_time(const char *text, double *seconds)
{
	if (!take_real(text, 1e-6, seconds))
		return NULL;
	if (strpbrk(text, "sS") && parse_seconds(text, 1e-9, 1e3, seconds))
		return NULL;
	return "a positive number of microseconds, or a time such as 500ns";
}

static const char *take_range(struct plan_options *options, const char *text)
{
	const char *dash = strchr(text, '-');
	char first[24];

	snprintf(first, sizeof(first), "%.*s",
		 (int)(dash ? (size_t)(dash - text) : strlen(text)), text);
	if (take_int(first, 1, MAX_PROVED_RANKS, &options->min_ranks) ||
	    take_int(dash ? dash + 1 : text, options->min_ranks,
		     MAX_PROVED_RANKS, &options->max_ranks))
		return "a number from 1 to 2048, or a range such as 1-64";
	return NULL;
}

static const char *take_pattern(struct plan_options *options, const char *text)
{
	static char wanted[256] = "one of";

	for (int i = 0; i < ZCOLL_NR_PATTERNS; i++) {
		options->pattern = i;
		if (zcoll_is_word(text, zcoll_patterns[i].name))
			return NULL;
	}
	for (int i = 0; i < ZCOLL_NR_PATTERNS; i++)
		zcoll_append(wanted, sizeof(wanted), " %s",
			     zcoll_patterns[i].name);
	return wanted;
}

static const char *take_type(struct plan_options *options, const char *text)
{
	for (options->type = 0; zcoll_type_name(options->type); options->type++)
		if (zcoll_is_word(text, zcoll_type_name(options->type)))
			return NULL;
	return "a type such as f32, bf16 or i64";
}

static const char *take_value(struct plan_options *options, int opt,
			      const char *text)
{
	struct zcoll_costs *costs = &options->costs;
	uint64_t value;

	switch (opt) {
	case 'n':
		return take_int(text, 1, MAX_PLANNED_RANKS,
				&options->max_ranks);
	case 'b':
		if (!parse_bytes(text, &value) || value > MAX_PLANNED_BYTES)
			return "a size such as 64K, up to 1T";
		options->bytes = (int64_t)value;
		return NULL;
	case OPT_OP:
		return take_pattern(options, text);
	case OPT_NODES:
		return take_int(text, 1, MAX_PLANNED_RANKS, &options->nodes);
	case OPT_PER_NODE:
		return take_int(text, 1, MAX_PLANNED_RANKS,
				&options->ranks_per_node);
	case OPT_RAILS:
		return take_int(text, 1, ZCOLL_MAX_PLAN_RAILS, &options->rails);
	case OPT_TYPE:
		return take_type(options, text);
	case OPT_ROOT:
		return take_int(text, 0, MAX_PLANNED_RANKS - 1, &options->root);
	case OPT_RANK:
		return take_int(text, 0, MAX_PLANNED_RANKS - 1, &options->rank);
	case OPT_SLICE:
		if (!parse_number(text, 1, MAX_PLANNED_BYTES, &value))
			return "a positive number of elements";
		options->slice = value;
		return NULL;
	case OPT_LATENCY:
		return take_time(text, &costs->network.latency);
	case OPT_BANDWIDTH:
		return take_real(text, 1e9, &costs->network.bandwidth);
	case OPT_LOCAL_LATENCY:
		return take_time(text, &costs->local.latency);
	case OPT_LOCAL_BANDWIDTH:
		return take_real(text, 1e9, &costs->local.bandwidth);
	case OPT_OVERHEAD:
		return take_time(text, &costs->overhead);
	case OPT_MEMORY:
		return take_real(text, 1e9, &costs->memory);
	default:
		*(opt == OPT_DOT ? &options->dot : &options->interleave) = true;
		return NULL;
	}
}

static int take_option(struct plan_options *options, const char *action,
		       int opt)
{
	bool check = !strcmp(action, "check");
	const char *wanted;

	if ((check && (opt == 'b' || opt >= OPT_NODES)) ||
	    (opt >= OPT_RANK && strcmp(action, "show") != 0))
		return usage_error("--%s is not for %s", option_name(opt),
				   action);
	if (opt == 'a') {
		zcoll_parse_name(optarg, " \t", optarg, strlen(optarg) + 1);
		options->algorithm = zcoll_algorithm_parse(optarg);
		return options->algorithm < 0 ?
			       usage_error("%s", inner_error()) :
			       0;
	}
	wanted = check && opt == 'n' ? take_range(options, optarg) :
				       take_value(options, opt, optarg);
	if (wanted)
		return usage_error("--%s needs %s, not '%s'", option_name(opt),
				   wanted, optarg);
	return 0;
}

static int settle_ranks(struct plan_options *options)
{
	int ranks = options->max_ranks, nodes = options->nodes;

	if (options->ranks_per_node > 0) {
		if (ranks > 0)
			return usage_error(
				"give --ranks or --ranks-per-node, not both");
		ranks = nodes * options->ranks_per_node;
	} else if (ranks < 0) {
		ranks = nodes > 1 ? nodes : 4;
	}
	if (ranks > MAX_PLANNED_RANKS)
		return usage_error("%d ranks are more than %d", ranks,
				   MAX_PLANNED_RANKS);
	if (nodes > ranks)
		return usage_error("%d ranks cannot fill %d nodes", ranks,
				   nodes);
	if (options->root >= ranks || options->rank >= ranks)
		return usage_error("--%s must be below the %d ranks",
				   options->root >= ranks ? "root" : "rank",
				   ranks);
	options->max_ranks = ranks;
	return 0;
}

size_t count_for(const struct zcoll_problem *problem, uint64_t bytes)
{
	size_t unit = problem->size;

	if (traits_of(problem)->in_blocks || traits_of(problem)->out_blocks)
		unit *= problem->topology->size;
	if (problem->pattern == ZCOLL_PATTERN_BARRIER)
		return 0;
	return (bytes + unit - 1) / unit;
}

static int on_cluster(struct plan_options *options, bool show)
{
	static int labels[MAX_PLANNED_RANKS];
	size_t size = zcoll_type_size(options->type);
	struct zcoll_topology topology;
	struct zcoll_problem problem = {
		.topology = &topology,
		.pattern = options->pattern < 0 ? ZCOLL_PATTERN_ALLREDUCE :
						  options->pattern,
		.root = options->root,
		.size = size,
		.acc_size = options->type >= ZCOLL_F16 ? sizeof(float) : size,
		.slice = options->slice,
	};
	int status = settle_ranks(options), ranks = options->max_ranks;
	char name[ZCOLL_ALGORITHM_NAME_SIZE];
	const char *refusal = NULL;

	if (status)
		return status;
	for (int i = 0; i < ranks; i++)
		labels[i] = options->interleave ? i % options->nodes :
						  i * options->nodes / ranks;
	if (zcoll_topology_init(&topology, ranks, labels, options->rails)) {
		print_error("%s", inner_error());
		return EXIT_FAILURE;
	}
	topology.costs = options->costs;
	if (options->algorithm > 0)
		refusal = zcoll_algorithm_refusal(options->algorithm, &problem);
	if (refusal)
		status = usage_error(
			"%s cannot run by %s: %s", traits_of(&problem)->name,
			zcoll_algorithm_name(options->algorithm, name),
			refusal);
	else
		status = (show ? plan_show : plan_predict)(options, &problem);
	if (!status && options->algorithm < 0 && goes_by_shares(&problem))
		print_error(
			"a job runs these plans only by name; by default a large %s goes by shares here",
			traits_of(&problem)->name);
	zcoll_topology_free(&topology);
	return status;
}

int cmd_plan(int argc, char **argv)
{
	struct plan_options options = {
		.min_ranks = -1,
		.max_ranks = -1,
		.nodes = 1,
		.ranks_per_node = -1,
		.rails = 1,
		.pattern = -1,
		.algorithm = -1,
		.type = ZCOLL_F32,
		.rank = -1,
		.bytes = -1,
		.costs = zcoll_default_costs,
	};
	const char *action = argc > 1 ? argv[1] : "";
	int opt, status;

	if (!strcmp(action, "--help") || !strcmp(action, "-h"))
		return fputs(help, stdout) < 0;
	if (argc < 2)
		return usage_error("say check, show or predict");
	if (strcmp(action, "check") && strcmp(action, "show") &&
	    strcmp(action, "predict"))
		return usage_error("'%s' is not check, show or predict",
				   action);
	argc--;
	argv++;
	while ((opt = getopt_long(argc, argv, ":hn:a:b:", long_options,
				  NULL)) != -1) {
		if (opt == 'h')
			return fputs(help, stdout) < 0;
		if (opt == ':' || opt == '?')
			return usage_error("%s", option_problem(opt, argv));
		status = take_option(&options, action, opt);
		if (status)
			return status;
	}
	if (optind < argc)
		return usage_error("unexpected argument '%s'", argv[optind]);
	if (strcmp(action, "check") != 0)
		return on_cluster(&options, !strcmp(action, "show"));
	if (options.max_ranks < 0) {
		options.min_ranks = 1;
		options.max_ranks = 64;
	}
	return plan_check(&options);
}
