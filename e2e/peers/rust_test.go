//go:build peers

package peers

import (
	"os/exec"
	"path/filepath"
	"testing"

	. "github.com/waypost-bus/waypost/internal/testbus"
	"github.com/waypost-bus/waypost/internal/testguest"
)

func TestNewRustHandler(t *testing.T) {
	waypost, dir := Binary(t), t.TempDir()
	t.Setenv("WAYPOST_CACHE", testguest.Cache())
	for _, step := range []struct {
		args []string
		want string
	}{
		{[]string{waypost, "new", "--lang", "rust", "My.check"}, "cargo test"},
		{[]string{"cargo", "test", "--offline", "--manifest-path", "My.check/Cargo.toml"}, "1 passed"},
		{[]string{waypost, "build", "My.check"}, "My.check.wasm"},
		{[]string{waypost, "try", "My.check.wasm", "{}"}, "Checked-By"},
		{[]string{waypost, "try", "My.check", "{}"}, "Checked-By"},
	} {
		cmd := exec.CommandContext(t.Context(), step.args[0], step.args[1:]...)
		cmd.Dir = dir
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v\n%s", step.args, err, out)
		}
		Contains(t, string(out), step.want)
	}
}

func TestRustAndGoMakeTheSameEdit(t *testing.T) {
	t.Setenv("CARGO_TARGET_DIR", filepath.Join(testguest.Cache(), "cargo"))
	t.Setenv("WAYPOST_CACHE", testguest.Cache())
	for _, source := range []string{"edit", "edit-rust"} {
		body := `{"id":"a,\"}","card":"4111","items":[{"card":1},[2,3]]}`
		out, err := exec.CommandContext(t.Context(), Binary(t), "try", filepath.Join(testguest.Root(), "bench", source), body).CombinedOutput()
		if err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		Contains(t, string(out), `+ body {"id":"a,\"}","items":[{"card":1},[2,3]],"status":"seen"}`)
	}
}
