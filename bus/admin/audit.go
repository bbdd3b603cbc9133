package admin

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"time"
)

// GetAudit returns a page of the record of changes, oldest first.
const GetAudit Operation[AuditRequest, AuditPage] = "audit"

const (
	auditPage = 2000
	maxAction = 500
	// unfinished is the outcome of a change that still runs, or that a crash cut short.
	unfinished = "unfinished"
	// Those who are not users.
	byFile, byAnyone = "(file)", "(anonymous)"
)

// AuditRequest asks for the last Count entries, or those before a page's Earlier.
type AuditRequest struct {
	Before uint64 `json:"before,omitempty"`
	Count  int    `json:"count,omitempty"`
}

// AuditPage has an Earlier of 0 if it starts the record.
type AuditPage struct {
	Entries []Audited `json:"entries"`
	Earlier uint64    `json:"earlier"`
}

// Audited is one change to the bus, or one copy of it.
type Audited struct {
	Time    time.Time `json:"time"`
	User    string    `json:"user"`
	Action  string    `json:"action"`
	Outcome string    `json:"outcome"`

	key string
}

// author is who asks for an operation.
func author(ctx context.Context) string {
	if u := userOf(ctx); u != nil {
		return cmp.Or(u.Name, byAnyone)
	}
	return byFile
}

// begin records a change before it is made, so that no crash can hide it.
func (s *Service) begin(ctx context.Context, format string, args ...any) (*Audited, error) {
	a := &Audited{Time: time.Now().UTC(), User: author(ctx), Action: fmt.Sprintf("%.*s", maxAction, fmt.Sprintf(format, args...)), Outcome: unfinished, key: rand.Text()}
	if err := s.write(ctx, a); err != nil {
		return nil, fmt.Errorf("nothing was done, since it could not be recorded: %w", err)
	}
	return a, nil
}

// finish records how a change ended, and passes err on.
func (s *Service) finish(ctx context.Context, a *Audited, err error, format string, args ...any) error {
	if a.Outcome = fmt.Sprintf(format, args...); err != nil {
		a.Outcome = fmt.Sprintf("%s; failed: %.200s", a.Outcome, s.mask(err.Error()))
	}
	s.log.Info(a.Action, "user", a.User, "outcome", a.Outcome)
	if err := s.write(context.WithoutCancel(ctx), a); err != nil {
		s.log.Error("an outcome is not recorded", "error", err)
	}
	return err
}

// record makes a change that is whole or not at all.
func (s *Service) record(ctx context.Context, action string, do func() error) error {
	a, err := s.begin(ctx, "%s", action)
	if err != nil {
		return err
	}
	if err = do(); err != nil {
		return s.finish(ctx, a, err, "not done")
	}
	return s.finish(ctx, a, nil, "done")
}

func (s *Service) write(ctx context.Context, a *Audited) error {
	entry, _ := json.Marshal(a)
	return s.engine.Store.Audit.Put(ctx, a.key, entry)
}

func (s *Service) getAudit(ctx context.Context, req AuditRequest) (page AuditPage, err error) {
	if req.Count < 1 || req.Count > auditPage {
		req.Count = auditPage
	}
	entries, earlier, err := s.engine.Store.Audit.Before(ctx, req.Before, req.Count)
	page = AuditPage{Entries: make([]Audited, len(entries)), Earlier: earlier}
	for i := range entries {
		err = cmp.Or(err, json.Unmarshal(entries[i], &page.Entries[i]))
	}
	return page, err
}
