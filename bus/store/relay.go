package store

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	"github.com/waypost-bus/waypost/bus/cluster"
	"github.com/waypost-bus/waypost/bus/message"
	"github.com/waypost-bus/waypost/bus/wire"
	"github.com/waypost-bus/waypost/sdk/abi"
)

const (
	// What waits for a site to be served is bounded. A lost ack costs a redelivery, and a lost pull a timeout.
	maxRelayed = 8 << 20
	relayLife  = 2 * time.Minute
	keptPulls  = 1024
)

// relay takes clients' pulls and acks to the member that serves their point. It
// holds them while there is none, so that a site changes hands without losing an ack.
type relay struct {
	store *Store
	woken chan struct{}

	mu    sync.Mutex
	sites map[string]*relayed
}

type relayed struct {
	frames abi.Fields // subject, reply and body of each
	since  time.Time
	term   uint64      // of the claim that pulls went to
	pulls  [][2]string // the latest that were made here: reply and request
	unsent int         // of pulls, at the end
}

// add keeps nothing of its arguments. own is set for a pull by a client of this member.
func (r *relay) add(point message.Point, subject []byte, reply string, body []byte, own bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	site := r.sites[point.Site()]
	if site == nil {
		site = &relayed{}
		r.sites[point.Site()] = site
	}
	if len(site.frames) == 0 {
		site.since = time.Now()
	}
	if len(site.frames) < maxRelayed {
		site.frames = abi.AppendField(abi.AppendField(abi.AppendField(site.frames, subject), reply), body)
	}
	if own {
		site.pulls, site.unsent = append(site.pulls[max(0, len(site.pulls)+1-keptPulls):], [2]string{reply, string(body)}), site.unsent+1
	}
	select {
	case r.woken <- struct{}{}:
	default:
	}
}

// take passes on what has come for this member. What it does not serve after all is relayed again.
func (r *relay) take(frames []byte) {
	var subject, reply, body []byte
	for rest, ok := abi.Fields(frames).Scan(&subject, &reply, &body); ok; rest, ok = rest.Scan(&subject, &reply, &body) {
		if bytes.HasPrefix(subject, []byte(pullPrefix)) {
			_ = r.store.pull(subject, string(reply), body, false) // the asker times out
		} else {
			r.store.Ack(subject, string(reply), body)
		}
	}
}

func (r *relay) run(ctx context.Context) {
	for c := r.store.cluster; ; {
		changed := c.Changed.Wait()
		for _, send := range r.due(c.View()) {
			send()
		}
		select {
		case <-ctx.Done():
			return
		case <-r.woken:
		case <-changed:
		}
	}
}

func (r *relay) due(view *cluster.View) (sends []func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for name, site := range r.sites {
		member, claim := view.Holder(name)
		_, here := r.store.serving.Load(name)
		if !claim.Serving || member == view.Own.Name && !here {
			if time.Since(site.since) > relayLife {
				delete(r.sites, name)
			}
			continue
		}
		if site.term != claim.Term {
			if claim.Abrupt && site.term != 0 {
				r.expire(site.pulls[:max(0, len(site.pulls)-site.unsent)])
			}
			site.term, site.pulls = claim.Term, site.pulls[max(0, len(site.pulls)-site.unsent):]
		}
		frames, pulls := site.frames, site.unsent > 0
		if site.frames, site.unsent, site.since = nil, 0, time.Now(); len(frames) > 0 && here {
			sends = append(sends, func() { r.take(frames) })
		} else if len(frames) > 0 {
			sends = append(sends, func() {
				if pulls { // a third member may lead the consumer, and drops a pull if it knows of no listener
					r.store.cluster.Flush(member)
				}
				r.store.cluster.Cast(member, frames)
			})
		}
	}
	return sends
}

// expire ends pulls that went with a member, as JetStream would have at their time. Otherwise
// a stock client would wait half a minute before it asked again.
func (r *relay) expire(pulls [][2]string) {
	r.store.acks.conn.Post(func(b []byte) []byte {
		for _, pull := range pulls {
			var request struct {
				Batch    int `json:"batch"`
				MaxBytes int `json:"max_bytes"`
			}
			_ = json.Unmarshal([]byte(pull[1]), &request) // a bare number asks for no more than that
			b = wire.AppendStatus(b, pull[0], fmt.Sprintf("408 Request Timeout\r\nNats-Pending-Messages: %d\r\nNats-Pending-Bytes: %d", max(1, request.Batch), request.MaxBytes))
		}
		return b
	})
}

// Drain waits until what can be relayed has been.
func (s *Store) Drain(ctx context.Context) {
	_ = s.cluster.Changed.Until(ctx, func() bool {
		s.relay.mu.Lock()
		defer s.relay.mu.Unlock()
		for name, site := range s.relay.sites {
			if d := s.plan.Load().Site(name); len(site.frames) > 0 && d != nil && s.cluster.View().Chosen(d) != "" {
				return false
			}
		}
		return true
	})
}
