package server

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"

	"golang.org/x/time/rate"
)

// logger passes on what an operator needs from the server's log. It keeps a
// fatal error for the caller, where the server's own logger would exit.
type logger struct {
	log   *slog.Logger
	fatal atomic.Pointer[error]
	limit *rate.Limiter // since anyone who can connect can cause an error
}

func newLogger(log *slog.Logger) *logger { return &logger{log: log, limit: rate.NewLimiter(10, 100)} }

func (l *logger) write(level slog.Level, format string, v []any) {
	// The server quotes what it cannot parse, which may be a password or a message.
	text, _, _ := strings.Cut(fmt.Sprintf(format, v...), ": proto=")
	if !strings.Contains(text, "authentication error") && l.limit.Allow() { // the bus logs a refused login itself
		l.log.Log(context.Background(), level, "nats: "+strings.TrimSpace(text))
	}
}

func (l *logger) Fatalf(format string, v ...any) {
	err := fmt.Errorf(format, v...)
	l.fatal.CompareAndSwap(nil, &err)
}

func (l *logger) failure() error {
	if err := l.fatal.Load(); err != nil {
		return *err
	}
	return nil
}

func (l *logger) Errorf(format string, v ...any) { l.write(slog.LevelError, format, v) }

func (l *logger) Warnf(format string, v ...any) {
	if !strings.HasPrefix(format, "Maximum payloads over") { // see MaxPayload
		l.write(slog.LevelWarn, format, v)
	}
}

func (*logger) Noticef(string, ...any) {}
func (*logger) Debugf(string, ...any)  {}
func (*logger) Tracef(string, ...any)  {}
