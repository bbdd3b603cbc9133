// Package logbook keeps a bus's recent log lines in memory, for `waypost logs`.
package logbook

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// Kept is how many lines are kept for each handler, and for the rest of the bus,
// so that one that prints much does not push out the others'.
const Kept = 1000

// Line is one log record.
type Line struct {
	Number  uint64            `json:"number"` // rises, and is about the time in microseconds, so that members' lines merge
	Time    time.Time         `json:"time"`
	Level   string            `json:"level"`
	Member  string            `json:"member,omitempty"`
	Handler string            `json:"handler,omitempty"`
	Text    string            `json:"text"`
	Fields  map[string]string `json:"fields,omitempty"`
}

// Book is safe for concurrent use, and its zero value is empty.
type Book struct {
	mask atomic.Pointer[func(string) string]

	mu    sync.Mutex
	last  uint64
	lines map[string][]Line // by handler
}

// Logger returns one that writes to both the book and next.
func (b *Book) Logger(next *slog.Logger) *slog.Logger {
	return slog.New(hiding{slog.NewMultiHandler(next.Handler(), &writer{book: b}), b})
}

// Hide has the text of every later record pass through mask.
func (b *Book) Hide(mask func(string) string) { b.mask.Store(&mask) }

type hiding struct {
	slog.Handler
	book *Book
}

func (h hiding) WithAttrs(attrs []slog.Attr) slog.Handler {
	return hiding{h.Handler.WithAttrs(attrs), h.book}
}

func (h hiding) Handle(ctx context.Context, r slog.Record) error {
	mask := h.book.mask.Load()
	if mask == nil {
		return h.Handler.Handle(ctx, r)
	}
	masked := slog.NewRecord(r.Time, r.Level, (*mask)(r.Message), r.PC)
	for a := range r.Attrs {
		if text := a.Value.String(); (*mask)(text) != text {
			a.Value = slog.StringValue((*mask)(text))
		}
		masked.AddAttrs(a)
	}
	return h.Handler.Handle(ctx, masked)
}

func (b *Book) add(l Line) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.lines == nil {
		b.lines = map[string][]Line{}
	}
	b.last = max(b.last+1, uint64(time.Now().UnixMicro()))
	l.Number = b.last
	lines := b.lines[l.Handler]
	b.lines[l.Handler] = append(lines[max(0, len(lines)+1-Kept):], l)
}

// Read returns the last count lines after a number, of one handler or for "" of the whole bus.
func (b *Book) Read(handler string, after uint64, count int) (found []Line) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for name, lines := range b.lines {
		if handler == "" || name == handler {
			first, _ := slices.BinarySearchFunc(lines, after+1, func(l Line, n uint64) int { return cmp.Compare(l.Number, n) })
			found = append(found, lines[max(first, len(lines)-count):]...)
		}
	}
	slices.SortFunc(found, func(a, b Line) int { return cmp.Compare(a.Number, b.Number) })
	return found[max(0, len(found)-count):]
}

type writer struct {
	book  *Book
	attrs []slog.Attr
}

func (w *writer) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelInfo }

func (w *writer) WithAttrs(attrs []slog.Attr) slog.Handler {
	return &writer{w.book, slices.Concat(w.attrs, attrs)}
}

func (w *writer) WithGroup(string) slog.Handler { return w }

func (w *writer) Handle(_ context.Context, r slog.Record) error {
	l := Line{Time: r.Time, Level: strings.ToLower(r.Level.String()), Text: r.Message, Fields: map[string]string{}}
	for _, a := range slices.AppendSeq(slices.Clip(w.attrs), r.Attrs) {
		switch a.Key {
		case "handler":
			l.Handler = a.Value.String()
		case "text":
			l.Text = a.Value.String()
		default:
			l.Fields[a.Key] = a.Value.String()
		}
	}
	w.book.add(l)
	return nil
}
