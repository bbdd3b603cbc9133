//go:build peers

package peers

import (
	"os"
	"os/exec"
	"testing"

	. "github.com/waypost-bus/waypost/internal/testbus"
)

func TestStockNodeClient(t *testing.T) {
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS("node")); err != nil {
		t.Fatal(err)
	}
	secure := RunSecure(t, "[[queue]]\nname = \"orders\"\n[[queue]]\nname = \"vault\"\n"+Admin+User("shop", `send = ["orders"]`, `receive = ["orders"]`))
	secure.Write("revoked.toml", "[[queue]]\nname = \"orders\"\n[[queue]]\nname = \"vault\"\n"+Admin+User("shop"))
	url := Run(t, Binary(t), Folder(t, Probe+"[[queue]]\nname = \"in\"\nmediation = \"probe\"\n")).URL(t)
	for _, args := range [][]string{
		{"npm", "install", "--no-audit", "--no-fund", "--ignore-scripts"},
		{"node", "client.js", url},
		{"node", "user.js", secure.Address, secure.Dir, Binary(t)},
	} {
		cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
		cmd.Dir = dir
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", args[0], err, out)
		}
	}
	Connect(t, url).WaitEmpty()
}
