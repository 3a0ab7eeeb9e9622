// SPDX-License-Identifier: MIT
/* The parts of two ranks, as zcoll trace merges them: the halves of the input. */
#include "../../tools/zcoll/trace/trace.h"
#include "input.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct parts parts = { 0 };
	char path[32];
	int fds[2];

	for (int i = 0; i < 2; i++) {
		fds[i] = memfd_create("part", 0);
		require(write(fds[i], data + i * (size / 2), size / 2) >= 0);
		snprintf(path, sizeof(path), "/proc/self/fd/%d", fds[i]);
		parts_add(&parts, path);
	}
	if (parts.nr) {
		parts_sort(&parts);
		align_clocks(&parts);
		write_trace(stdout, &parts);
	}
	parts_free(&parts);
	close(fds[0]);
	close(fds[1]);
	return 0;
}
