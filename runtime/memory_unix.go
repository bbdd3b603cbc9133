//go:build unix

package runtime

import "golang.org/x/sys/unix"

// Outside Go's heap, a guest's memory neither inflates the collector's target
// nor lingers after the guest is discarded.
func reserve(size int) ([]byte, error) {
	return unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
}

func unreserve(b []byte) { _ = unix.Munmap(b) }
