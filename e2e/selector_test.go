package e2e

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	. "github.com/waypost-bus/waypost/internal/testbus"
)

var selectorCases = flag.String("selectors", "", "a file of JMS selector cases to run through `waypost match`")

func TestOutsideSelectorCases(t *testing.T) {
	if *selectorCases == "" {
		t.Skip("no -selectors file")
	}
	text, err := os.ReadFile(*selectorCases)
	if err != nil {
		t.Fatal(err)
	}
	var file struct {
		Cases []struct {
			Selector, Expected string
			Properties         map[string]struct {
				Type  string
				Value any
			}
		}
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(&file); err != nil || len(file.Cases) == 0 {
		t.Fatalf("no cases: %v", err)
	}
	for _, c := range file.Cases {
		args, types := []string{"match", c.Selector}, "Bus-Types="
		for name, p := range c.Properties {
			if name == "JMSMessageID" {
				name = "Bus-Id"
			}
			args, types = append(args, "-H", fmt.Sprint(name, "=", p.Value)), types+name+"="+p.Type+","
		}
		cmd := exec.Command(Binary(t), append(args, "-H", types)...)
		out, _ := cmd.CombinedOutput()
		got := strings.TrimSpace(string(out))
		if cmd.ProcessState.ExitCode() == 2 && strings.HasPrefix(got, "column ") {
			got = "syntax_error"
		}
		if got != c.Expected {
			t.Errorf("%s gave %s, want %s", c.Selector, got, c.Expected)
		}
	}
	t.Logf("%d cases", len(file.Cases))
}
