// Package e2e tests the built binary, as users run it.
package e2e
