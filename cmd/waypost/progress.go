package main

import (
	"fmt"
	"os"
	"time"

	"github.com/dustin/go-humanize"
)

// progress tells of long work on stderr: in place on a terminal, else a line a second.
type progress struct {
	next  time.Time
	shown bool
}

func newProgress() *progress { return &progress{next: time.Now().Add(300 * time.Millisecond)} }

func (p *progress) show(done, total int64, format string, args ...any) {
	if time.Now().Before(p.next) {
		return
	}
	text := fmt.Sprintf(format, args...)
	if total > 0 {
		text = fmt.Sprintf("%3d%%  %s", 100*min(done, total)/total, text)
	}
	if info, err := os.Stderr.Stat(); err == nil && info.Mode()&os.ModeCharDevice != 0 {
		p.next, p.shown = time.Now().Add(100*time.Millisecond), true
		fmt.Fprintf(os.Stderr, "\r%s\x1b[K", text)
	} else {
		p.next = time.Now().Add(time.Second)
		fmt.Fprintln(os.Stderr, text)
	}
}

func (p *progress) end() {
	if p.shown {
		fmt.Fprint(os.Stderr, "\r\x1b[K")
	}
	p.shown = false
}

func messages[N int | int64](n N) string {
	if n == 1 {
		return "1 message"
	}
	return humanize.Comma(int64(n)) + " messages"
}
