package runtime

import "github.com/tetratelabs/wazero/experimental"

// linearMemory is one instance's memory. It applies the handler's own limit,
// and remembers a refusal, which tells running out of memory from other traps.
type linearMemory struct {
	reserved []byte // the whole limit; pages cost nothing until they are used
	size     uint64
	refused  bool
	stats    *Stats
}

func newLinearMemory(limit uint64, stats *Stats) (*linearMemory, error) {
	reserved, err := reserve(int(limit))
	if err != nil {
		return nil, err
	}
	stats.Instances.Add(1)
	return &linearMemory{reserved: reserved, stats: stats}, nil
}

func (m *linearMemory) Allocate(_, _ uint64) experimental.LinearMemory { return m }

func (m *linearMemory) Reallocate(size uint64) []byte {
	if size > uint64(len(m.reserved)) {
		m.refused = true
		return nil
	}
	m.stats.Memory.Add(int64(size - m.size))
	m.size = size
	return m.bytes()
}

// Free does nothing: wazero calls it from proc_exit, while guest code is still
// on the stack, and not at all after some failed starts. See release.
func (m *linearMemory) Free() {}

func (m *linearMemory) bytes() []byte { return m.reserved[:m.size:m.size] }

func (m *linearMemory) release() {
	unreserve(m.reserved)
	m.stats.Instances.Add(-1)
	m.stats.Memory.Add(-int64(m.size))
	m.reserved, m.size = nil, 0
}
