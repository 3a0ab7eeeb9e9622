// SPDX-License-Identifier: MIT
/* A trace, as zcoll report reads it. */
#include <getopt.h>

#include "../../tools/zcoll/common/cli.h"
#include "input.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static char *const forms[] = { "--json", "--html=/dev/null", "--" };

	optind = 0;
	cmd_report(3, (char *[]){ "report", forms[size % ARRAY_SIZE(forms)],
				  as_file(data, size), NULL });
	return 0;
}
