// SPDX-License-Identifier: MIT
/* zcoll ps: the options and the sampling loop, which zcoll top also uses. */
#include <poll.h>
#include <stdlib.h>

#include "ps.h"

#define FOLLOW_INTERVAL 0.5

static const char ps_help[] =
	"Usage: zcoll ps [OPTION]...\n"
	"List the processes that use zcoll on this node: your own, or all for root.\n\n"
	"  -l, --long          also list communicators, their choices, channels and\n"
	"                      connections\n"
	"      --json          everything, as one line of JSON\n"
	"      --prometheus    counters and gauges, in Prometheus's text format\n"
	"  -f, --follow        print events as they happen, starting with what is there\n"
	"  -i, --interval SEC  measure rates over this time (0.1), or look for\n"
	"                      events this often (0.5)\n"
	"  -n, --count N       stop after N samples (1), or N events\n"
	"  -h, --help          show this\n";

int ps_parse(int argc, char **argv, const char *help,
	     struct ps_options *options)
{
	bool json = false, prometheus = false;
	const struct cli_option known[] = {
		{ "long", 'l', .flag = &options->details },
		{ "json", .flag = &json },
		{ "prometheus", .flag = &prometheus },
		{ "follow", 'f', .flag = &options->follow },
		{ "interval", 'i', .seconds = &options->interval, .min = 0.01,
		  86400, "--interval takes 0.01 to 86400 seconds, not '%s'" },
		{ "count", 'n', .number = &options->count, .min = 1, 0x1p64,
		  "--count takes a number from 1, not '%s'" },
		{ 0 },
	};
	int status = parse_options(argc, argv, help, known, NO_OPERANDS);

	if (status >= 0)
		return status;
	if (json && prometheus)
		return usage_error("give --json or --prometheus, not both");
	if (options->follow && prometheus)
		return usage_error("--prometheus has no form for events");
	if (json || prometheus)
		options->format = json ? FORMAT_JSON : FORMAT_PROMETHEUS;
	return -1;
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
	struct ps_options options = { 0 };
	int status = ps_parse(argc, argv, ps_help, &options);

	if (status >= 0)
		return status;
	if (options.follow) {
		options.interval = options.interval ?: FOLLOW_INTERVAL;
		return ps_follow(&options);
	}
	options.interval = options.interval ?: FIRST_INTERVAL;
	options.count = options.count ?: 1;
	return ps_repeat(&options, options.interval);
}
