// SPDX-License-Identifier: MIT
/*
 * A rank for tools.py. It reads letters, and echoes each when it has done what
 * the letter says, so the test knows just which events there must be.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include <zcoll/zcoll.h>

#define LARGE ((size_t)1 << 20)

static struct zcoll_comm *comm;

static int sum(size_t count, const struct zcoll_opts *opts)
{
	float values[2] = { 1, 1 };

	return zcoll_allreduce(comm, values, values, count, ZCOLL_F32,
			       ZCOLL_SUM, opts);
}

/* The root's pages change afterwards, so the next call must pin again. */
static int broadcast(void)
{
	static char buf[LARGE] __attribute__((aligned(4096)));

	memset(buf, 1, LARGE);
	return zcoll_broadcast(comm, buf, buf, LARGE, ZCOLL_U8, 1, NULL) ?:
		       madvise(buf, LARGE, MADV_DONTNEED);
}

static int message(void)
{
	char text[100] = "";

	if (zcoll_rank(comm) == 0)
		return zcoll_send(comm, text, sizeof(text), ZCOLL_U8, 1, 0,
				  NULL);
	if (zcoll_rank(comm) == 1)
		return zcoll_recv(comm, text, sizeof(text), ZCOLL_U8, 0, 0,
				  NULL, NULL);
	return 0;
}

static int obey(int letter)
{
	const struct zcoll_opts planned = {
		.size = sizeof(planned),
		.algorithm = "tree",
		.label = "my grads",
	};

	switch (letter) {
	case 'a':
		return sum(2, NULL);
	case 'p':
		return sum(2, &planned);
	case 'b':
		return broadcast();
	case 'm':
		return message();
	case 'x': /* The ranks disagree, which is to fail. */
		return !sum(zcoll_rank(comm) ? 1 : 2, NULL);
	default:
		return 0;
	}
}

int main(void)
{
	int letter, err = zcoll_init(&comm, NULL);

	while (!err && (letter = getchar()) != EOF) {
		err = obey(letter);
		putchar(err ? '!' : letter);
		fflush(stdout);
	}
	if (err)
		fprintf(stderr, "%s\n", zcoll_last_error());
	zcoll_destroy(comm);
	return err != 0;
}
