# SPDX-License-Identifier: MIT
# A page of the manual, as roff. Each row of a table becomes a tagged paragraph.

function inline(text,    link, page) {
	while (match(text, /\[[^]]*\]\([^)]*\)/)) {
		link = substr(text, RSTART + 1, RLENGTH - 2)
		page = substr(link, index(link, "](") + 2)
		link = substr(link, 1, index(link, "](") - 1)
		sub(/#.*/, "", page)
		if (page ~ /\.md$/ && page != link)
			link = link " (" page ")"
		text = substr(text, 1, RSTART - 1) link substr(text, RSTART + RLENGTH)
	}
	return mark(mark(escape(trim(text)), "`[^`]*`", "B", 1, 1), "[*][*][^*]*[*][*]", "B", 2, 2)
}

/^<!--|^\|---/ { next }
/^$/ { block(""); columns = 0; next }
sub(/^#+ /, "") { block(""); print ".SH " toupper(inline($0)); next }
/^```/ { fenced = !fenced; next }

fenced || (current != "item" && current != "text" && sub(/^    /, "")) {
	block("code")
	print escape($0)
	next
}

/^\|/ && !columns { columns = split($0, heads, "|"); next }

/^\|/ {
	split($0, cells, "|")
	item(inline(cells[2]))
	for (i = 3; i < columns; i++)
		if (trim(cells[i]) != "")
			print (columns > 4 ? "\\fI" inline(heads[i]) ":\\fR " : "") \
				inline(cells[i]) "\n.br"
	next
}

sub(/^- /, "") { block("item"); print ".IP \\(bu 2" }

{
	if (current != "item")
		block("text")
	print inline($0)
}
