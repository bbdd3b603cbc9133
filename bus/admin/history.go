package admin

import (
	"context"
	"errors"
	"time"

	"github.com/waypost-bus/waypost/bus/config"
)

// The operations that read the definition.
const (
	// GetHistory lists the stored revisions, oldest first.
	GetHistory Operation[None, []Revision] = "history"
	// Export returns a revision, or for 0 the one that runs.
	Export Operation[int, Exported] = "export"
	// ListModules lists the digests of the stored modules.
	ListModules Operation[None, []string] = "modules"
	// GetModule returns a piece of a stored module. Past its end, that is empty.
	GetModule Operation[ModulePiece, []byte] = "module"
)

// Revision is one step of the history.
type Revision struct {
	Number  int       `json:"revision"`
	Time    time.Time `json:"time"`
	User    string    `json:"user"`
	Summary string    `json:"summary"`
	Changes string    `json:"changes"`
	// Differences are the first hundred from the revision before, if that is still stored.
	Differences []config.Difference `json:"differences"`
}

// Exported is a definition, with the running bus's [bus] table.
type Exported struct {
	Revision   int               `json:"revision"`
	Bus        config.Keys       `json:"bus"`
	Definition config.Definition `json:"definition"`
}

// ModulePiece names PieceSize bytes of a module.
type ModulePiece struct {
	Digest string `json:"digest"`
	Offset uint32 `json:"offset"`
}

func (s *Service) getHistory(ctx context.Context, _ None) (list []Revision, err error) {
	all, err := s.history.All(ctx)
	var before config.Definition
	for i, r := range all {
		step := Revision{Number: r.Number, Time: r.Time, User: r.User, Summary: r.Summary}
		if i > 0 || r.Number == 1 {
			diffs := config.Compare(before, r.Definition)
			step.Changes, step.Differences = summarize(diffs), diffs[:min(len(diffs), 100)]
		}
		list, before = append(list, step), r.Definition
	}
	return list, err
}

func (s *Service) export(ctx context.Context, number int) (_ Exported, err error) {
	r := s.history.Current()
	if number != 0 {
		r, err = s.history.Get(ctx, number)
	}
	bus, members := s.bus.Shown()
	return Exported{Revision: r.Number, Bus: bus, Definition: append(members, r.Definition.Shown()...)}, err
}

func (s *Service) getModule(ctx context.Context, p ModulePiece) ([]byte, error) {
	if !config.IsDigest(p.Digest) {
		return nil, errors.New("the request has no module")
	}
	wasm, err := s.history.Module(ctx, p.Digest)
	wasm = wasm[min(int(p.Offset), len(wasm)):]
	return wasm[:min(PieceSize, len(wasm))], err
}
