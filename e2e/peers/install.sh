#!/usr/bin/env bash
# Installs the programs that the peer tests need and that are missing.
set -euo pipefail

missing=()
need() { command -v "$1" >/dev/null || missing+=("${@:2}"); }
need npm nodejs npm
need chromium chromium

if [ ${#missing[@]} -gt 0 ]; then
	if ! command -v apt-get >/dev/null || [ "$(id -u)" != 0 ]; then
		echo "install these first: ${missing[*]}" >&2
		exit 1
	fi
	apt-get update && apt-get install -y --no-install-recommends "${missing[@]}"
fi
