package runtime

import "github.com/tetratelabs/wazero/experimental"

// linearMemory is one instance's memory. It applies the handler's own limit,
// and remembers a refusal, which tells running out of memory from other traps.
type linearMemory struct {
	reserved []byte // the whole limit; pages cost nothing until they are used
	size     uint64
	refused  bool
}

func newLinearMemory(limit uint64) (*linearMemory, error) {
	reserved, err := reserve(int(limit))
	return &linearMemory{reserved: reserved}, err
}

func (m *linearMemory) Allocate(_, _ uint64) experimental.LinearMemory { return m }

func (m *linearMemory) Reallocate(size uint64) []byte {
	if size > uint64(len(m.reserved)) {
		m.refused = true
		return nil
	}
	m.size = size
	return m.bytes()
}

// Free does nothing: wazero calls it from proc_exit, while guest code is still
// on the stack, and not at all after some failed starts. See release.
func (m *linearMemory) Free() {}

func (m *linearMemory) bytes() []byte { return m.reserved[:m.size:m.size] }

func (m *linearMemory) release() {
	unreserve(m.reserved)
	m.reserved, m.size = nil, 0
}
