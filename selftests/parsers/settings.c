// SPDX-License-Identifier: MIT
/* The input is an environment, a variable a line. None of these leads to a call. */
#include "base/settings.h"
#include "boot/inet.h"
#include "boot/launcher/launcher.h"
#include "input.h"
#include "plan/plan.h"

#define MAX_VARIABLES 16

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = strndup((const char *)data, size), *rest = text, *line;
	char *variables[MAX_VARIABLES + 1] = { 0 }, **usual = environ;
	struct zcoll_identity identity;
	struct zcoll_settings settings;
	struct zcoll_address network;
	unsigned int prefix;

	for (int nr = 0; nr < MAX_VARIABLES && (line = strsep(&rest, "\n"));) {
		if (strchr(line, '=') && strncmp(line, "PMI", 3) != 0)
			variables[nr++] = line;
		zcoll_network_parse(line, &network, &prefix);
	}
	environ = variables;
	if (!zcoll_settings_read(&settings) && *settings.algorithm)
		zcoll_algorithm_parse(settings.algorithm);
	if (!zcoll_identity_from_launcher(&identity))
		require(identity.rank >= 0 && identity.rank < identity.size);
	environ = usual;
	free(text);
	return 0;
}
