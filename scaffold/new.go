package scaffold

import (
	"bytes"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"text/template"

	"github.com/waypost-bus/waypost"
)

const (
	// sdkFolder is where a new handler keeps its copy of the SDK.
	sdkFolder = ".waypost"
	// FirstHandler is the handler, and its folder, that NewBus writes.
	FirstHandler = "stamp"
)

//go:embed templates
var templates embed.FS

// NewHandler writes a Go handler with a test into dir, which must be new or empty.
func NewHandler(dir string) error {
	if entries, err := os.ReadDir(dir); len(entries) > 0 {
		return fmt.Errorf("%s already exists and is not empty: choose another name", dir)
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, name := range []string{"handler.go", "handler_test.go", "go.mod"} {
		if err := render(dir, name); err != nil {
			return err
		}
	}
	return writeSDK(filepath.Join(dir, sdkFolder))
}

// NewBus writes a waypost.toml with one mediated queue, and its handler.
func NewBus(dir string) error {
	config := filepath.Join(dir, "waypost.toml")
	if _, err := os.Lstat(config); err == nil {
		return fmt.Errorf("%s already exists: choose another folder", config)
	}
	if err := NewHandler(filepath.Join(dir, FirstHandler)); err != nil {
		return err
	}
	return render(dir, "waypost.toml")
}

func render(dir, name string) error {
	t, err := template.ParseFS(templates, "templates/"+name+".tmpl")
	if err != nil {
		return err
	}
	var text bytes.Buffer
	err = t.Execute(&text, map[string]string{
		"Name": filepath.Base(dir), "Handler": FirstHandler, "Module": modulePath, "SDK": sdkFolder, "Go": goVersion,
	})
	if err != nil {
		return err
	}
	return writeFile(filepath.Join(dir, name), text.Bytes())
}

func writeSDK(dir string) error {
	err := fs.WalkDir(waypost.SDK, ".", func(path string, d fs.DirEntry, err error) error {
		if err != nil || d.IsDir() || strings.HasSuffix(path, "_test.go") {
			return err
		}
		text, err := waypost.SDK.ReadFile(path)
		return errors.Join(err, writeFile(filepath.Join(dir, path), text))
	})
	return errors.Join(err, writeFile(filepath.Join(dir, "go.mod"), []byte("module "+modulePath+"\n\ngo "+goVersion+"\n")))
}

func writeFile(path string, text []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	return os.WriteFile(path, text, 0o666)
}
