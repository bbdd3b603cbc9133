#!/bin/sh
# Runs this example on a throwaway bus. Usage: demo.sh WAYPOST
. "$(dirname "$0")/../demo-lib.sh"

go run ./makedb customers.sql "$scratch/customers.db"
step send --lines --file orders.jsonl orders
step receive -n 1 --wait 10s orders
step receive -n 1 --wait 10s orders.priority
step receive -n 1 --wait 10s orders.review
step receive -n 2 --wait 10s --json _exceptions
finish "send --lines --file orders.jsonl orders" "receive --follow orders"
printf '\nOrders wait until their database is there. Make it with:\n\n  go run ./makedb customers.sql customers.db\n'
