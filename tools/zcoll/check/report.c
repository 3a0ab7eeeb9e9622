// SPDX-License-Identifier: MIT
/* zcoll check: what both forms of the report need: the verdict, and text fit to share. */
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "check.h"

void set_text(char text[TEXT_SIZE], const char *fmt, ...)
{
	va_list args;
	int len;

	va_start(args, fmt);
	len = vsnprintf(text, TEXT_SIZE, fmt, args);
	va_end(args);
	if (len >= TEXT_SIZE)
		*(strrchr(text, ' ') ?: text) = '\0';
}

const char *verdict_name(enum verdict verdict)
{
	static const char *const names[NR_VERDICTS] = {
		[VERDICT_PASSED] = "passed",
		[VERDICT_SKIPPED] = "skipped",
		[VERDICT_UNFINISHED] = "unfinished",
		[VERDICT_BYPASSED] = "bypassed",
		[VERDICT_PEER_FAILED] = "error",
		[VERDICT_TIMED_OUT] = "hung",
		[VERDICT_ERROR] = "error",
		[VERDICT_ABSENT] = "absent",
		[VERDICT_HUNG] = "hung",
		[VERDICT_DIFFERENT] = "different",
		[VERDICT_WRONG] = "wrong",
		[VERDICT_CRASHED] = "crashed",
	};

	return names[verdict];
}

const char *scope_name(const struct trial *trial)
{
	return trial->between_nodes ? "between nodes" : "within nodes";
}

bool has_failed(const struct check *check, const struct trial *trial)
{
	enum verdict verdict = trial->outcome.verdict;

	if (verdict == VERDICT_ABSENT || verdict == VERDICT_SKIPPED)
		return check->options.paths & BIT(trial->path);
	return verdict >= VERDICT_BYPASSED;
}

int exit_status(const struct check *check)
{
	int status = *check->error ? EXIT_FAILURE : EXIT_SUCCESS;

	for (int i = 0; i < check->nr_trials; i++) {
		if (has_failed(check, &check->trials[i]))
			return EXIT_FAILURE;
		if (check->trials[i].outcome.verdict == VERDICT_UNFINISHED)
			status = status ?: EXIT_UNFINISHED;
	}
	return status;
}

static void redact(const struct check *check, const struct secrets *secrets,
		   const char *whose, char text[TEXT_SIZE])
{
	if (check->options.verbose && *text)
		print_error("%s: %s", whose, text);
	redact_message(secrets, text, TEXT_SIZE);
}

/* Covers every text in the report that this program has not written itself. */
void redact_report(struct check *check)
{
	struct survey *survey = &check->survey;
	struct secrets *secrets =
		list_secrets(survey->identities, zcoll_size(check->comm));

	redact(check, secrets, "error", check->error);
	for (int i = 0; i < check->nr_trials; i++) {
		struct trial *trial = &check->trials[i];

		redact(check, secrets, trial->name, trial->outcome.reason);
		redact(check, secrets, trial->name, trial->notice);
		redact_message(secrets, trial->outcome.remedy, TEXT_SIZE);
		redact_message(secrets, trial->detail, TEXT_SIZE);
	}
	for (int i = 0; i < survey->nr_kinds; i++)
		for (int fact = 0; fact < NR_TEXT_FACTS; fact++)
			redact_names(secrets,
				     survey->kinds[i].facts.texts[fact],
				     FACT_SIZE);
	free_secrets(secrets);
}
