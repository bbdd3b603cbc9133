package bus

import (
	"context"
	"fmt"
	"hash/maphash"
	"io/fs"
	"path/filepath"
	"strings"
	"time"

	"github.com/waypost-bus/waypost/bus/admin"
	"github.com/waypost-bus/waypost/bus/config"
	"github.com/waypost-bus/waypost/bus/flow"
	"github.com/waypost-bus/waypost/scaffold"
)

const watchEvery = 150 * time.Millisecond

// watcher looks at files' sizes and times. Unlike file events, that holds however an editor saves.
type watcher struct {
	file  config.File
	data  string
	paths []string
	seed  maphash.Seed
}

func newWatcher(file config.File, data string) *watcher {
	w := &watcher{file: file, data: data, seed: maphash.MakeSeed()}
	w.follow(file)
	return w
}

// follow keeps the paths that it has if the file cannot be read just now.
func (w *watcher) follow(file config.File) {
	if cfg, _ := file.Modules(); cfg != nil {
		w.paths = []string{file.Path()}
		for _, h := range cfg.Handlers {
			w.paths = append(w.paths, h.Module)
		}
	}
}

func (w *watcher) fingerprint() (sum uint64) {
	for _, root := range w.paths {
		root, _ = filepath.EvalSymlinks(root)
		_ = filepath.WalkDir(root, func(path string, d fs.DirEntry, err error) error {
			if err != nil {
				return nil //nolint:nilerr // a missing file has a fingerprint too
			}
			ignored := path != root && (strings.HasPrefix(d.Name(), ".") || path == w.data || d.Name() == "Cargo.lock" ||
				d.Name() == "target" && scaffold.IsRust(filepath.Dir(path)))
			if info, err := d.Info(); d.IsDir() && ignored {
				return fs.SkipDir
			} else if err == nil && !d.IsDir() && !ignored {
				sum += maphash.String(w.seed, fmt.Sprint(path, info.Size(), info.ModTime().UnixNano()))
			}
			return nil
		})
	}
	return sum
}

// run applies each save, as a start would. applied is the fingerprint from before the start.
func (w *watcher) run(ctx context.Context, b *Bus, applied uint64) {
	for seen := applied; flow.Sleep(ctx, watchEvery) == nil; {
		now := w.fingerprint()
		if settled := now == seen; !settled || now == applied {
			seen = now
			continue
		}
		file, err := config.Read(w.file.Path())
		if file.Name = w.file.Name; err == nil {
			w.follow(file)
		}
		if applied = w.fingerprint(); err == nil {
			_, err = b.admin.Reload(ctx, file, admin.Start{})
		}
		if err != nil && ctx.Err() == nil {
			for line := range strings.Lines(err.Error()) {
				b.log.Error("not applied", "error", strings.TrimSpace(line))
			}
		}
	}
}
