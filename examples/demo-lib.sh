# Starts the bus of the example that sources this, on a free port with its data
# in a temporary folder, and gives it `step` and `finish`.
set -eu
waypost=$(cd "$(dirname "$1")" && pwd)/$(basename "$1")
cd "$(dirname "$0")"
example=$(pwd)
scratch=$(mktemp -d)
bus=
trap '[ -z "$bus" ] || { kill "$bus"; wait "$bus"; }; rm -rf "$scratch"' EXIT
trap 'exit 1' INT TERM

sed -e 's|^listen = .*|listen = "127.0.0.1:0"|' -e "s|^module = \"|&$example/|" waypost.toml >"$scratch/waypost.toml"
echo "Building the handlers and starting a bus..."
"$waypost" run -c "$scratch/waypost.toml" >"$scratch/out" 2>"$scratch/log" &
bus=$!
until grep -qs '^waypost ready' "$scratch/out"; do
	kill -0 "$bus" 2>/dev/null || { bus=; cat "$scratch/log" >&2; exit 1; }
	sleep 0.1
done
cat "$scratch/out"
WAYPOST_URL=$(sed 's/.* //' "$scratch/out")
export WAYPOST_URL

step() {
	printf '\n$ waypost %s\n' "$*"
	"$waypost" "$@"
}

# finish stops the bus, and shows how to keep one running and use it.
finish() {
	kill "$bus"
	wait "$bus"
	bus=
	printf '\nThe bus has stopped. To keep one running:\n\n  cd %s\n  %s run\n\nand in another terminal, in the same folder:\n\n' "$example" "$waypost"
	for command in "$@"; do printf '  %s %s\n' "$waypost" "$command"; done
}
