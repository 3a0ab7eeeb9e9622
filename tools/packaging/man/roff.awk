# SPDX-License-Identifier: MIT
# What the converters share.

# Text that roff prints as it is.
function escape(text,    out, c) {
	out = text ~ /^\./ ? "\\&" : ""
	while (match(text, /[-\\'"]/)) {
		c = substr(text, RSTART, 1)
		out = out substr(text, 1, RSTART - 1) \
			(c == "-" ? "\\-" : c == "\\" ? "\\e" : c == "'" ? "\\(aq" : "\\(dq")
		text = substr(text, RSTART + 1)
	}
	return out text
}

# Set each match in a font, without its first and last so many characters.
function mark(text, pattern, font, first, last,    out) {
	out = ""
	while (match(text, pattern)) {
		out = out substr(text, 1, RSTART - 1) "\\f" font \
			substr(text, RSTART + first, RLENGTH - first - last) "\\fR"
		text = substr(text, RSTART + RLENGTH)
	}
	return out text
}

function trim(text) {
	sub(/^[ \t]+/, "", text)
	sub(/[ \t]+$/, "", text)
	return text
}

# Enter a kind of block, unless in one already. "" ends any.
function block(kind) {
	if (kind == current)
		return
	if (current == "code")
		print ".fi\n.RE"
	if (kind == "text")
		print ".PP"
	if (kind == "code")
		print ".PP\n.RS 4\n.nf"
	current = kind
}

function item(tag) {
	block("item")
	print ".TP\n" tag
}

END { block("") }
