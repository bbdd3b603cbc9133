package engine

import (
	"context"
	"maps"
	"sync"
)

// tasks holds what runs for each site. The zero value is empty.
type tasks struct {
	mu      sync.Mutex
	running map[string]*task
}

type task struct {
	ctx    context.Context
	cancel context.CancelFunc
	sync.WaitGroup
}

// begin has start fill a new task, unless the site already has one.
func (ts *tasks) begin(site string, start func(*task)) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if ts.running[site] != nil {
		return
	} else if ts.running == nil {
		ts.running = map[string]*task{}
	}
	t := &task{}
	t.ctx, t.cancel = context.WithCancel(context.Background())
	ts.running[site] = t
	start(t)
}

func (ts *tasks) any() bool {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	return len(ts.running) > 0
}

// stop ends the tasks of the sites that which picks, all at once.
func (ts *tasks) stop(which func(site string) bool) {
	ts.mu.Lock()
	ending := maps.Clone(ts.running)
	ts.mu.Unlock()
	maps.DeleteFunc(ending, func(site string, _ *task) bool { return !which(site) })
	for _, t := range ending {
		t.cancel()
	}
	for _, t := range ending {
		t.Wait()
	}
	ts.mu.Lock()
	defer ts.mu.Unlock()
	maps.DeleteFunc(ts.running, func(site string, t *task) bool { return ending[site] == t })
}

func every(string) bool { return true }

func only(site string) func(string) bool {
	return func(name string) bool { return name == site }
}
