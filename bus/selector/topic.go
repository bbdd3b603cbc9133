package selector

import (
	"strings"

	"github.com/waypost-bus/waypost/bus/message"
)

// Filter chooses messages by topic and selector. The zero value chooses all.
type Filter struct {
	Topic    string // checked by message.CheckTopicFilter, or ""
	Selector *Selector
}

// Matches reports whether a message passes both tests. It does not allocate.
func (f Filter) Matches(h message.Header) bool {
	if f.Topic != "" {
		if topic, _ := lookup(h, message.HeaderTopic); !topicMatches(f.Topic, topic) {
			return false
		}
	}
	return f.Selector.Matches(h)
}

// topicMatches follows NATS: * is one level, and > is one or more at the end.
func topicMatches(filter, topic string) bool {
	for topic != "" {
		var want, have string
		want, filter, _ = strings.Cut(filter, ".")
		have, topic, _ = strings.Cut(topic, ".")
		if want == ">" {
			return true
		}
		if want != have && want != "*" {
			return false
		}
	}
	return filter == ""
}
