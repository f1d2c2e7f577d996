# The manual agrees with the product.
load helpers

@test "the reference in docs/files.md is what the tables say" {
	need_root
	diff <(sed -n '/^### The top/,$p' "$ROOT/docs/files.md") <("$OPROFILEFS" --files)
}

@test "the README's example works" {
	mount_fs
	spawn "$WORKLOADS/split" 60000
	sed -n '/^oprofilefs \/dev/,/^```/p' "$ROOT/README.md" | sed '1d; $d; s/sleep 5/sleep 0.5/' >example
	(cd "$MNT" && HOME=$WORK bash -e "$WORK/example") >shown
	assert_contains "$(<shown)" ';main;hot'
	assert_contains "$(<shown)" 'self%'
	assert_contains "$(<report.html)" '</html>'
}

@test "every link in the manual leads somewhere, and the README lists every page" {
	cd "$ROOT"
	for page in README.md docs/*.md; do
		[[ $page == README.md ]] || grep -qF "($page)" README.md || fail "$page is not listed"
		while read -r link; do
			target=$(dirname "$page")/${link%%#*}
			[[ $link != \#* ]] || target=$page
			[[ -e $target ]] || fail "$page: no $link"
			[[ $link == *#* ]] || continue
			sed -n 's/^#\+ //p' "$target" | tr 'A-Z ' 'a-z-' | tr -cd 'a-z0-9_\n-' |
				grep -qxF -e "${link#*#}" || fail "$page: no heading for $link"
		done < <(grep -oE '\]\([^):]+\)' "$page" | sed 's/^](//; s/)$//')
	done
}
