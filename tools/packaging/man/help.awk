# SPDX-License-Identifier: MIT
# A command's --help, as roff.

/^$/ { block(""); next }

sub(/^Usage: /, "") || (current == "usage" && sub(/^ +/, "")) {
	block("usage")
	print "\\fB" escape($0) "\\fR\n.br"
	next
}

/^(  -[A-Za-z0-9]|      --|  --)/ {
	line = trim($0)
	gap = index(line "  ", "  ")
	item("\\fB" escape(substr(line, 1, gap - 1)) "\\fR")
	if (gap <= length(line))
		print escape(trim(substr(line, gap)))
	next
}

/^    / && current == "item" { print escape(trim($0)); next }

{
	block(/^ / ? "code" : "text")
	print escape(trim($0))
}
