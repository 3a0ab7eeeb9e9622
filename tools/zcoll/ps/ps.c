// SPDX-License-Identifier: MIT
/* zcoll ps: the options and the sampling loop, which zcoll top also uses. */
#include <getopt.h>
#include <poll.h>
#include <stdlib.h>

#include "ps.h"

#define FOLLOW_INTERVAL 0.5

static const char ps_help[] =
	"Usage: zcoll ps [OPTION]...\n"
	"List the processes that use zcoll on this node: your own, or all for root.\n\n"
	"  -l, --long          also list communicators, channels and connections\n"
	"      --json          everything, as one line of JSON\n"
	"      --prometheus    counters and gauges, in Prometheus's text format\n"
	"  -f, --follow        print events as they happen, starting with what is there\n"
	"  -i, --interval SEC  measure rates over this time (0.1), or look for\n"
	"                      events this often (0.5)\n"
	"  -n, --count N       stop after N samples (1), or N events\n"
	"  -h, --help          show this\n";

static int parse_option(int opt, char **argv, struct ps_options *options)
{
	enum format format = opt == 'j' ? FORMAT_JSON : FORMAT_PROMETHEUS;

	switch (opt) {
	case 'j':
	case 'p':
		if (options->format != FORMAT_TEXT && options->format != format)
			return usage_error(
				"give --json or --prometheus, not both");
		options->format = format;
		return 0;
	case 'l':
		options->details = true;
		return 0;
	case 'f':
		options->follow = true;
		return 0;
	case 'i':
		if (parse_seconds(optarg, 0.01, 86400, &options->interval))
			return 0;
		return usage_error(
			"--interval takes 0.01 to 86400 seconds, not '%s'",
			optarg);
	case 'n':
		if (parse_number(optarg, 1, UINT64_MAX, &options->count))
			return 0;
		return usage_error("--count takes a number from 1, not '%s'",
				   optarg);
	default:
		return usage_error("%s", option_problem(opt, argv));
	}
}

bool ps_parse(int argc, char **argv, const char *help,
	      struct ps_options *options, int *status)
{
	static const struct option known[] = {
		{ "long", no_argument, NULL, 'l' },
		{ "json", no_argument, NULL, 'j' },
		{ "prometheus", no_argument, NULL, 'p' },
		{ "follow", no_argument, NULL, 'f' },
		{ "interval", required_argument, NULL, 'i' },
		{ "count", required_argument, NULL, 'n' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	int opt;

	*options = (struct ps_options){ 0 };
	*status = EXIT_SUCCESS;
	while ((opt = getopt_long(argc, argv, ":lfi:n:h", known, NULL)) != -1) {
		if (opt == 'h') {
			fputs(help, stdout);
			return false;
		}
		*status = parse_option(opt, argv, options);
		if (*status)
			return false;
	}
	if (optind < argc)
		*status = usage_error("unexpected argument '%s'", argv[optind]);
	else if (options->follow && options->format == FORMAT_PROMETHEUS)
		*status = usage_error("--prometheus has no form for events");
	return !*status;
}

static void print_sample(const struct ps_options *options,
			 const struct sample *sample, bool first)
{
	if (!first && options->format != FORMAT_JSON)
		putchar('\n');
	if (options->format == FORMAT_JSON)
		print_sample_json(sample);
	else if (options->format == FORMAT_PROMETHEUS)
		print_metrics(sample);
	else
		print_tables(stdout, sample, options->details);
}

static int renew_after(struct sample *sample, double seconds)
{
	poll(NULL, 0, (int)(seconds * 1000));
	return sample_renew(sample);
}

int ps_repeat(const struct ps_options *options, double first_interval)
{
	struct sample sample = { 0 };
	int err = sample_renew(&sample);

	/* Prometheus works out rates for itself. */
	if (!err && sample.snapshot.nr && options->format != FORMAT_PROMETHEUS)
		err = renew_after(&sample, first_interval);
	for (uint64_t shown = 0; sample_check(&sample, err);) {
		print_sample(options, &sample, !shown);
		if (++shown == options->count || fflush(stdout))
			break;
		err = renew_after(&sample, options->interval);
	}
	sample_free(&sample);
	return err ? EXIT_FAILURE : EXIT_SUCCESS;
}

int cmd_ps(int argc, char **argv)
{
	struct ps_options options;
	int status;

	if (!ps_parse(argc, argv, ps_help, &options, &status))
		return status;
	if (options.follow) {
		options.interval = options.interval ?: FOLLOW_INTERVAL;
		return ps_follow(&options);
	}
	options.interval = options.interval ?: FIRST_INTERVAL;
	options.count = options.count ?: 1;
	return ps_repeat(&options, options.interval);
}
