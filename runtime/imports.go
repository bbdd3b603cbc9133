package runtime

import (
	"bytes"
	"context"
	"fmt"
	"unsafe"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/experimental"
	"github.com/tetratelabs/wazero/imports/wasi_snapshot_preview1"

	"github.com/waypost-bus/waypost/sdk/abi"
)

// hostFunctions are what a guest imports from abi.HostModule. Every parameter
// and result is an i32; see docs/abi.md.
var hostFunctions = []struct {
	name            string
	params, results int
	call            func(in *instance, args []uint64)
}{
	{"tick", 0, 0, func(in *instance, _ []uint64) { in.checkTime() }},
	{"read", 1, 0, (*instance).read},
	{"set_header", 2, 0, (*instance).setHeader},
	{"set_body", 2, 0, (*instance).setBody},
	{"set_detail", 2, 0, (*instance).setDetail},
	{"send", 6, 0, (*instance).send},
	{"property", 4, 1, (*instance).property},
	{"set_property", 4, 0, (*instance).setProperty},
	{"call", 2, 1, (*instance).request},
	{"answer", 1, 0, (*instance).readAnswer},
}

type instanceKey struct{}

func instanceOf(ctx context.Context) *instance {
	in, _ := ctx.Value(instanceKey{}).(*instance)
	return in
}

func instantiateHost(ctx context.Context, r wazero.Runtime) error {
	host := r.NewHostModuleBuilder(abi.HostModule)
	for _, f := range hostFunctions {
		host.NewFunctionBuilder().WithGoFunction(api.GoFunc(func(ctx context.Context, args []uint64) {
			f.call(instanceOf(ctx), args)
		}), i32s(f.params), i32s(f.results)).Export(f.name)
	}
	if _, err := host.Instantiate(ctx); err != nil {
		return err
	}
	// One WASI call can be long, so a loop of them must not wait for a tick.
	check := experimental.FunctionListenerFunc(func(ctx context.Context, _ api.Module, _ api.FunctionDefinition, _ []uint64, _ experimental.StackIterator) {
		instanceOf(ctx).checkTime()
	})
	ctx = experimental.WithFunctionListenerFactory(ctx, experimental.FunctionListenerFactoryFunc(
		func(api.FunctionDefinition) experimental.FunctionListener { return check }))
	_, err := wasi_snapshot_preview1.Instantiate(ctx, r)
	return err
}

// view returns guest memory, valid until the guest runs again.
func (in *instance) view(what string, ptr, size uint64) []byte {
	ptr, size = uint64(uint32(ptr)), uint64(uint32(size))
	mem := in.memory.bytes()
	if ptr+size > uint64(len(mem)) {
		in.abort(ReasonBadResult, "%s is outside the handler's memory: %d bytes at %d, of %d", what, size, ptr, len(mem))
	}
	// The guest's own counter does not see what the host copies for it.
	const checkEvery = 64 << 10
	if in.copied += size + 64; in.copied > checkEvery {
		in.copied = 0
		in.checkTime()
	}
	return mem[ptr : ptr+size]
}

func (in *instance) read(args []uint64) {
	c := &in.call
	buf := in.view("the buffer for read", args[0], uint64(len(c.Header)+len(c.Body)))
	copy(buf[copy(buf, c.Header):], c.Body)
}

// check ends a call whose output has passed a limit.
func (in *instance) check() {
	if in.fault != nil {
		panic(in.fault)
	}
}

// output copies a header and a body out of the guest.
func (in *instance) output(header, body []byte) (abi.Header, []byte) {
	in.checkSize(header, body)
	in.check()
	return bytes.Clone(header), bytes.Clone(body)
}

func (in *instance) setHeader(args []uint64) {
	in.out.Header, _ = in.output(in.view("the header", args[0], args[1]), nil)
}

func (in *instance) setBody(args []uint64) {
	_, in.out.Body = in.output(nil, in.view("the body", args[0], args[1]))
}

func (in *instance) setDetail(args []uint64) {
	detail := in.view("the detail", args[0], args[1])
	in.out.Detail = string(detail[:min(len(detail), MaxDetail)])
}

func (in *instance) send(args []uint64) {
	address := in.view("the address", args[0], args[1])
	in.within("the address", len(address), maxAddress)
	header, body := in.output(in.view("the header", args[2], args[3]), in.view("the body", args[4], args[5]))
	in.Send(abi.Send{Address: string(address), Header: header, Body: body})
	in.check()
}

func (in *instance) property(args []uint64) {
	name := in.view("the property name", args[0], args[1])
	value := in.Property(unsafe.String(unsafe.SliceData(name), len(name)))
	size := min(uint32(args[3]), uint32(len(value)))
	copy(in.view("the buffer for a property", args[2], uint64(size)), value)
	args[0] = uint64(len(value))
}

func (in *instance) setProperty(args []uint64) {
	name, value := in.view("the property name", args[0], args[1]), in.view("the property", args[2], args[3])
	in.within("the property", len(name)+len(value), MaxProperties)
	in.check()
	in.SetProperty(string(name), string(value))
	in.check()
}

func (in *instance) request(args []uint64) {
	in.answer = in.Call(in.view("the request", args[0], args[1]))
	in.checkTime()
	args[0] = uint64(len(in.answer))
}

func (in *instance) readAnswer(args []uint64) {
	copy(in.view("the buffer for an answer", args[0], uint64(len(in.answer))), in.answer)
}

// abort ends the guest's call; wazero turns the panic into that call's error.
func (in *instance) abort(reason Reason, format string, args ...any) {
	in.fault = &fault{reason: reason, detail: fmt.Sprintf(format, args...)}
	panic(in.fault)
}
