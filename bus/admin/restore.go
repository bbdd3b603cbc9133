package admin

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/waypost-bus/waypost/bus/backup"
	"github.com/waypost-bus/waypost/bus/loader"
	"github.com/waypost-bus/waypost/bus/message"
	"github.com/waypost-bus/waypost/bus/plan"
	"github.com/waypost-bus/waypost/bus/revision"
	"github.com/waypost-bus/waypost/bus/store"
	"github.com/waypost-bus/waypost/runtime/kv"
)

// Restore replaces the definition and every message and key with those of a backup.
const Restore Operation[RestoreRequest, Changed] = "restore"

// RestoreRequest is refused without Discard if the bus holds any message or key.
type RestoreRequest struct {
	Upload  string `json:"upload"`
	Discard bool   `json:"discard"`
}

// restoring is where the backup stays until it is all in, so that a start can finish the job.
func (s *Service) restoring() string { return filepath.Join(s.bus.Data, "restoring") }

func (s *Service) removeRestored() { _ = os.Remove(s.restoring()) }

func (s *Service) readRestoring(r backup.Reader) error {
	f, err := os.Open(s.restoring())
	if err != nil {
		return err
	}
	defer f.Close()
	return r.Read(f)
}

func (s *Service) restore(ctx context.Context, req RestoreRequest) (out Changed, err error) {
	done, err := s.exclusively(ctx)
	if err != nil {
		return out, err
	}
	defer done()
	if err := s.uploads.use(req.Upload, func(path string) error { return store.RenameDurably(path, s.restoring()) }); err != nil {
		return out, err
	}
	defer func() {
		if interrupted, err := s.history.Interrupted(ctx); err == nil && !interrupted && ctx.Err() == nil { // else the next start may need it
			s.removeRestored()
		}
	}()
	m, modules, count, err := s.checkBackup()
	if err != nil {
		return out, err
	}
	if buckets := s.engine.Store.KV.Names(); len(buckets) > 0 && !req.Discard {
		return out, fmt.Errorf("bucket %q has keys: restore to an empty bus, or give them up with --discard", buckets[0])
	}
	meterOf(ctx).total.Store(int64(count))
	summary := fmt.Sprintf("restore %s as of %s", m.Bus, m.Time.Format(time.RFC3339))
	out, err = s.change(ctx, change{
		Revision: revision.Revision{Summary: summary, Definition: s.unhashed(m.Definition), Releasing: m.Releasing, Discard: req.Discard, Restore: true},
		title:    "the backup's definition", modules: modules,
		refill: func(life context.Context) ([]string, error) {
			return s.refill(context.WithValue(life, meterKey{}, meterOf(ctx)))
		},
	})
	out.Notes = append(out.Notes, "restored "+english.Plural(count, "message", ""))
	return out, err
}

// checkBackup reads all of it first, since nothing can refuse it once it is committed.
func (s *Service) checkBackup() (m backup.Manifest, modules loader.Modules, count int, err error) {
	modules, points := loader.Modules{}, map[message.Point]bool{}
	err = s.readRestoring(backup.Reader{
		Manifest: func(found backup.Manifest) (err error) {
			m = found
			if m.Definition, err = m.Definition.Canonical("the backup's definition", s.bus, s.file.Dir); err != nil {
				return err
			}
			cfg, err := m.Definition.Config("the backup's definition", s.bus, s.file.Dir)
			if err == nil {
				for _, spec := range plan.New(cfg, nil, m.Releasing...).Points() {
					points[spec.Name] = true
				}
			}
			return err
		},
		Module: func(digest string, wasm []byte) { modules[digest] = wasm },
		Messages: func(point message.Point, entries []message.Entry) error {
			count += len(entries)
			return store.CheckLoad(point, entries, points)
		},
		IDs: store.CheckIDs,
	})
	return m, modules, count, err
}

func (s *Service) refill(ctx context.Context) (paused []string, err error) {
	progress := meterOf(ctx)
	progress.done.Store(0)
	err = s.readRestoring(backup.Reader{
		Manifest: func(m backup.Manifest) error { paused = m.Paused; return nil },
		Messages: func(point message.Point, entries []message.Entry) error {
			defer progress.done.Add(int64(len(entries)))
			return s.engine.Store.Load(ctx, point, entries)
		},
		IDs: func(ids []byte) error { return s.engine.Store.LoadIDs(ctx, ids) },
		KV:  func(writes []kv.Write) error { return s.engine.Store.KV.Load(ctx, writes) },
	})
	return paused, err
}
