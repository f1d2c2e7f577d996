# Reads each report as its consumers do.

# split_run MS: profiles the 60/30/10 workload, with stacks.
split_run() {
	counter 0 cpu-clock 1999hz
	configure backtrace_depth=64
	profile "$WORKLOADS/split" "$1"
}

# odd_run: profiles threads with awkward names, in a function whose symbol is \x01<&".
odd_run() {
	objcopy --redefine-sym odd_symbol=$'\x01<&"' "$WORKLOADS/oddnames" odd
	counter 0 cpu-clock 1999hz
	configure backtrace_depth=64
	profile ./odd 60
}

# is_split COMMAND...: given a function's name as its last word, it prints 60, 30 and 10.
is_split() {
	assert_share hot "$("$@" hot)" 60 2
	assert_share warm "$("$@" warm)" 30 2
	assert_share cold "$("$@" cold)" 10 2
}

# folded_share FILE FRAME: the share of the stacks that hold it.
folded_share() {
	FRAME=$2 awk '{ all += $NF; stack = ";" $0; sub(/ [0-9]+$/, ";", stack) }
		index(stack, ";" ENVIRON["FRAME"] ";") { part += $NF }
		END { printf "%.2f\n", 100 * part / all }' "$1"
}

# total_share FILE NAME: total% of the row that ends in that word.
total_share() {
	awk -v name="$2" '!/^#/ && $NF == name { share += $2 } END { print share + 0 }' "$1"
}

# svg_titles FILE: the tooltips of the first view. Fails unless the file is XML.
svg_titles() {
	python3 -c 'import sys, xml.etree.ElementTree as tree
for title in tree.parse(sys.argv[1]).iter("{http://www.w3.org/2000/svg}title"):
    print(title.text)' "$1"
}

# svg_share TITLES NAME
svg_share() {
	awk -v name="$2" '$1 == name { share += $NF } END { print share + 0 }' "$1"
}

# stacks_of FILE: a text stream's samples, summed as `folded` does, sorted.
stacks_of() {
	awk -F '\t' '!/^#/ { count[$8 ";" substr($NF, 7)]++ }
		END { for (stack in count) print stack, count[stack] }' "$1" | sort
}
