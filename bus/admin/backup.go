package admin

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/waypost-bus/waypost/bus/backup"
	"github.com/waypost-bus/waypost/bus/config"
	"github.com/waypost-bus/waypost/bus/engine"
	"github.com/waypost-bus/waypost/bus/login"
)

// Backup returns the next piece of a backup. With no ID, it starts one.
const Backup Operation[BackupRequest, BackupPiece] = "backup"

// downloadLife is how long a backup waits for its reader, since nothing is purged meanwhile.
const downloadLife = 30 * time.Second

// BackupRequest with Cancel ends a backup early.
type BackupRequest struct {
	ID     string `json:"id,omitempty"`
	Cancel bool   `json:"cancel,omitempty"`
}

// BackupPiece is the last if it is shorter than PieceSize. Its progress counts messages.
type BackupPiece struct {
	Piece
	Progress
}

// download is the one backup in progress.
type download struct {
	mu     sync.Mutex
	id     string
	pipe   *io.PipeReader
	expiry *time.Timer
	meter  *meter
	ended  chan struct{}
}

func (s *Service) backup(ctx context.Context, req BackupRequest) (out BackupPiece, err error) {
	d := &s.download
	d.mu.Lock()
	defer d.mu.Unlock()
	if req.ID == "" {
		if err := s.record(ctx, "backup", func() error { return s.startBackup(ctx) }); err != nil {
			return out, err
		}
	} else if req.ID != d.id {
		return out, errors.New("the backup was given up, or the bus has restarted: try again")
	}
	if !req.Cancel {
		d.expiry.Stop()
		out.ID, out.Data = d.id, make([]byte, PieceSize)
		var n int
		if n, err = io.ReadFull(d.pipe, out.Data); err == io.EOF || err == io.ErrUnexpectedEOF { //nolint:errorlint // a wrapped one is the writer's failure
			err = nil
		}
		out.Data, out.Done, out.Total = out.Data[:n], d.meter.done.Load(), d.meter.total.Load()
		d.expiry.Reset(downloadLife)
	}
	if len(out.Data) < PieceSize {
		d.expiry.Stop()
		_ = d.pipe.Close()
		<-d.ended
	}
	return out, err
}

// startBackup needs download.mu held.
func (s *Service) startBackup(ctx context.Context) error {
	if s.engine.Store.Frozen() {
		return errors.New("another backup is being taken: try again when it is done")
	}
	done, err := s.gatherAll(ctx)
	if err != nil {
		return err
	}
	m := backup.Manifest{Bus: s.bus.Name}
	snap, err := s.engine.Snapshot(ctx, func(setup *engine.Setup, paused []string) {
		m.Time, m.Revision = time.Now().UTC(), s.history.Current().Number
		m.Definition, m.Releasing, m.Paused = setup.Config.Definition, setup.Releasing, paused
	})
	if err != nil {
		done()
		return err
	}
	m.Messages = snap.Count()
	r, w := io.Pipe()
	giveUp := func() { _ = r.CloseWithError(errors.New("the backup was given up")) }
	d, progress, ended := &s.download, &meter{}, make(chan struct{})
	progress.total.Store(int64(m.Messages))
	d.id, d.pipe, d.expiry, d.meter, d.ended = rand.Text(), r, time.AfterFunc(downloadLife, giveUp), progress, ended
	s.running.Go(func() {
		defer close(ended)
		defer done()
		defer snap.Close()
		defer context.AfterFunc(s.life, giveUp)()
		m.Definition = m.Definition.WithKeys(hashed)
		_ = w.CloseWithError(backup.Write(s.life, w, m, s.history.Module, snap, func(n int) { progress.done.Add(int64(n)) }))
	})
	return nil
}

// gatherAll has this member hold every point until done.
func (s *Service) gatherAll(ctx context.Context) (done func(), err error) {
	if s.cluster == nil {
		return func() {}, nil
	}
	if done, err = s.exclusively(ctx); err != nil {
		return nil, err
	}
	missing, err := s.engine.Gather(ctx)
	if err = cmp.Or(err, engine.OutOfReach(missing)); err != nil {
		done()
		return nil, fmt.Errorf("the backup would not be whole: %w", err)
	}
	return done, nil
}

// hashed keeps out of a backup the passwords that the bus needs only to check.
func hashed(t config.Table, key string) string {
	if password := plainPassword(t); key == "password" && password != "" {
		hash, _ := login.Hash(password) // its length has been checked
		return strconv.Quote(hash)
	}
	return t.Keys[key]
}

// plainPassword is "" unless the table has one written out.
func plainPassword(t config.Table) string {
	if text := t.Keys.Text("password"); !config.IsHash(text) && len(config.Variables(text)) == 0 {
		return strings.ReplaceAll(text, "$${", "${")
	}
	return ""
}

// unhashed undoes hashed where the bus or its file has the same password. That
// user then stays connected, and counts as the same worker of a hook.
func (s *Service) unhashed(def config.Definition) config.Definition {
	known := []config.Definition{s.history.Current().Definition}
	if cfg, _ := s.ownFile(); cfg != nil {
		known = append(known, cfg.Definition)
	}
	return def.WithKeys(func(t config.Table, key string) string {
		for _, other := range known {
			if own, _ := other.Find(t.Kind, t.Name); key == "password" && plainPassword(own) != "" && login.IsHashOf(t.Keys.Text(key), plainPassword(own)) {
				return own.Keys[key]
			}
		}
		return t.Keys[key]
	})
}
