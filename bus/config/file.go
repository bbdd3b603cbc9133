package config

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// File is the text of a waypost.toml.
type File struct {
	Name string `json:"name"` // for errors
	Dir  string `json:"dir"`  // absolute; what paths are relative to
	Text string `json:"text"`
}

// Read reads a file without looking at what it says.
func Read(path string) (File, error) {
	f, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return File{}, fmt.Errorf("%s: %w: name the file with -c, or write one with `waypost init`", path, fs.ErrNotExist)
	} else if err != nil {
		return File{}, err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(f, unicode.BOMOverride(transform.Nop)), MaxFileSize+1))
	if err != nil {
		return File{}, err
	}
	dir, err := filepath.Abs(filepath.Dir(path))
	return File{Name: path, Dir: dir, Text: string(text)}, err
}

// Path is where the file was read from.
func (f File) Path() string { return filepath.Join(f.Dir, filepath.Base(f.Name)) }

// Config validates the file. If the error is Problems and the file is at least
// TOML, the Config comes too, so that its modules can still be checked.
func (f File) Config() (*Config, error) { return f.ConfigOver(nil) }

// ConfigOver is Config for a file that may have been exported from a running definition.
func (f File) ConfigOver(running Definition) (*Config, error) {
	d, err := f.parse()
	if err != nil {
		return nil, err
	}
	d.unhide(running)
	d.detached = running != nil
	return d.config(readBus(d))
}

// Load is Read and then Config.
func Load(path string) (*Config, error) {
	f, err := Read(path)
	if err != nil {
		return nil, err
	}
	return f.Config()
}

// Listen reads only where and how the file's bus listens, so that a client needs
// neither the bus's environment nor the rest of the file to be right.
func (f File) Listen() (b Bus, err error) {
	d, err := f.parse()
	if err != nil {
		return b, err
	}
	b.readListen(d.table("bus"))
	b.readMembers(d)
	return b, d.err()
}

// Modules reads only which module each handler has, for a client that sends the
// file to a bus: the rest is for the bus to check, in its own environment.
func (f File) Modules() (*Config, error) {
	d, err := f.parse()
	if err != nil {
		return nil, err
	}
	c := &Config{Handlers: map[string]*Handler{}}
	for _, t := range d.tables("handler") {
		h := &Handler{Name: t.ownName()}
		h.readModule(t)
		c.Handlers[h.Name] = h
	}
	return c, d.err()
}
