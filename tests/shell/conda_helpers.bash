# Programs from conda-forge, for versions that Debian lacks. Load it after `helpers`.

# conda_prefix SPEC...: sets CONDA to a directory that has these packages, such as python=3.12, with
# their programs in bin/. It is kept for later runs. Skips the test without micromamba.
conda_prefix() {
	local cache=${XDG_CACHE_HOME:-$HOME/.cache}/oprofilefs-tests name="$*"

	need_command micromamba
	CONDA=$cache/${name//[^[:alnum:].]/-}
	[[ ! -e $CONDA/.complete ]] || return 0
	mkdir -p "$cache"
	# One at a time: two that unpack the same package spoil micromamba's cache.
	(
		flock 9
		[[ ! -e $CONDA/.complete ]] || exit 0
		rm -rf "$CONDA"
		micromamba create -y -q -p "$CONDA" --override-channels -c conda-forge "$@" &&
			touch "$CONDA/.complete"
	) 9>"$cache/lock"
}
