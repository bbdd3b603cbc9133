package admin

import (
	"context"
	"fmt"
	"log/slog"
	"maps"

	"github.com/waypost-bus/waypost/bus/config"
	"github.com/waypost-bus/waypost/bus/loader"
	"github.com/waypost-bus/waypost/bus/logbook"
	"github.com/waypost-bus/waypost/bus/message"
	"github.com/waypost-bus/waypost/bus/plan"
	"github.com/waypost-bus/waypost/bus/trial"
	"github.com/waypost-bus/waypost/internal/suggest"
)

// Try runs a message through copies of the running handlers. Nothing is sent, written or counted.
const Try Operation[TryRequest, Tried] = "try"

// TryRequest has a mediation, or a destination whose mediation and properties it takes.
type TryRequest struct {
	Destination string       `json:"destination,omitempty"`
	Mediation   string       `json:"mediation,omitempty"`
	Message     message.JSON `json:"message"`
}

// Tried is what became of the message.
type Tried struct {
	Input   message.JSON   `json:"input"`
	Outcome trial.Outcome  `json:"outcome"`
	Fate    string         `json:"fate"`
	Logs    []logbook.Line `json:"logs"`
}

func (s *Service) try(ctx context.Context, req TryRequest) (out Tried, err error) {
	s.trying.Lock() // each try has instances of its own
	defer s.trying.Unlock()
	cfg := s.engine.Setup().Config
	var properties config.Properties
	if d := cfg.Destinations[req.Destination]; d != nil {
		req.Mediation, properties = d.Mediation, d.Properties
	}
	if cfg.Mediations[req.Mediation] == nil {
		return out, fmt.Errorf("mediation %.200q is not defined%s", req.Mediation, suggest.Hint(req.Mediation, maps.Keys(cfg.Mediations)))
	}
	m, err := req.Message.Message()
	if err != nil {
		return out, err
	}
	book, l := &logbook.Book{}, s.engine.Loader
	book.Hide(cfg.Mask.Apply)
	l.Log = book.Logger(slog.New(slog.DiscardHandler))
	t, err := trial.New(cfg, plan.NewMediation(cfg, req.Mediation, properties), func(needed *config.Config) (*loader.Set, error) {
		return l.Load(ctx, needed, s.history.Module, &loader.Set{}, nil)
	})
	if err != nil {
		return out, err
	}
	defer t.Close()
	t.KV, t.ReadOnly = &s.engine.Store.KV.Buckets, true
	report, err := t.Run(ctx, m)
	return Tried{Input: report.Input.JSON(), Outcome: report.Outcome(), Fate: report.Fate(), Logs: book.Read("", 0, logbook.Kept)}, err
}
