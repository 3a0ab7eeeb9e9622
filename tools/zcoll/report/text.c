// SPDX-License-Identifier: MIT
/* zcoll report: prints tables, and the verdict and notes that all formats include. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "report.h"

/* The limit for the tables by communicator and by label. */
#define MAX_SHOWN_ROWS 20

/* Returned by value, so that one printf() can take several. */
struct amount {
	char text[32];
};

static struct amount scaled(double value, double step, const char *const *unit)
{
	struct amount amount;

	for (; value >= step && unit[1]; unit++)
		value /= step;
	snprintf(amount.text, sizeof(amount.text), "%.*f %s",
		 value == floor(value) || value >= 100 ? 0 :
		 value >= 10			       ? 1 :
							 2,
		 value, *unit);
	return amount;
}

static struct amount as_time(double us)
{
	return scaled(us, 1000, (const char *[]){ "us", "ms", "s", NULL });
}

static struct amount as_bytes(double bytes)
{
	return scaled(bytes, 1024,
		      (const char *[]){ "B", "KiB", "MiB", "GiB", "TiB",
					NULL });
}

static struct amount as_rate(double bytes_per_us)
{
	return scaled(bytes_per_us * 1000, 1000,
		      (const char *[]){ "kB/s", "MB/s", "GB/s", NULL });
}

static double ratio(double part, double whole)
{
	return whole > 0 ? part / whole : 0;
}

void write_verdict(FILE *to, const struct profile *p)
{
	const struct rank *rank = p->straggler;

	if (!p->collectives) {
		fputs("No rank stands out: no collective of several ranks was recorded on all of them.",
		      to);
	} else if (!rank) {
		fputs("No rank stands out as making the others wait.", to);
	} else {
		fprintf(to, "Rank %d (pid %.0f on ", rank->rank, rank->os_pid);
		write_plain_text(to, rank->host, 0);
		fprintf(to,
			") made the others wait %s each: it was last into %.0f of %.0f collectives, by %s on average.",
			as_time(rank->caused).text, rank->times_last,
			p->collectives,
			as_time(rank->caused / rank->times_last).text);
	}
}

static void write_clock_notes(FILE *to, const struct profile *p)
{
	double error = -1;
	bool wall = false;

	for (size_t i = 0; i < p->nr_ranks; i++) {
		const char *clock = p->ranks[i].clock ?: "";

		wall |= !strcmp(clock, "wall");
		if (!strcmp(clock, "collectives"))
			error = fmax(error, p->ranks[i].clock_error);
	}
	if (error >= 0)
		fprintf(to,
			"Clocks were aligned by collectives, to within %s.\n",
			as_time(error).text);
	if (wall)
		fputs("Some ranks share no collective with the first: their times are only as good as the wall clock.\n",
		      to);
}

static void write_unfinished(FILE *to, const struct profile *p,
			     const struct slice *s)
{
	fprintf(to, "Unfinished on rank %d: ", p->ranks[s->rank].rank);
	write_plain_text(to, s->operation, 0);
	if (s->seq)
		fprintf(to, " #%.0f", s->seq);
	if (*s->label) {
		fputs(" (", to);
		write_plain_text(to, s->label, 0);
		fputc(')', to);
	}
	if (*s->comm) {
		fputs(" on '", to);
		write_plain_text(to, s->comm, 0);
		fputc('\'', to);
	}
	fprintf(to, ", begun at %s.\n", as_time(s->ts).text);
}

/* Writes a line for each caveat that affects the sums. */
void write_notes(FILE *to, const struct profile *p)
{
	const struct {
		double nr;
		const char *what;
	} counts[] = {
		{ p->dropped,
		  "Operations dropped at the size limit or on a full disk" },
		{ p->unmeasured,
		  "Operations left out, since their ts, dur, bytes or wait_us is no number" },
		{ p->missing, "Ranks missing from the trace" },
		{ p->unreadable, "Parts that could not be read" },
		{ p->damaged, "Parts that were read only up to some damage" },
		{ p->failed, "Operations that failed" },
		{ p->unfinished, "Operations that never finished" },
	};

	if (p->reading != READ_ALL)
		fprintf(to, "The trace is %s: this covers only its start.\n",
			p->reading == READ_DAMAGED ? "damaged" : "cut short");
	write_clock_notes(to, p);
	for (size_t i = 0; i < ARRAY_SIZE(counts); i++)
		if (counts[i].nr)
			fprintf(to, "%s: %.0f.\n", counts[i].what,
				counts[i].nr);
	for (size_t i = 0; i < p->nr_open; i++)
		write_unfinished(to, p, &p->open[i]);
}

static void print_cell(const char *text, int width)
{
	if (!text)
		return;
	write_plain_text(stdout, *text ? text : "-", width - 1);
	putchar(' ');
}

static void print_row(const struct row *row)
{
	print_cell(row->operation, 20);
	if (row->table == BY_SIZE)
		printf("%8s  ", as_bytes(row->size).text);
	print_cell(row->path, 8);
	print_cell(row->comm, row->table == BY_COMM ? 24 : 14);
	if (row->comm_id)
		printf("%016" PRIx64 " %5.0f %6.0f", row->comm_id,
		       row->comm_size, row->lowest_rank);
	else if (row->table == BY_COMM)
		printf("%29s", "");
	print_cell(row->label, 24);
	printf("%8.0f %9s %9s %6.0f%% %9s %10s\n", row->calls,
	       as_time(row->time).text, as_time(row->time / row->calls).text,
	       100 * ratio(row->wait, row->time), as_bytes(row->bytes).text,
	       row->bytes ? as_rate(ratio(row->bytes, row->time)).text : "-");
}

static void print_table(const struct profile *p, enum table table)
{
	static const char *const keys[] = {
		[BY_OPERATION] = "operation           ",
		[BY_PATH] = "path    ",
		[BY_SIZE] = "operation              up to  path    ",
		[BY_COMM] =
			"communicator            id               ranks lowest",
		[BY_LABEL] = "communicator  label                   ",
	};
	size_t nr = 0;

	for (size_t i = 0; i < p->nr_rows; i++) {
		if (p->rows[i].table != table)
			continue;
		if (!nr++)
			printf("\n%s%8s %9s %9s %7s %9s %10s\n", keys[table],
			       "calls", "time", "a call", "waiting", "bytes",
			       "bandwidth");
		if (table < BY_COMM || nr <= MAX_SHOWN_ROWS)
			print_row(&p->rows[i]);
	}
	if (table >= BY_COMM && nr > MAX_SHOWN_ROWS)
		printf("and %zu more: see --json\n", nr - MAX_SHOWN_ROWS);
}

static void print_ranks(const struct profile *p)
{
	printf("\n%4s  %-16s%8s %9s %9s %9s %11s %8s\n", "rank", "host",
	       "calls", "working", "waiting", "was last", "wait caused",
	       "dropped");
	for (size_t i = 0; i < p->nr_ranks; i++) {
		const struct rank *rank = &p->ranks[i];

		if (!rank->host)
			continue;
		printf("%4d  ", rank->rank);
		print_cell(rank->host, 16);
		printf("%8.0f %9s %9s %9.0f %11s %8.0f\n", rank->calls,
		       as_time(rank->time - rank->wait).text,
		       as_time(rank->wait).text, rank->times_last,
		       as_time(rank->caused).text, rank->dropped);
	}
}

static bool has_labels(const struct profile *p)
{
	for (size_t i = 0; i < p->nr_rows; i++)
		if (p->rows[i].label && *p->rows[i].label)
			return true;
	return false;
}

void print_profile(const struct profile *p)
{
	printf("%.0f operations on %zu rank%s in %s: %s working, %s waiting (%.0f%%).\n",
	       p->calls, p->nr_ranks, p->nr_ranks == 1 ? "" : "s",
	       as_time(p->duration).text, as_time(p->time - p->wait).text,
	       as_time(p->wait).text, 100 * ratio(p->wait, p->time));
	write_verdict(stdout, p);
	putchar('\n');
	write_notes(stdout, p);
	for (int table = 0; table < NR_TABLES; table++)
		if (table != BY_LABEL || has_labels(p))
			print_table(p, table);
	if (p->nr_ranks)
		print_ranks(p);
}
