# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# Completion for zcoll. Every word comes from the tool's own help.

_zcoll()
{
	local tool=${1/#\~\//$HOME/} word=$2 command=${COMP_WORDS[1]} words i

	for ((i = 2; i < COMP_CWORD; i++)); do
		[[ ${COMP_WORDS[i]} = -- ]] || continue
		if declare -F _command_offset >/dev/null; then
			_command_offset $((i + 1))
		fi
		return 0
	done
	if ((COMP_CWORD == 1)) && [[ $word = -* ]]; then
		words='--help --version'
	elif ((COMP_CWORD == 1)) || [[ $command = help ]]; then
		words=$("$tool" --help | sed -n '/^Commands:/,/^$/s/^  \([a-z-]*\).*/\1/p')
	elif [[ $word = -* ]]; then
		words=$("$tool" help "$command" | grep -E '^(Usage:| +(-|zcoll ))' |
			grep -v '^  zcoll ' | grep -oE -- '--[a-z][a-z0-9-]*' | sort -u)
	elif ((COMP_CWORD == 2)); then
		words=$("$tool" help "$command" |
			sed -nE 's/^(Usage:|      ) zcoll [a-z-]+ ([a-z]+).*/\2/p')
	fi 2>/dev/null
	mapfile -t COMPREPLY < <(compgen -W "${words-}" -- "$word")
}

complete -o default -F _zcoll zcoll
