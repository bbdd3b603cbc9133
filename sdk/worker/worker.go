//go:build !wasip1

// Package worker runs a handler as a native program, for `waypost hook`. That
// command adds the call of Serve, so a handler's own source needs no change.
package worker

import (
	"encoding/gob"
	"fmt"
	"net"
	"os"
	"os/signal"
	"syscall"

	"github.com/waypost-bus/waypost/sdk"
	"github.com/waypost-bus/waypost/sdk/abi"
)

// SocketVariable names the Unix socket of the command, in the program's environment.
const SocketVariable = "WAYPOST_WORKER_SOCKET"

// Job comes from the command: a message, or else the answer to a request.
type Job struct {
	Answer     abi.Fields
	Header     abi.Header
	Body       []byte
	Properties map[string]string
}

// Report goes to the command: a request, whose Answer comes back, or else the job's end.
type Report struct {
	Request abi.Fields
	Result  abi.Result
	Left    map[string]string // by SetProperty
}

type host struct {
	out              *gob.Encoder
	in               chan Job
	properties, left map[string]string
}

func (h *host) Property(name string) string {
	if value, ok := h.left[name]; ok {
		return value
	}
	return h.properties[name]
}

func (h *host) SetProperty(name, value string) { h.left[name] = value }

func (h *host) Call(request abi.Fields) abi.Fields {
	h.report(Report{Request: request})
	return (<-h.in).Answer
}

func (h *host) report(r Report) {
	if h.out.Encode(r) != nil {
		os.Exit(0) // the command has gone
	}
}

// listen ends the program when the command goes, even if the handler never returns.
func (h *host) listen(in *gob.Decoder) {
	for {
		var job Job
		if in.Decode(&job) != nil {
			os.Exit(0)
		}
		h.in <- job
	}
}

// Serve gives the registered handler one message at a time, as an instance in the bus would get them. It never returns.
func Serve() {
	// These reach the whole process group, and the command first finishes the messages in hand.
	signal.Notify(make(chan os.Signal, 1), os.Interrupt, syscall.SIGTERM)
	if sdk.Registered() == nil {
		fmt.Fprintln(os.Stderr, "the handler needs a call of sdk.Handle in init")
		os.Exit(1)
	}
	conn, err := net.Dial("unix", os.Getenv(SocketVariable))
	if err != nil {
		fmt.Fprintln(os.Stderr, "this program is for `waypost hook` to start:", err)
		os.Exit(1)
	}
	h := &host{out: gob.NewEncoder(conn), in: make(chan Job)}
	go h.listen(gob.NewDecoder(conn))
	for job := range h.in {
		h.properties, h.left = job.Properties, map[string]string{}
		h.report(Report{Result: sdk.InvokeAlone(sdk.Registered(), h, job.Header, job.Body), Left: h.left})
	}
}
