#!/bin/sh
# Runs this example on a throwaway bus. Usage: demo.sh WAYPOST
. "$(dirname "$0")/../demo-lib.sh"

step send --lines --file orders.jsonl orders
step receive -n 3 --wait 10s orders
step receive -n 2 --wait 10s orders.large
step receive -n 1 --wait 10s --json _exceptions
step status
finish "send --lines --file orders.jsonl orders" "receive --follow orders"
