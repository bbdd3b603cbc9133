package admin

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/waypost-bus/waypost/bus/logbook"
	"github.com/waypost-bus/waypost/internal/suggest"
)

// GetLogs returns recent log lines, oldest first.
const GetLogs Operation[LogsRequest, []logbook.Line] = "logs"

// LogsRequest asks for the last Count lines after a number. With no Handler, they are the whole bus's.
type LogsRequest struct {
	Handler string `json:"handler,omitempty"`
	After   uint64 `json:"after,omitempty"`
	Count   int    `json:"count,omitempty"`
}

func (s *Service) logs(ctx context.Context, req LogsRequest) ([]logbook.Line, error) {
	if req.Count < 1 || req.Count > logbook.Kept {
		req.Count = logbook.Kept
	}
	if s.spreads(ctx) {
		lines, err := gathered(ctx, s, GetLogs, req)
		slices.SortStableFunc(lines, func(a, b logbook.Line) int { return cmp.Compare(a.Number, b.Number) })
		return lines[max(0, len(lines)-req.Count):], err
	}
	lines, handlers := s.book.Read(req.Handler, req.After, req.Count), s.engine.Setup().Config.Handlers
	if len(lines) == 0 && req.Handler != "" && handlers[req.Handler] == nil {
		return nil, fmt.Errorf("handler %.200q is not defined%s", req.Handler, suggest.Hint(req.Handler, maps.Keys(handlers)))
	}
	for i := range lines {
		lines[i].Member = s.member()
	}
	return lines, nil
}
