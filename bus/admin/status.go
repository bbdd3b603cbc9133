package admin

// GetStatus reports on the destination at an address, or on all for "".
const GetStatus Operation[string, Status] = "status"

// Status is a bus at one moment. Counts run from the bus's start.
type Status struct {
	Bus          string        `json:"bus"`
	Version      string        `json:"version"`
	Refused      uint64        `json:"refused"`
	Unanswered   uint64        `json:"refused_unanswered"`
	Destinations []Destination `json:"destinations"`
}

// Destination is the status of one destination.
type Destination struct {
	Name           string  `json:"name"`
	Kind           string  `json:"kind"`
	Target         string  `json:"target,omitempty"` // of an alias, whose points these are
	SendAllowed    bool    `json:"send_allowed"`
	ReceiveAllowed bool    `json:"receive_allowed"`
	Ordered        bool    `json:"ordered,omitempty"`
	Mediation      string  `json:"mediation,omitempty"`
	Counts         *Counts `json:"counts,omitempty"`
	Points         []Point `json:"points"`
}

// Counts says what a mediation did with its messages.
type Counts struct {
	Passed  uint64 `json:"passed"`
	Skipped uint64 `json:"skipped"` // by its selector or topic
	Dropped uint64 `json:"dropped"`
	Failed  uint64 `json:"failed"`
	Retries uint64 `json:"retries"`
}

// Point is the status of one point.
type Point struct {
	Kind     string `json:"kind"`
	Stream   string `json:"stream"`
	Consumer string `json:"consumer,omitempty"`
	Depth    int    `json:"depth"`
	Locked   int    `json:"locked"`  // of Depth: delivered and not yet acked
	Expired  uint64 `json:"expired"` // here, since the bus started
	State    string `json:"state"`
	Blocker  string `json:"blocker,omitempty"`
}

// The values of Point.State.
const (
	StateOK      = "ok"
	StateFull    = "full"
	StateWaiting = "waiting" // Blocker says for what
)
