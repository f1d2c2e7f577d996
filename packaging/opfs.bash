# shellcheck shell=bash
# Completion for opfs. Commands and options come from its own --help, so they never fall behind.

_opfs_offer() {
	mapfile -t COMPREPLY < <(compgen "$@" -- "${COMP_WORDS[COMP_CWORD]}")
}

_opfs_events() {
	if [[ -r /dev/oprofile/events ]]; then
		cut -f 1 /dev/oprofile/events 2>/dev/null
	else
		echo cpu-clock task-clock wall off-cpu page-faults context-switches cpu-migrations cycles \
			instructions branches branch-misses cache-references cache-misses
	fi
}

_opfs_cgroup() {
	local top

	top=$(findmnt -nft cgroup2 -o TARGET 2>/dev/null) || return 0
	compopt -o nospace 2>/dev/null
	mapfile -t COMPREPLY < <(compgen -d -S / -- "$top/${1#/}")
	COMPREPLY=("${COMPREPLY[@]#"$top"}")
}

# Hands the rest of the line, from word $1 on, to the completion of the command that stands there.
_opfs_command() {
	if declare -F _command_offset >/dev/null; then
		_command_offset "$1"
	elif (($1 == COMP_CWORD)); then
		_opfs_offer -c
	fi
}

_opfs() {
	local command=${COMP_WORDS[1]} word=${COMP_WORDS[COMP_CWORD]} help i

	COMPREPLY=()
	if ((COMP_CWORD == 1)) || [[ $command == help ]]; then
		_opfs_offer -W "$("$1" --help | awk '/^  [a-z]/ { print $1 }') --help --version"
		return
	fi
	for ((i = 2; i < COMP_CWORD; i++)); do
		[[ ${COMP_WORDS[i]} != -- ]] || {
			_opfs_command $((i + 1))
			return
		}
	done
	case ${COMP_WORDS[COMP_CWORD - 1]} in
	-e | --event) _opfs_offer -W "$(_opfs_events)" ;;
	-p | --pid) _opfs_offer -W "$(compgen -G '/proc/[0-9]*' | cut -d / -f 3)" ;;
	-G | --cgroup) _opfs_cgroup "$word" ;;
	--call-graph) _opfs_offer -W 'auto fp dwarf' ;;
	-j | --branch-filter) _opfs_offer -W 'any call any_call ind_call return cond ind_jmp u k' ;;
	--children) _opfs_offer -W 'all new none' ;;
	--events) _opfs_offer -W 'software hardware' ;;
	--report) _opfs_offer -W 'top tree callers source timeline processes threads images cgroups
		lines memory branches folded summary' ;;
	--only)
		compopt -o nospace 2>/dev/null
		_opfs_offer -W 'function= without= process= thread= image= cgroup= time='
		;;
	--user) _opfs_offer -u ;;
	*)
		[[ $word == -* ]] || return 0
		help=$("$1" "$command" --help 2>/dev/null | sed -nE 's/^ +(-., )?(--[a-z-]+).*/\2/p')
		_opfs_offer -W "$help --help"
		;;
	esac
}

complete -o default -F _opfs opfs
