//go:build !unix

package runtime

func reserve(size int) ([]byte, error) { return make([]byte, size), nil }

func unreserve([]byte) {}
