package handlers

import (
	"fmt"
	"strings"
)

// Manual is the handler's section of docs/stock.md, and what `waypost stock` prints.
func (s *Stock) Manual() string {
	b := &strings.Builder{}
	fmt.Fprintf(b, "### %s\n\n%s\n\n| Property | Kind | Default | Meaning |\n|---|---|---|---|\n", s.Name, s.About)
	for _, p := range s.Properties {
		kind, otherwise := string(p.Kind), ""
		if p.Kind == Choice {
			kind = "`" + strings.Join(p.Choices, "`, `") + "`"
		}
		if p.Required {
			otherwise = "required"
		} else if p.Default != "" {
			otherwise = "`" + p.Default + "`"
		}
		fmt.Fprintf(b, "| `%s` | %s | %s | %s |\n", p.Name, kind, otherwise, p.About)
	}
	fmt.Fprintf(b, "\n```toml\n[handler.properties]\n%s\n```\n", s.Example)
	return b.String()
}
