# SPDX-License-Identifier: MIT
# A public header, as roff, in its own order. A kernel-doc comment starts a
# subsection, and follows the declaration that it describes.

function prose(text) {
	return mark(mark(escape(trim(text)), "@[a-z_]+", "I", 1, 0),
		"zcoll_[a-z0-9_]+[(][)]", "B", 0, 0)
}

function print_comment(    i, line, colon) {
	block("")
	for (i = 1; i <= lines; i++) {
		line = comment[i]
		gsub(/&struct/, "struct", line)
		gsub(/&zcoll/, "zcoll", line)
		if (line == "") {
			block("")
		} else if (line ~ /^@[a-z_]+: /) {
			colon = index(line, ":")
			item(prose(substr(line, 1, colon - 1)))
			print prose(substr(line, colon + 1))
		} else if (line ~ /^ / && current != "item") {
			block("code")
			print escape(trim(line))
		} else {
			if (current != "item")
				block("text")
			print prose(line)
		}
	}
	lines = 0
	block("")
}

# Its first line is "NAME - summary", or the name alone.
function start_subsection(    dash, summary) {
	dash = index(comment[1] " - ", " - ")
	block("")
	print ".SS " escape(substr(comment[1], 1, dash - 1))
	summary = substr(comment[1], dash + 3)
	comment[1] = summary == "" ? "" : toupper(substr(summary, 1, 1)) substr(summary, 2) "."
	if (summary ~ /^zcoll_/)
		comment[1] = summary "."
}

NR == 1 || /^#(if|endif|include)|^#define (ZCOLL_API |[A-Z_]+_H$)|^extern "C"|^}$/ { next }

/^\/\*/ { in_comment = 1; kernel_doc = /^\/\*\*/ }

in_comment {
	in_comment = !sub(/ *\*\/$/, "")
	sub(/^(\/\*\*?| \*) ?/, "")
	if (lines || $0 != "")
		comment[++lines] = $0
	if (!in_comment && kernel_doc)
		start_subsection()
	else if (!in_comment)
		print_comment()
	next
}

/^$/ { print_comment(); next }

# A prototype is filled, so that it fits any width.
/^(ZCOLL_API|typedef) / {
	sub(/^ZCOLL_API /, "")
	prototype = $0
	while (prototype !~ /;$/ && (getline) > 0)
		prototype = prototype " " trim($0)
	block("")
	print ".HP 4\n\\fB" escape(prototype) "\\fR"
	next
}

{
	block("code")
	gsub(/\t/, "    ")
	print escape($0)
}
