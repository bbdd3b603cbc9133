#!/bin/sh
# Runs this example on a throwaway bus. Usage: demo.sh WAYPOST
. "$(dirname "$0")/../demo-lib.sh"

step send prices/EU.DE.coffee '{"product":"coffee","price":8.90,"change":2.5}'
step send prices/us.ca.cocoa '{"product":"cocoa","price":14.20,"change":18}'
step send UK.TEA '{"product":"tea","price":3.10,"change":-0.5}'
step receive -n 3 --wait 10s --subscription audit prices
step receive -n 2 --wait 10s --subscription europe prices
step receive -n 1 --wait 10s --subscription alerts prices
step status
finish "receive --follow 'prices/eu.>'" "send UK.TEA '{\"change\":1}'"
