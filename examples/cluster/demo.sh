#!/bin/sh
# Runs this example on three throwaway members, and kills one. Usage: demo.sh WAYPOST
members="a b c"
. "$(dirname "$0")/../demo-lib.sh"

for user in ann bob cho dev; do step send -H "Bus-Key: $user" clicks "a click by $user"; done
step send orders '{"id":1,"card":"4111111111111111"}'
step status

printf '\n$ kill -9 member a\n'
kill -9 "$(cat "$scratch/a.pid")"
rm "$scratch/a.pid"
step send orders '{"id":2,"card":"5555555555554444"}'
step send printer 'held at a remote point'
step receive -n 2 --wait 20s orders
step receive -n 4 --wait 20s clicks
step status

printf '\n$ waypost run --member a\n'
start a
step receive -n 1 --wait 20s printer
finish "send clicks hello" "status"
