package e2e

import (
	"strings"
	"testing"

	. "github.com/waypost-bus/waypost/internal/testbus"
)

func TestIntakeExample(t *testing.T) {
	parts := strings.Split(demo(t, "intake"), "$ waypost receive")
	Contains(t, parts[1], `{"id":"B-1","customer_id":2,"card":"***1111","total":34.50,"customer":{"name":"Example Café","tier":"standard","credit":250.5}}`)
	Contains(t, parts[2], "orders.priority", `{"id":"B-2","customer_id":1,"card":"***4444","total":1180.00,`)
	Contains(t, parts[3], "orders.review", `{"id":"B-3","customer_id":2,"card":"***0005",`)
	Contains(t, parts[4], "B-4", `["the body breaks the schema at /properties/total/minimum"]`, "B-5", `["nothing was found by query customer"]`)
}
