// Answers a request that names a product with its price, from the properties.
package main

import (
	"cmp"

	"github.com/waypost-bus/waypost/sdk"
)

func init() { sdk.Handle(handle) }
func main() {}

func handle(m *sdk.Message) error {
	replyTo := m.Header.Get("Bus-Reply-To")
	if replyTo == "" {
		return sdk.Reject("the request has no Bus-Reply-To")
	}
	price := cmp.Or(m.Property(string(m.Body)), "not for sale")
	m.Send(replyTo, []byte(price)).Header.Set("Bus-Correlation-Id", m.Header.Get("Bus-Id"))
	return sdk.Drop
}
