// SPDX-License-Identifier: MIT
/*
 * zcoll top: shows samples on a full screen. Signals are read from a signalfd,
 * so that the terminal is restored before any of them stops or ends the
 * process.
 */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <termios.h>
#include <unistd.h>

#include "../ps/ps.h"

#define TOP_INTERVAL 1.0

/* Enter and leave the alternate screen, with no cursor and no line wrapping. */
#define ENTER "\033[?1049h\033[?25l\033[?7l"
#define LEAVE "\033[?7h\033[?25h\033[?1049l"
#define GO_TO_LINE "\033[%u;1H"
#define CLEAR_LINE "\033[K"
#define CLEAR_BELOW "\033[J"

static const char help[] =
	"Usage: zcoll top [OPTION]...\n"
	"Show the processes that use zcoll on this node, again and again.\n"
	"On a terminal, q quits and l switches --long.\n\n"
	"  -l, --long          also list communicators, channels and connections\n"
	"      --json          a line of JSON for each sample\n"
	"      --prometheus    Prometheus's text format; a blank line parts samples\n"
	"  -i, --interval SEC  the time between samples (1)\n"
	"  -n, --count N       stop after N samples\n"
	"  -h, --help          show this\n";

/* @keys is -1 unless standard input is a terminal; @saved then has its settings. */
struct screen {
	struct ps_options options;
	struct sample sample;
	struct termios saved;
	int signals;
	int keys;
};

static void enter(struct screen *screen)
{
	screen->keys = -1;
	if (!tcgetattr(STDIN_FILENO, &screen->saved)) {
		struct termios raw = screen->saved;

		raw.c_lflag &= ~(ICANON | ECHO);
		raw.c_cc[VMIN] = 1;
		raw.c_cc[VTIME] = 0;
		if (!tcsetattr(STDIN_FILENO, TCSANOW, &raw))
			screen->keys = STDIN_FILENO;
	}
	fputs(ENTER, stdout);
}

static void leave(const struct screen *screen)
{
	fputs(LEAVE, stdout);
	fflush(stdout);
	if (screen->keys >= 0)
		tcsetattr(screen->keys, TCSANOW, &screen->saved);
}

static void print_summary(FILE *to, const struct sample *sample)
{
	const struct snapshot_comm *last = NULL;
	size_t nr_jobs = 0;

	for (size_t i = 0; i < sample->nr_rows; i++) {
		const struct snapshot_comm *comm = sample->rows[i].comm;

		nr_jobs += comm && (!last || last->job != comm->job);
		last = comm;
	}
	fprintf(to,
		"jobs: %zu   processes: %zu   module: %s   (q quits, l for more)\n\n",
		nr_jobs, sample->nr_rows,
		sample->module.problem	      ?:
			sample->module.family ? "loaded" :
						"not loaded");
}

static void show_lines(char *text)
{
	struct winsize size = { 0 };
	unsigned int line = 1, height;

	ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
	height = size.ws_row ?: 24;
	for (char *end; (end = strchr(text, '\n')); text = end + 1) {
		printf(GO_TO_LINE CLEAR_LINE, line);
		if (line++ == height && end[1]) {
			fputs("(more: see zcoll ps)", stdout);
			return;
		}
		fwrite(text, 1, end - text, stdout);
	}
	if (line <= height)
		printf(GO_TO_LINE CLEAR_BELOW, line);
}

static void draw(const struct screen *screen)
{
	char *text = NULL;
	size_t length;
	FILE *frame = open_memstream(&text, &length);

	if (!frame)
		return;
	print_summary(frame, &screen->sample);
	print_tables(frame, &screen->sample, screen->options.details);
	if (!fclose(frame))
		show_lines(text);
	free(text);
	fflush(stdout);
}

/* Restores the terminal and delivers the signal. Returns if the process survives. */
static void take_signal(struct screen *screen)
{
	struct signalfd_siginfo info;
	sigset_t one;

	if (read(screen->signals, &info, sizeof(info)) != sizeof(info) ||
	    info.ssi_signo == SIGWINCH)
		return;
	leave(screen);
	sigemptyset(&one);
	sigaddset(&one, (int)info.ssi_signo);
	raise((int)info.ssi_signo);
	sigprocmask(SIG_UNBLOCK, &one, NULL);
	sigprocmask(SIG_BLOCK, &one, NULL);
	enter(screen);
}

/* Returns false if the user quits. */
static bool take_key(struct screen *screen)
{
	char key;

	if (read(screen->keys, &key, 1) != 1 || key == 'q')
		return false;
	screen->options.details ^= key == 'l';
	return true;
}

/* Shows the sample for @seconds. Returns false if the user quits. */
static bool show_for(struct screen *screen, double seconds)
{
	double deadline = now_seconds() + seconds;

	do {
		struct pollfd fds[] = {
			{ .fd = screen->signals, .events = POLLIN },
			{ .fd = screen->keys, .events = POLLIN },
		};

		draw(screen);
		if (ferror(stdout))
			return false;
		if (poll(fds, ARRAY_SIZE(fds), (int)(seconds * 1000)) <= 0)
			break;
		if (fds[0].revents)
			take_signal(screen);
		else if (!take_key(screen))
			return false;
		seconds = deadline - now_seconds();
	} while (seconds > 0);
	return true;
}

static int catch_signals(void)
{
	static const int caught[] = { SIGHUP,  SIGINT,	SIGQUIT, SIGTERM,
				      SIGTSTP, SIGUSR1, SIGUSR2, SIGWINCH };
	sigset_t set;

	sigemptyset(&set);
	for (size_t i = 0; i < ARRAY_SIZE(caught); i++)
		sigaddset(&set, caught[i]);
	sigprocmask(SIG_BLOCK, &set, NULL);
	return signalfd(-1, &set, SFD_CLOEXEC);
}

/* With --count, the last sample is printed again on the normal screen. */
static int run_on_terminal(const struct ps_options *options)
{
	struct screen screen = { .options = *options };
	double wait = FIRST_INTERVAL;
	uint64_t taken = 0;
	int err;

	screen.signals = catch_signals();
	if (screen.signals < 0) {
		print_error("cannot watch for signals: %s", strerror(errno));
		return EXIT_FAILURE;
	}
	enter(&screen);
	err = sample_renew(&screen.sample);
	while (!err && show_for(&screen, wait)) {
		err = sample_renew(&screen.sample);
		wait = options->interval;
		if (++taken == options->count)
			break;
	}
	leave(&screen);
	if (sample_check(&screen.sample, err) && options->count)
		print_tables(stdout, &screen.sample, screen.options.details);
	sample_free(&screen.sample);
	close(screen.signals);
	return err ? EXIT_FAILURE : EXIT_SUCCESS;
}

int cmd_top(int argc, char **argv)
{
	const char *term = getenv("TERM");
	struct ps_options options = { 0 };
	int status = ps_parse(argc, argv, help, &options);

	if (status >= 0)
		return status;
	if (options.follow)
		return usage_error("for events, use 'zcoll ps --follow'");
	options.interval = options.interval ?: TOP_INTERVAL;
	if (options.format == FORMAT_TEXT && isatty(STDOUT_FILENO) && term &&
	    strcmp(term, "dumb") != 0)
		return run_on_terminal(&options);
	return ps_repeat(&options, FIRST_INTERVAL);
}
