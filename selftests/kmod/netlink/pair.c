// SPDX-License-Identifier: MIT
/* Holds two connected contexts, with no library, until its input ends. */
#include <stdio.h>

#include "../../harness/kmod/end.h"

int main(void)
{
	struct end a = end_open(), b = end_open();

	ends_connect(&a, &b);
	must(ends_talk(&a, &b));
	printf("%u\n", b.port);
	fflush(stdout);
	getchar();
	return 0;
}
