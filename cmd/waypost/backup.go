package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/dustin/go-humanize"
	"github.com/nats-io/nats.go"
	"github.com/urfave/cli/v2"

	"github.com/waypost-bus/waypost/bus/admin"
	"github.com/waypost-bus/waypost/bus/backup"
	"github.com/waypost-bus/waypost/bus/store"
	"github.com/waypost-bus/waypost/client"
)

func backupCommand() *cli.Command {
	return &cli.Command{
		Name: "backup", Usage: "copy the running bus to a file, as it is at one moment", ArgsUsage: "FILE",
		Flags: serverFlags(), Action: onBus(1, 1, takeBackup),
	}
}

// peekBackup reads only as far as shows that a file is a backup.
func peekBackup(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	if err := (backup.Reader{Manifest: func(backup.Manifest) error { return io.EOF }}).Read(f); err != io.EOF { //nolint:errorlint // its own, unwrapped
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

func takeBackup(c *cli.Context, nc *nats.Conn) error {
	path := c.Args().First()
	if info, err := os.Stat(path); err == nil && (!info.Mode().IsRegular() || info.Size() > 0 && errors.Is(peekBackup(path), backup.ErrNotBackup)) {
		return fmt.Errorf("%s exists and is not a backup: choose another name", path)
	}
	// An earlier backup stays until this one is whole.
	f, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".part-")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	bar := newProgress()
	count, err := client.Backup(c.Context, nc, f, func(p admin.Progress) { bar.show(p.Done, p.Total, "copied %s", messages(p.Done)) })
	bar.end()
	size, _ := f.Seek(0, io.SeekCurrent)
	if err := errors.Join(err, f.Close()); err != nil {
		return err
	}
	if err := store.RenameDurably(f.Name(), path); err != nil {
		return err
	}
	fmt.Printf("%s holds %s in %s\n", path, messages(count), humanize.IBytes(uint64(size)))
	return nil
}

func restoreCommand() *cli.Command {
	return &cli.Command{
		Name: "restore", Usage: "make the running bus equal to a backup", ArgsUsage: "FILE",
		Flags: changeFlags(&cli.BoolFlag{Name: "discard", Usage: "delete the messages that the bus holds now"}),
		Action: onBus(1, 1, func(c *cli.Context, nc *nats.Conn) error {
			if err := peekBackup(c.Args().First()); err != nil {
				return err
			}
			f, err := os.Open(c.Args().First())
			if err != nil {
				return err
			}
			defer f.Close()
			r := &uploading{File: f, bar: newProgress()}
			id, err := admin.Send(c.Context, nc, r)
			if r.bar.end(); err != nil {
				return err
			}
			return change(c, nc, admin.Restore, admin.RestoreRequest{Upload: id, Discard: c.Bool("discard")})
		}),
	}
}

type uploading struct {
	*os.File
	bar  *progress
	done int64
}

func (u *uploading) Read(p []byte) (int, error) {
	if info, err := u.Stat(); err == nil {
		u.bar.show(u.done, info.Size(), "uploaded %s", humanize.IBytes(uint64(u.done)))
	}
	n, err := u.File.Read(p)
	u.done += int64(n)
	return n, err
}
