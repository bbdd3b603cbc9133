// Package peers tests a bus against other people's programs. Its tests need the
// build tag "peers", install what they use, and fail if they cannot.
package peers
