package runtime

import (
	"bytes"
	"log/slog"
	"strings"
	"sync/atomic"

	"golang.org/x/time/rate"

	"github.com/waypost-bus/waypost/sdk/abi"
)

// Limits on what one handler prints.
const (
	logLinesPerSecond = 100
	logBurst          = 200
	maxLogLine        = 2 << 10
	keptOutput        = 32 << 10 // enough for the longest stack that Go prints
)

// logLimiter passes a handler's lines to the log at a bounded rate.
type logLimiter struct {
	log     *slog.Logger
	rate    *rate.Limiter
	dropped atomic.Int64
}

func newLogLimiter(log *slog.Logger) *logLimiter {
	return &logLimiter{log: log, rate: rate.NewLimiter(logLinesPerSecond, logBurst)}
}

// line logs what was printed while the message with these headers was in hand.
func (l *logLimiter) line(text []byte, header abi.Header) bool {
	if !l.rate.Allow() {
		l.dropped.Add(1)
		return false
	}
	attrs := []any{"text", string(text)}
	if id := header.Get(abi.IDHeader); id != "" {
		attrs = append(attrs, "id", id)
	}
	if n := l.dropped.Swap(0); n > 0 {
		attrs = append(attrs, "lines_dropped", n)
	}
	l.log.Info("handler output", attrs...)
	return true
}

// output is a guest's stdout or stderr.
type output struct {
	in     *instance
	line   []byte // not yet ended
	keep   bool
	recent []byte // if keep: the end of what this call wrote
}

func (o *output) Write(p []byte) (int, error) {
	o.in.checkTime() // one fd_write can hold millions of buffers
	if o.keep {
		if len(o.recent) > 2*keptOutput {
			o.recent = append(o.recent[:0], tail(o.recent, keptOutput)...)
		}
		o.recent = append(o.recent, tail(p, keptOutput)...)
	}
	for rest := p; len(rest) > 0; {
		part, after, ended := bytes.Cut(rest, []byte{'\n'})
		o.line = append(o.line, part[:min(len(part), maxLogLine-len(o.line))]...)
		if rest = after; ended && !o.flush() {
			o.in.handler.logs.dropped.Add(int64(bytes.Count(rest, []byte{'\n'})))
			break
		}
	}
	return len(p), nil
}

func tail(b []byte, n int) []byte { return b[max(0, len(b)-n):] }

// flush logs the line in hand, and reports whether there is room for more.
func (o *output) flush() bool {
	if len(o.line) == 0 {
		return true
	}
	ok := o.in.handler.logs.line(o.line, o.in.call.Header)
	o.line = o.line[:0]
	return ok
}

// crashReport returns the message and stack of a guest's panic, if it printed one.
func (o *output) crashReport() string {
	text := "\n" + string(o.recent)
	for _, mark := range []string{"\npanic: ", "\nfatal error: ", "panic: "} {
		if at := strings.LastIndex(text, mark); at >= 0 {
			report := strings.TrimSpace(text[at:])
			return report[:min(len(report), MaxDetail)]
		}
	}
	return ""
}
