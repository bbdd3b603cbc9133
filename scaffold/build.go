// Package scaffold writes new handlers and buses, and builds handlers with the
// Go toolchain and the SDK that the binary carries.
package scaffold

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"golang.org/x/mod/modfile"
)

const (
	modulePath = "github.com/waypost-bus/waypost"
	// goVersion is the first release that can export functions from Wasm.
	goVersion = "1.24"
)

// Build compiles the handler in dir to the file out. If out is already up to
// date, Go leaves it alone, which is quick.
func Build(ctx context.Context, dir, out string) error {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	if out, err = filepath.Abs(out); err != nil {
		return err
	}
	if err := checkSource(dir); err != nil {
		return err
	}
	if _, err := exec.LookPath("go"); err != nil {
		return fmt.Errorf("building %s needs Go %s or later on the PATH: install it from https://go.dev/dl, or use a built .wasm file", dir, goVersion)
	}
	scratch, err := os.MkdirTemp("", "waypost-build-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	overlay, err := supplySDK(dir, scratch)
	if err != nil {
		return err
	}

	args := []string{"build", "-buildmode=c-shared", "-buildvcs=false", "-trimpath", "-o", out}
	env := append(os.Environ(), "GOOS=wasip1", "GOARCH=wasm", "CGO_ENABLED=0")
	if overlay != "" {
		args, env = append(args, "-overlay", overlay), append(env, "GOWORK=off")
	}
	cmd := exec.CommandContext(ctx, "go", append(args, ".")...)
	cmd.Dir, cmd.Env = dir, env
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("build %s: %w\n%s", dir, err, bytes.TrimSpace(output))
	}
	return nil
}

func checkSource(dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return fmt.Errorf("%w: give a handler's source folder", err)
	}
	for _, e := range entries {
		if strings.HasSuffix(e.Name(), ".go") {
			return nil
		}
	}
	return fmt.Errorf("%s holds no Go source: start a handler with `waypost new NAME`", dir)
}

// supplySDK lets a folder build when its module does not say where the SDK is,
// or it has no module. It returns the overlay for that, or "" if none is needed.
// The user's files stay as they are, and Go never tries to download the SDK.
func supplySDK(dir, scratch string) (overlay string, err error) {
	path, text, err := findGoMod(dir)
	if err != nil {
		return "", err
	}
	mod, err := modfile.Parse(path, text, nil)
	if err != nil {
		return "", err
	}
	if mod.Module != nil && mod.Module.Mod.Path == modulePath {
		return "", nil
	}
	for _, r := range mod.Replace {
		if r.Old.Path == modulePath {
			return "", nil
		}
	}
	if err := writeSDK(filepath.Join(scratch, sdkFolder)); err != nil {
		return "", err
	}
	// The module records this path. One in scratch would make every build differ.
	const seenAt = "./.waypost-sdk"
	files := map[string]string{}
	err = filepath.WalkDir(filepath.Join(scratch, sdkFolder), func(file string, d fs.DirEntry, err error) error {
		if err == nil && !d.IsDir() {
			files[filepath.Join(filepath.Dir(path), seenAt, file[len(filepath.Join(scratch, sdkFolder)):])] = file
		}
		return err
	})
	err = errors.Join(err, mod.AddRequire(modulePath, "v0.0.0"), mod.AddReplace(modulePath, "", seenAt, ""))
	if err != nil {
		return "", err
	}
	if text, err = mod.Format(); err != nil {
		return "", err
	}
	goMod, overlay := filepath.Join(scratch, "go.mod.txt"), filepath.Join(scratch, "overlay.json")
	files[path] = goMod
	replace, err := json.Marshal(map[string]any{"Replace": files})
	return overlay, errors.Join(err, os.WriteFile(goMod, text, 0o600), os.WriteFile(overlay, replace, 0o600))
}

// findGoMod returns the go.mod that governs dir, or makes one up.
func findGoMod(dir string) (path string, text []byte, err error) {
	for at := dir; ; at = filepath.Dir(at) {
		path = filepath.Join(at, "go.mod")
		if text, err = os.ReadFile(path); !errors.Is(err, os.ErrNotExist) {
			return path, text, err
		}
		if at == filepath.Dir(at) {
			return filepath.Join(dir, "go.mod"), []byte("module handler\n\ngo " + goVersion + "\n"), nil
		}
	}
}
