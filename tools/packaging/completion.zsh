#compdef zcoll
# SPDX-License-Identifier: MIT
# Every word comes from the tool's own help.

local tool=${~words[1]} end=${words[(i)--]}
local -a found

if ((end < CURRENT)); then
	shift $end words
	((CURRENT -= end))
	_normal
	return
elif ((CURRENT == 2)) && [[ $PREFIX = -* ]]; then
	found=(--help --version)
elif ((CURRENT == 2)) || [[ $words[2] = help ]]; then
	found=(${(f)"$($tool --help |
		sed -n '/^Commands:/,/^$/s/^  \([a-z-]*\) */\1:/p')"})
elif [[ $PREFIX = -* ]]; then
	found=($($tool help $words[2] | grep -E '^(Usage:| +(-|zcoll ))' |
		grep -v '^  zcoll ' | grep -oE -- '--[a-z][a-z0-9-]*' | sort -u))
elif ((CURRENT == 3)); then
	found=($($tool help $words[2] |
		sed -nE 's/^(Usage:|      ) zcoll [a-z-]+ ([a-z]+).*/\2/p'))
fi 2>/dev/null
_describe 'zcoll argument' found || _files
