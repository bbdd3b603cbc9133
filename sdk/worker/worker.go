//go:build !wasip1

// Package worker runs a handler as a native program, for `waypost hook`. That
// command adds the call of Serve, so a handler's own source needs no change.
package worker

import (
	"encoding/gob"
	"fmt"
	"net"
	"os"

	"github.com/waypost-bus/waypost/sdk"
	"github.com/waypost-bus/waypost/sdk/abi"
)

// SocketVariable names the Unix socket of the command, in the program's environment.
const SocketVariable = "WAYPOST_WORKER_SOCKET"

// Job is one message, from the command.
type Job struct {
	Header     abi.Header
	Body       []byte
	Properties map[string]string
}

// Report goes to the command: a request, whose abi.Fields come back, or else the job's end.
type Report struct {
	Request abi.Fields
	Result  abi.Result
	Left    map[string]string // by SetProperty
}

type host struct {
	*gob.Encoder
	*gob.Decoder
	properties, left map[string]string
}

func (h *host) Property(name string) string {
	if value, ok := h.left[name]; ok {
		return value
	}
	return h.properties[name]
}

func (h *host) SetProperty(name, value string) { h.left[name] = value }

func (h *host) Call(request abi.Fields) (answer abi.Fields) {
	if h.Encode(Report{Request: request}) != nil || h.Decode(&answer) != nil {
		os.Exit(0) // the command has gone
	}
	return answer
}

// Serve gives the registered handler one message at a time, as an instance in the bus would get them. It never returns.
func Serve() {
	conn, err := net.Dial("unix", os.Getenv(SocketVariable))
	if err != nil || sdk.Registered() == nil {
		fmt.Fprintln(os.Stderr, "this program is for `waypost hook` to start, and needs a call of sdk.Handle in init")
		os.Exit(1)
	}
	h := &host{Encoder: gob.NewEncoder(conn), Decoder: gob.NewDecoder(conn)}
	for {
		var job Job
		if h.Decode(&job) != nil {
			os.Exit(0)
		}
		h.properties, h.left = job.Properties, map[string]string{}
		if res := sdk.InvokeAlone(sdk.Registered(), h, job.Header, job.Body); h.Encode(Report{Result: res, Left: h.left}) != nil {
			os.Exit(0)
		}
	}
}
