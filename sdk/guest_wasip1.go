package sdk

import (
	"unsafe"

	"github.com/waypost-bus/waypost/sdk/abi"
)

// The Wasm side of the ABI. A string parameter is passed as pointer and length.

//go:wasmimport waypost tick
func hostTick()

//go:wasmimport waypost read
func hostRead(buf *byte)

//go:wasmimport waypost set_header
func hostSetHeader(header string)

//go:wasmimport waypost set_body
func hostSetBody(body string)

//go:wasmimport waypost set_detail
func hostSetDetail(detail string)

//go:wasmimport waypost send
func hostSend(address, header, body string)

//go:wasmimport waypost property
func hostProperty(name string, buf *byte, size uint32) uint32

//go:wasmimport waypost set_property
func hostSetProperty(name, value string)

//go:wasmimport waypost call
func hostCall(request string) uint32

//go:wasmimport waypost answer
func hostAnswer(buf *byte)

// The bus needs the tick import, and the linker drops imports nobody calls.
func init() { hostTick() }

//go:wasmexport waypost_ready
func ready() uint32 {
	if registered == nil {
		return 0
	}
	return 1
}

// An allocation is dear in Wasm, so the Message is reused and small inputs are
// cut from a shared slab. No bytes are reused, because a handler may keep m.Body.
var (
	current Message
	slab    []byte
)

const slabSize = 8 << 10

func allocate(n int) (buf []byte) {
	if n > slabSize/4 {
		return make([]byte, n)
	}
	if n > len(slab) {
		slab = make([]byte, slabSize)
	}
	buf, slab = slab[:n:n], slab[n:]
	return buf
}

//go:wasmexport waypost_handle_v1
func handle(headerLen, bodyLen uint32) uint32 {
	m := &current
	m.Body, m.sends = nil, nil // so that the last message can be collected
	buf := allocate(int(headerLen + bodyLen))
	hostRead(unsafe.SliceData(buf))
	header := abi.Header(buf[:headerLen:headerLen])
	m.Body, m.Header.lines, m.Header.err, m.host = buf[headerLen:], header, nil, guestHost{}

	inHand = m
	outcome, detail, sends := m.run(registered)
	if outcome == abi.Pass {
		if now := m.Header.lines; len(now) != len(header) || unsafe.SliceData(now) != unsafe.SliceData(header) {
			hostSetHeader(view(now))
		}
		hostSetBody(view(m.Body))
	} else {
		hostSetDetail(detail)
	}
	for _, s := range sends {
		hostSend(s.Address, view(s.Header), view(s.Body))
	}
	return uint32(outcome)
}

func view(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

type guestHost struct{}

func (guestHost) Property(name string) string {
	buf := make([]byte, 32)
	n := hostProperty(name, &buf[0], uint32(len(buf)))
	if int(n) > len(buf) {
		buf = make([]byte, n)
		hostProperty(name, &buf[0], n)
	}
	return view(buf[:n])
}

func (guestHost) SetProperty(name, value string) { hostSetProperty(name, value) }

func (guestHost) Call(request abi.Fields) abi.Fields {
	answer := allocate(int(hostCall(view(request))))
	hostAnswer(unsafe.SliceData(answer))
	return answer
}
