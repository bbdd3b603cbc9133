package scaffold

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

const (
	rustTarget   = "wasm32-unknown-unknown"
	rustManifest = "Cargo.toml"
)

// IsRust reports whether dir is a crate.
func IsRust(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, rustManifest))
	return err == nil
}

func buildRust(ctx context.Context, dir, out string) error {
	if _, err := exec.LookPath("cargo"); err != nil {
		return fmt.Errorf("building %s needs cargo on the PATH: install Rust from https://rustup.rs, or use a built .wasm file", dir)
	}
	var problems bytes.Buffer
	cmd := exec.CommandContext(ctx, "cargo", "build", "--release", "--lib", "--target", rustTarget, "--message-format", "json-render-diagnostics")
	cmd.Dir, cmd.Stderr = dir, &problems
	events, err := cmd.Output()
	if bytes.Contains(problems.Bytes(), []byte("target may not be installed")) {
		return fmt.Errorf("building %s needs Rust's Wasm target: run `rustup target add %s`", dir, rustTarget)
	} else if err != nil {
		return fmt.Errorf("build %s: %w\n%s", dir, err, bytes.TrimSpace(problems.Bytes()))
	}
	module := "" // the crate itself is built last
	for line := range bytes.Lines(events) {
		var event struct{ Filenames []string }
		_ = json.Unmarshal(line, &event) // a build script may print anything
		for _, name := range event.Filenames {
			if strings.HasSuffix(name, ".wasm") {
				module = name
			}
		}
	}
	if module == "" {
		return fmt.Errorf(`%s makes no module: add crate-type = ["cdylib"] under [lib] in its %s`, dir, rustManifest)
	}
	wasm, err := os.ReadFile(module)
	if err != nil {
		return err
	}
	return writeFile(out, wasm)
}
