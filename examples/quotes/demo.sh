#!/bin/sh
# Runs this example on a throwaway bus. Usage: demo.sh WAYPOST
. "$(dirname "$0")/../demo-lib.sh"

step request quotes kettle
step request --reply-to shop.replies --json quotes teapot
step request quotes unicorn
finish "request quotes kettle"
