// SPDX-License-Identifier: MIT
/* zcoll bench: the command line. Prints nothing, as every rank runs it. */
#include <getopt.h>
#include <inttypes.h>
#include <string.h>

#include "base/parse.h"
#include "bench.h"

#define MAX_BYTES (1ULL << 46)

const char bench_help[] =
	"Usage: zcoll bench [OPTION]...\n"
	"Time and validate a collective over a range of sizes. Run it under any launcher,\n"
	"or alone as one rank:\n"
	"  zcoll run -n 2 -- zcoll bench --op allgather --max-bytes 4M\n\n"
	"      --op LIST         allreduce (default), broadcast, reduce, allgather,\n"
	"                        reduce_scatter, alltoall, gather, scatter, barrier\n"
	"  -d, --type LIST       f32 (default), f64, f16, bf16, f8e4m3, f8e5m2,\n"
	"                        i8, u8, i16, u16, i32, u32, i64, u64\n"
	"  -o, --reduction LIST  sum (default), prod, min, max, avg, premul_sum,\n"
	"                        and for integers: and, or, xor\n"
	"  -r, --root RANK       the root, where there is one (default 0)\n"
	"  -b, --min-bytes SIZE  the first size (default 8)\n"
	"  -e, --max-bytes SIZE  the largest size (default 64M)\n"
	"  -f, --factor X        from one size to the next (default 2)\n"
	"  -n, --iters N         timed calls a size (default: as many as take 50 ms)\n"
	"  -w, --warmup N        untimed calls before them (default 1)\n"
	"      --memory KIND     malloc (default), or zcoll for zcoll_alloc()\n"
	"      --json            print one JSON object instead of the table\n"
	"  -h, --help            show this help\n\n"
	"A LIST is names with commas between, or 'all'. A SIZE is in bytes, with K, M or G\n"
	"for powers of 1024. Columns and bus bandwidth are those of nccl-tests.\n"
	"The exit status is 1 if a call fails or an element is wrong, 2 for a bad option.\n";

/* A set of names, and what nccl-tests calls them. */
struct vocabulary {
	const char *option;
	const char *(*name)(int index); /* NULL past the last */
	const char *aliases[16];
};

static const char *operation_name(int index)
{
	return index < NR_OPERATIONS ? shapes[index].name : NULL;
}

static const char *type_name(int index)
{
	/* Only the types that this program can validate. */
	return index <= ZCOLL_F8_E5M2 ? zcoll_type_name(index) : NULL;
}

static const char *reduction_name(int index)
{
	return index <= ZCOLL_XOR ? zcoll_reduction_name(index) : NULL;
}

static const struct vocabulary operations = {
	"--op",
	operation_name,
	{ [OP_ALLREDUCE] = "all_reduce", [OP_ALLGATHER] = "all_gather" },
};

static const struct vocabulary types = {
	"--type",
	type_name,
	{ "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64",
	  "uint64", "double", "float", "half", "bfloat16" },
};

static const struct vocabulary reductions = {
	"--reduction",
	reduction_name,
	{ [ZCOLL_PREMUL_SUM] = "mulsum" },
};

#define add_problem(options, ...)                                    \
	zcoll_append((options)->problem, sizeof((options)->problem), \
		     __VA_ARGS__)

static unsigned int look_up(const struct vocabulary *words, const char *word)
{
	unsigned int mask = 0;

	for (int i = 0; words->name(i); i++)
		if (zcoll_is_word(word, "all") ||
		    zcoll_is_word(word, words->name(i)) ||
		    (words->aliases[i] &&
		     zcoll_is_word(word, words->aliases[i])))
			mask |= 1U << i;
	return mask;
}

static unsigned int take_list(struct bench_options *options,
			      const struct vocabulary *words)
{
	unsigned int mask = 0;
	char *rest = optarg;
	const char *word;

	zcoll_parse_text(rest, rest, strlen(rest) + 1);
	while ((word = strsep(&rest, ",")) && look_up(words, word))
		mask |= look_up(words, word);
	if (!word)
		return mask;

	add_problem(options, "%s takes ", words->option);
	for (int i = 0; words->name(i); i++)
		add_problem(options, "%s, ", words->name(i));
	add_problem(options, "or all, not '%s'", word);
	if (words == &operations && look_up(&reductions, word))
		add_problem(options, "; try --reduction %s", word);
	return 0;
}

static void take_number(struct bench_options *options, const char *name,
			uint64_t min, uint64_t *val)
{
	if (!parse_number(optarg, min, INT32_MAX, val))
		add_problem(options,
			    "%s takes a number from %" PRIu64
			    " to %d, not '%s'",
			    name, min, INT32_MAX, optarg);
}

static void take_bytes(struct bench_options *options, const char *name,
		       uint64_t *val)
{
	if (!parse_bytes(optarg, val) || *val > MAX_BYTES || *val > SIZE_MAX)
		add_problem(options,
			    "%s takes a size such as 4096, 64K or 4M, not '%s'",
			    name, optarg);
}

static void take_option(struct bench_options *options, int opt, char **argv)
{
	switch (opt) {
	case 'O':
		options->operations = take_list(options, &operations);
		break;
	case 'd':
		options->types = take_list(options, &types);
		break;
	case 'o':
		options->reductions = take_list(options, &reductions);
		break;
	case 'r':
		take_number(options, "--root", 0, &options->root);
		break;
	case 'b':
		take_bytes(options, "--min-bytes", &options->min_bytes);
		break;
	case 'e':
		take_bytes(options, "--max-bytes", &options->max_bytes);
		break;
	case 'f':
		if (!parse_real(optarg, 1.01, 1e9, &options->factor))
			add_problem(
				options,
				"--factor takes a number from 1.01 up, not '%s'",
				optarg);
		break;
	case 'n':
		take_number(options, "--iters", 1, &options->iters);
		break;
	case 'w':
		take_number(options, "--warmup", 0, &options->warmup);
		break;
	case 'M':
		options->library_memory = zcoll_is_word(optarg, "zcoll");
		if (!options->library_memory &&
		    !zcoll_is_word(optarg, "malloc"))
			add_problem(options,
				    "--memory takes malloc or zcoll, not '%s'",
				    optarg);
		break;
	case 'J':
		options->json = true;
		break;
	case 'h':
		options->help = true;
		break;
	default:
		add_problem(options, "%s", option_problem(opt, argv));
	}
}

static bool some_reduction_suits(const struct bench_options *options)
{
	for (int type = 0; type_name(type); type++)
		for (int red = 0; reduction_name(red); red++)
			if (options->types >> type & 1 &&
			    options->reductions >> red & 1 &&
			    reduction_suits(red, type))
				return true;
	return false;
}

void parse_bench_options(struct bench_options *options, int argc, char **argv)
{
	static const char letters[] = ":d:o:r:b:e:f:n:w:h";
	static const struct option words[] = {
		{ "op", required_argument, NULL, 'O' },
		{ "type", required_argument, NULL, 'd' },
		{ "reduction", required_argument, NULL, 'o' },
		{ "root", required_argument, NULL, 'r' },
		{ "min-bytes", required_argument, NULL, 'b' },
		{ "max-bytes", required_argument, NULL, 'e' },
		{ "factor", required_argument, NULL, 'f' },
		{ "iters", required_argument, NULL, 'n' },
		{ "warmup", required_argument, NULL, 'w' },
		{ "memory", required_argument, NULL, 'M' },
		{ "json", no_argument, NULL, 'J' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	int opt;

	*options = (struct bench_options){
		.operations = 1U << OP_ALLREDUCE,
		.types = 1U << ZCOLL_F32,
		.reductions = 1U << ZCOLL_SUM,
		.min_bytes = 8,
		.max_bytes = 64 << 20,
		.factor = 2,
		.warmup = 1,
	};
	while ((opt = getopt_long(argc, argv, letters, words, NULL)) != -1) {
		take_option(options, opt, argv);
		if (options->problem[0] || options->help)
			return;
	}
	if (optind < argc)
		add_problem(options, "unexpected argument '%s'", argv[optind]);
	else if (!some_reduction_suits(options))
		add_problem(options,
			    "a bitwise --reduction needs an integer --type");
	else if (options->min_bytes > options->max_bytes)
		add_problem(options,
			    "--min-bytes (%" PRIu64
			    ") is above --max-bytes (%" PRIu64 ")",
			    options->min_bytes, options->max_bytes);
}
