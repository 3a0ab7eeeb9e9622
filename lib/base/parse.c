// SPDX-License-Identifier: MIT
/* Parsing of booleans, numbers, durations and sizes; see parse.h. */
#include <string.h>

#include "base/parse.h"
#include "base/util.h"

#define SPACES " \t\r\n"
#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define MAX_EXPONENT_DIGITS 2

struct span {
	const char *start;
	const char *end;
};

/* The value is @digits times ten to the power of @exponent. */
struct decimal {
	uint64_t digits;
	long exponent;
	bool has_point;
};

/* @names has a space between names. A table ends with an empty entry. */
struct unit {
	const char *names;
	uint64_t scale;
};

static const struct unit time_units[] = {
	{ "ns nsec", 1 },
	{ "us usec", NSEC_PER_USEC },
	{ "ms msec millisecond milliseconds", NSEC_PER_MSEC },
	{ "s sec secs second seconds", NSEC_PER_SEC },
	{ "m min mins minute minutes", 60 * NSEC_PER_SEC },
	{ "h hr hrs hour hours", 3600 * NSEC_PER_SEC },
	{ "d day days", 86400 * NSEC_PER_SEC },
	{ 0 },
};

static const struct unit size_units[] = {
	{ "b byte bytes", 1 },
	{ "k kb ki kib", UINT64_C(1) << 10 },
	{ "m mb mi mib", UINT64_C(1) << 20 },
	{ "g gb gi gib", UINT64_C(1) << 30 },
	{ "t tb ti tib", UINT64_C(1) << 40 },
	{ 0 },
};

static struct span strip_spaces(struct span span)
{
	while (span.start < span.end && strchr(SPACES, *span.start))
		span.start++;
	while (span.start < span.end && strchr(SPACES, span.end[-1]))
		span.end--;
	return span;
}

static struct span trim(const char *text)
{
	struct span span =
		strip_spaces((struct span){ text, text + strlen(text) });

	if (span.end - span.start < 2 || !strchr("\"'", *span.start) ||
	    span.end[-1] != *span.start)
		return span;
	return strip_spaces((struct span){ span.start + 1, span.end - 1 });
}

static int lower(int c)
{
	return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

static bool equals(struct span span, const char *word, size_t len)
{
	if ((size_t)(span.end - span.start) != len)
		return false;
	for (size_t i = 0; i < len; i++)
		if (lower(span.start[i]) != lower(word[i]))
			return false;
	return true;
}

static bool is_among(struct span span, const char *words)
{
	while (*words) {
		size_t len = strcspn(words, " ");

		if (equals(span, words, len))
			return true;
		words += len + !!words[len];
	}
	return false;
}

bool zcoll_is_blank(const char *text)
{
	return !text || zcoll_is_word(text, "");
}

bool zcoll_is_word(const char *text, const char *word)
{
	return equals(trim(text), word, strlen(word));
}

bool zcoll_is_automatic(const char *text)
{
	return zcoll_is_blank(text) || zcoll_is_word(text, "auto") ||
	       zcoll_is_word(text, "automatic") ||
	       zcoll_is_word(text, "default");
}

bool zcoll_is_none(const char *text)
{
	bool on;

	return zcoll_parse_bool(text, &on) ? !on : zcoll_is_word(text, "none");
}

bool zcoll_parse_text(const char *text, char *value, size_t size)
{
	struct span span = trim(text);
	size_t len = span.end - span.start, kept = min_size(len, size - 1);

	memmove(value, span.start, kept);
	value[kept] = '\0';
	return kept == len;
}

bool zcoll_parse_name(const char *text, const char *ignored, char *name,
		      size_t size)
{
	struct span span = trim(text);
	size_t len = 0;

	for (; span.start < span.end && len < size - 1; span.start++)
		if (!strchr(ignored, *span.start))
			name[len++] = (char)lower(*span.start);
	name[len] = '\0';
	return span.start == span.end;
}

bool zcoll_parse_bool(const char *text, bool *value)
{
	struct span span = trim(text);

	*value = is_among(span, "1 true yes y on enable enabled");
	return *value || is_among(span, "0 false no n off disable disabled");
}

/* Appends a decimal digit. If that would overflow, leaves @number as it is. */
static bool add_digit(uint64_t *number, char digit)
{
	uint64_t more;

	if (__builtin_mul_overflow(*number, 10, &more) ||
	    __builtin_add_overflow(more, digit - '0', &more))
		return false;
	*number = more;
	return true;
}

bool zcoll_parse_number(const char *text, uint64_t *value)
{
	struct span span = trim(text);
	const char *at = span.start + (*span.start == '+');

	*value = 0;
	if (at >= span.end || at + strspn(at, DIGITS) != span.end)
		return false;
	for (; at < span.end; at++)
		if (!add_digit(value, *at))
			return false;
	return true;
}

/* Returns @text itself unless an exponent is there. */
static const char *scan_exponent(const char *text, long *exponent)
{
	const char *digits;
	uint64_t value = 0;
	size_t len;

	if (lower(*text) != 'e')
		return text;
	digits = text + 1 + (text[1] == '+' || text[1] == '-');
	len = strspn(digits, DIGITS);
	if (!len || len > MAX_EXPONENT_DIGITS)
		return text;
	for (size_t i = 0; i < len; i++)
		add_digit(&value, digits[i]);
	*exponent += text[1] == '-' ? -(long)value : (long)value;
	return digits + len;
}

/* Not strtod(), which rounds, follows the locale and takes hexadecimal. */
static const char *scan_decimal(const char *text, struct decimal *number)
{
	bool has_digits = false, fits = true;

	*number = (struct decimal){ 0 };
	for (text += *text == '+'; *text; text++) {
		if (*text == '.' && !number->has_point) {
			number->has_point = true;
			continue;
		}
		if (!strchr(DIGITS, *text))
			break;
		has_digits = true;
		fits = fits && add_digit(&number->digits, *text);
		number->exponent += !fits - number->has_point;
	}
	return has_digits ? scan_exponent(text, &number->exponent) : NULL;
}

/* Rounds down, and saturates. */
static uint64_t multiply(struct decimal number, uint64_t scale)
{
	__uint128_t product = (__uint128_t)number.digits * scale;

	for (; number.exponent < 0; number.exponent++)
		product /= 10;
	for (; number.exponent > 0 && product <= UINT64_MAX; number.exponent--)
		product *= 10;
	return product > UINT64_MAX ? UINT64_MAX : (uint64_t)product;
}

/* Moves @text past the name of one of @units, and returns its scale; or 0. */
static uint64_t scan_unit(const char **text, const struct unit *units)
{
	struct span name = { .start = *text + strspn(*text, SPACES) };

	name.end = name.start + strspn(name.start, LETTERS);
	while (units->names && !is_among(name, units->names))
		units++;
	if (units->names)
		*text = name.end;
	return units->scale;
}

bool zcoll_parse_duration(const char *text, uint64_t *ns)
{
	struct span span = trim(text);
	const char *at = span.start;

	*ns = 0;
	do {
		bool first = at == span.start;
		struct decimal number;
		uint64_t scale;

		at = scan_decimal(at + strspn(at, SPACES), &number);
		if (!at)
			return false;
		scale = scan_unit(&at, time_units);
		if (!scale && !(first && at == span.end))
			return false;
		*ns = time_add(*ns, multiply(number, scale ?: NSEC_PER_SEC));
	} while (at < span.end);
	return true;
}

bool zcoll_parse_timeout(const char *text, uint64_t *ns)
{
	*ns = 0;
	if (!zcoll_is_none(text) &&
	    !is_among(trim(text), "never inf infinite infinity unlimited") &&
	    !zcoll_parse_duration(text, ns))
		return false;
	*ns = *ns ?: UINT64_MAX;
	return true;
}

const char *zcoll_scan_size(const char *text, uint64_t unit, uint64_t *bytes)
{
	struct decimal number;
	uint64_t scale;

	text = scan_decimal(text, &number);
	if (!text)
		return NULL;
	scale = scan_unit(&text, size_units);
	/* Reject a fraction of a byte: in many locales 4.096 means 4096. */
	if (scale <= 1 && number.exponent < 0)
		return NULL;
	*bytes = multiply(number, scale ?: unit);
	return text;
}

bool zcoll_parse_size(const char *text, uint64_t unit, uint64_t *bytes)
{
	struct span span = trim(text);

	return zcoll_scan_size(span.start, unit, bytes) == span.end;
}
