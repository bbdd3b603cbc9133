package server

import (
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
)

// logger passes on what an operator needs from the server's log. It keeps a
// fatal error for the caller, where the server's own logger would exit.
type logger struct {
	log   *slog.Logger
	fatal atomic.Pointer[error]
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

func (l *logger) Errorf(format string, v ...any) {
	l.log.Error("nats: " + strings.TrimSpace(fmt.Sprintf(format, v...)))
}

func (l *logger) Warnf(format string, v ...any) {
	if !strings.HasPrefix(format, "Maximum payloads over") { // see MaxPayload
		l.log.Warn("nats: " + strings.TrimSpace(fmt.Sprintf(format, v...)))
	}
}

func (*logger) Noticef(string, ...any) {}
func (*logger) Debugf(string, ...any)  {}
func (*logger) Tracef(string, ...any)  {}
