package mediate

import (
	"maps"
	"sync"

	"github.com/waypost-bus/waypost/bus/message"
)

// routes counts a mediation's outputs by where they went.
type routes struct {
	mu     sync.Mutex
	counts map[message.Point]uint64
}

func (r *routes) add(outputs ...message.Entry) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.counts == nil {
		r.counts = map[message.Point]uint64{}
	}
	for start, i := 0, 0; i < len(outputs); i++ {
		if i+1 == len(outputs) || outputs[i+1].To != outputs[i].To {
			r.counts[outputs[i].To] += uint64(i + 1 - start)
			start = i + 1
		}
	}
}

// Routes returns how many outputs have gone to each point since the start.
func (m *Mediator) Routes() map[message.Point]uint64 {
	m.routes.mu.Lock()
	defer m.routes.mu.Unlock()
	return maps.Clone(m.routes.counts)
}
