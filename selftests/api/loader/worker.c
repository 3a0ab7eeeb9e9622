// SPDX-License-Identifier: MIT
/*
 * usage: worker [RANK SIZE]
 *
 * A spawned worker: takes that place, if given, and prints its identity.
 */
#include <stdlib.h>

#include "identity.h"

int main(int argc, char **argv)
{
	if (argc == 3 && zcoll_set_worker(atoi(argv[1]), atoi(argv[2])))
		return 1;
	return puts(identity()) < 0;
}
