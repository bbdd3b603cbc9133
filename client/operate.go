package client

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"

	"github.com/nats-io/nats.go"

	"github.com/waypost-bus/waypost/bus/admin"
	"github.com/waypost-bus/waypost/bus/config"
	"github.com/waypost-bus/waypost/bus/loader"
)

// Applying reads or builds a file's modules, uploads those that the bus lacks,
// and returns the request that applies it.
func Applying(ctx context.Context, nc *nats.Conn, file config.File, l loader.Loader) (admin.ApplyRequest, error) {
	req := admin.ApplyRequest{File: file, Modules: map[string]admin.ModuleRef{}}
	cfg, err := file.Modules()
	if err != nil {
		return req, err
	}
	modules, err := l.Read(ctx, cfg)
	if err != nil {
		return req, err
	}
	stored, err := admin.ListModules.Call(ctx, nc, admin.None{})
	for name, h := range cfg.Handlers {
		if err != nil || h.Digest == "" {
			continue
		}
		ref := admin.ModuleRef{Digest: h.Digest}
		if !slices.Contains(stored, h.Digest) {
			ref.Upload, err = admin.Send(ctx, nc, bytes.NewReader(modules[h.Digest]))
			stored = append(stored, h.Digest)
		}
		req.Modules[name] = ref
	}
	return req, err
}

// Repair repeats a repair until it is done, and returns the sum of its steps,
// which progress is told after each. A step that has begun is waited for, so that the count is true.
func Repair(ctx context.Context, nc *nats.Conn, req admin.RepairRequest, progress func(admin.Repaired)) (total admin.Repaired, err error) {
	total.Left = map[string]int{}
	for total.More = true; total.More && err == nil; err = errors.Join(err, ctx.Err()) {
		var step admin.Repaired
		step, err = admin.Repair.Call(context.WithoutCancel(ctx), nc, req)
		step.Seen += total.Seen
		total.Step, total.Count, req.After = step.Step, total.Count+step.Count, step.Next
		for reason, n := range step.Left {
			total.Left[reason] += n
		}
		progress(total)
	}
	return total, err
}

// Backup writes a whole backup to w, and returns how many messages it holds.
func Backup(ctx context.Context, nc *nats.Conn, w io.Writer, progress func(admin.Progress)) (messages int64, err error) {
	var piece admin.BackupPiece
	calls := context.WithoutCancel(ctx)
	for more := true; more; more = len(piece.Data) == admin.PieceSize {
		if piece, err = admin.Backup.Call(calls, nc, admin.BackupRequest{ID: piece.ID}); err != nil {
			return 0, err
		}
		if _, err = w.Write(piece.Data); err != nil || ctx.Err() != nil {
			_, _ = admin.Backup.Call(calls, nc, admin.BackupRequest{ID: piece.ID, Cancel: true}) // else it times out
			return 0, errors.Join(err, ctx.Err())
		}
		progress(piece.Progress)
	}
	return piece.Done, nil
}
