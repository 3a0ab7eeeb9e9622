// SPDX-License-Identifier: MIT
/*
 * zcoll check: takes host names, user names, addresses and paths out of text.
 *
 * Messages come from drivers and other libraries too, so their wording is unknown.
 * Names that are known are replaced wherever they stand, and then every word that
 * has the form of something private. That errs towards removing too much.
 */
#include <ctype.h>
#include <regex.h>
#include <stdlib.h>
#include <string.h>

#include "../common/util.h"
#include "facts.h"

#define SEPARATORS " ,;=()[]{}'\""

/* Each may hold what no form gives away, such as a path with spaces. */
static const struct {
	const char *name, *label;
} variables[] = {
	{ "USER", "<user>" },
	{ "LOGNAME", "<user>" },
	{ "HOME", "<path>" },
	{ "PWD", "<path>" },
	{ "TMPDIR", "<path>" },
	{ "ZCOLL_TUNING", "<path>" },
	{ "ZCOLL_TRACE_DIR", "<path>" },
	{ "ZCOLL_PROFILER_PLUGIN", "<path>" },
	{ "ZCOLL_ROOT", "<address>" },
	{ "ZCOLL_INTERFACES", "<address>" },
	{ "MASTER_ADDR", "<host>" },
	{ "SLURM_SUBMIT_HOST", "<host>" },
	{ "SLURM_CLUSTER_NAME", "<host>" },
};

/* The first that matches a word decides. With no label, the word stays. */
static const struct {
	const char *pattern, *label;
} forms[] = {
	{ "^/dev/(zcoll|infiniband)$", NULL },
	{ "/", "<path>" },
	{ "^lib[a-z0-9_-]+\\.so[.0-9]*$|^[a-z_]+\\.ko$|^kernel\\.yama\\.ptrace_scope$",
	  NULL },
	{ "[0-9]+(\\.[0-9]+){3}|:[[:xdigit:]]*:|[[:xdigit:]]{12}|@",
	  "<address>" },
	{ "[[:alnum:]>]\\.[[:alpha:]]", "<host>" },
};

struct secret {
	const char *text;
	size_t len;
	const char *label;
};

struct secrets {
	regex_t forms[ARRAY_SIZE(forms)];
	size_t nr;
	struct secret list[];
};

/* Some values name nobody, and are words of the library's messages. */
static void add(struct secrets *secrets, const char *text, size_t len,
		const char *label)
{
	if (len && strcmp(text, "/") != 0 && strcmp(text, "root") != 0 &&
	    strcmp(text, "none") != 0)
		secrets->list[secrets->nr++] =
			(struct secret){ text, len, label };
}

static int longest_first(const void *a, const void *b)
{
	const struct secret *x = a, *y = b;

	return COMPARE(y->len, x->len);
}

struct secrets *list_secrets(const struct identity *identities, int ranks)
{
	size_t most = 3 * (size_t)ranks + ARRAY_SIZE(variables);
	struct secrets *secrets =
		zeroed(1, sizeof(*secrets) + most * sizeof(struct secret));

	for (size_t i = 0; i < ARRAY_SIZE(forms); i++)
		if (regcomp(&secrets->forms[i], forms[i].pattern,
			    REG_EXTENDED | REG_NOSUB))
			out_of_memory();
	for (int rank = 0; rank < ranks; rank++) {
		const struct identity *one = &identities[rank];

		if (rank && !memcmp(one, one - 1, sizeof(*one)))
			continue;
		add(secrets, one->host, strlen(one->host), "<host>");
		add(secrets, one->host, strcspn(one->host, "."), "<host>");
		add(secrets, one->user, strlen(one->user), "<user>");
	}
	for (size_t i = 0; i < ARRAY_SIZE(variables); i++) {
		const char *value = getenv(variables[i].name);

		if (value)
			add(secrets, value, strlen(value), variables[i].label);
	}
	qsort(secrets->list, secrets->nr, sizeof(struct secret), longest_first);
	return secrets;
}

void free_secrets(struct secrets *secrets)
{
	for (size_t i = 0; i < ARRAY_SIZE(forms); i++)
		regfree(&secrets->forms[i]);
	free(secrets);
}

/* A secret counts unless it is a part of a longer run of letters and digits. */
static const struct secret *secret_at(const struct secrets *secrets,
				      const char *text, const char *at)
{
	if (at > text && isalnum((unsigned char)at[-1]) &&
	    isalnum((unsigned char)*at))
		return NULL;
	for (size_t i = 0; i < secrets->nr; i++) {
		const struct secret *secret = &secrets->list[i];

		if (!strncasecmp(at, secret->text, secret->len) &&
		    !isalnum((unsigned char)at[secret->len]))
			return secret;
	}
	return NULL;
}

void redact_names(const struct secrets *secrets, char *text, size_t size)
{
	char *old = or_exit(strdup(text));

	*text = '\0';
	for (const char *at = old; *at;) {
		const struct secret *secret = secret_at(secrets, old, at);

		if (secret)
			zcoll_append(text, size, "%s", secret->label);
		else
			zcoll_append(text, size, "%c", *at);
		at += secret ? secret->len : 1;
	}
	free(old);
	sanitize_text(text, size);
}

static const char *redact_word(const struct secrets *secrets, const char *word)
{
	for (size_t i = 0; i < ARRAY_SIZE(forms); i++)
		if (!regexec(&secrets->forms[i], word, 0, NULL, 0))
			return forms[i].label ?: word;
	return word;
}

void redact_message(const struct secrets *secrets, char *text, size_t size)
{
	/* Labels may be longer than names, and a word that is cut loses its form. */
	size_t room = size * sizeof("<address>");
	char *old = zeroed(room, 1);

	zcoll_append(old, room, "%s", text);
	redact_names(secrets, old, room);
	*text = '\0';
	for (char *word = old; *word;) {
		size_t len = strcspn(word, SEPARATORS);
		char after;

		/* The end of a sentence or a clause is no part of the word. */
		if (len > 1 && strchr(".:", word[len - 1]) &&
		    word[len - 2] != ':')
			len--;
		after = word[len];
		word[len] = '\0';
		zcoll_append(text, size, "%s%.1s", redact_word(secrets, word),
			     (char[]){ after, '\0' });
		word += len + !!after;
	}
	free(old);
}
