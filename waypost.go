// Package waypost holds what the binary carries of its own source.
package waypost

import "embed"

// Version is the release that this source belongs to.
const Version = "0.1.0"

// SDK is the source of the Go SDK, so that handlers build offline.
//
//go:embed sdk/*.go sdk/abi/*.go sdk/sdktest/*.go
var SDK embed.FS
