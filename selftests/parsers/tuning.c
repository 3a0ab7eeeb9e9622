// SPDX-License-Identifier: MIT
#include <zcoll/zcoll.h>

#include "topo/tuning_file.h"
#include "input.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const char *path = as_file(data, size);
	struct zcoll_tuning tuning = { 0 };
	struct zcoll_tuning_file file;

	if (zcoll_tuning_read(path, &file)) {
		require(strstr(zcoll_last_error(), path));
		return 0;
	}
	zcoll_tuning_apply(&file, &tuning);
	for_each_threshold(which) {
		size_t value = *zcoll_threshold_in(&tuning, which);

		require(value <= which->most && !(value % which->unit));
	}
	return 0;
}
