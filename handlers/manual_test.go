package handlers_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/waypost-bus/waypost/bus/config"
	"github.com/waypost-bus/waypost/handlers"
)

var update = flag.Bool("update", false, "rewrite the generated part of docs/stock.md")

func TestManualIsCurrent(t *testing.T) {
	const (
		page   = "../docs/stock.md"
		marker = "<!-- The rest is made by: go test ./handlers -run TestManualIsCurrent -update -->\n"
	)
	have, err := os.ReadFile(page)
	if err != nil {
		t.Fatal(err)
	}
	want, _, found := strings.Cut(string(have), marker)
	if !found {
		t.Fatalf("%s lacks the line %s", page, marker)
	}
	want += marker
	for _, stock := range handlers.All {
		want += "\n" + stock.Manual()
	}
	if *update {
		if err := os.WriteFile(page, []byte(want), 0o600); err != nil {
			t.Fatal(err)
		}
	} else if string(have) != want {
		t.Errorf("%s is stale: run this test with -update", page)
	}
}

func TestManualExamplesAreValid(t *testing.T) {
	for _, stock := range handlers.All {
		file := filepath.Join(t.TempDir(), "waypost.toml")
		if err := os.WriteFile(file, fmt.Appendf(nil, "[[handler]]\nname = 'h'\nstock = %q\n[handler.properties]\n%s\n", stock.Name, stock.Example), 0o600); err != nil {
			t.Fatal(err)
		}
		cfg, err := config.Load(file)
		if err != nil {
			t.Fatal(err)
		}
		use := handlers.Use{Properties: cfg.Handlers["h"].Properties, Granted: func(_, _ string) bool { return true }, Resolve: func(string) error { return nil }}
		for name := range use.Properties {
			use.Own = append(use.Own, name)
		}
		if err := stock.Check(use); err != nil {
			t.Errorf("%s: %v", stock.Name, err)
		}
	}
}
