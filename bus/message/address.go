package message

import "strings"

// The NATS subjects that clients use start with these.
const (
	SendPrefix     = "bus.send."
	PublishPrefix  = "bus.publish."
	LivePrefix     = "bus.topic."
	MediatedPrefix = "bus.mediated."
)

// Temporary is the built-in space of temporary queues. The queue
// _temporary/NAME exists while a client subscribes to its Live subject.
const Temporary = "_temporary"

// Address says where a message is sent.
type Address struct {
	Name  string
	Bus   string // "" is this bus
	Topic string
}

// ParseAddress reads `name`, `name@BUS` or `space/topic`.
func ParseAddress(s string) (a Address, err error) {
	var foreign, published bool
	s, a.Topic, published = strings.Cut(s, "/")
	a.Name, a.Bus, foreign = strings.Cut(s, "@")
	if err = CheckName(a.Name); err == nil && foreign {
		err = CheckName(a.Bus)
	}
	if err == nil && published {
		err = CheckTopic(a.Topic)
	}
	return a, err
}

func (a Address) String() string {
	s := a.Name
	if a.Bus != "" {
		s += "@" + a.Bus
	}
	if a.Topic != "" {
		s += "/" + a.Topic
	}
	return s
}

// Subject is where a client publishes a message for a.
func (a Address) Subject() string { return SendPrefix + a.String() }

// Live is where a client subscribes to what is published at a.
func (a Address) Live() string { return LivePrefix + a.Name + "." + a.Topic }
