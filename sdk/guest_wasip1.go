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

// The bus needs the tick import, and the linker drops imports nobody calls.
func init() { hostTick() }

//go:wasmexport waypost_ready
func ready() uint32 {
	if registered == nil {
		return 0
	}
	return 1
}

//go:wasmexport waypost_handle_v1
func handle(headerLen, bodyLen uint32) uint32 {
	// A new buffer each time, because a handler may keep m.Body.
	buf := make([]byte, headerLen+bodyLen)
	hostRead(unsafe.SliceData(buf))
	header := abi.Header(buf[:headerLen:headerLen])

	res := Invoke(registered, guestHost{}, header, buf[headerLen:])
	if res.Outcome == abi.Pass {
		if len(res.Header) != len(header) || unsafe.SliceData(res.Header) != unsafe.SliceData(header) {
			hostSetHeader(view(res.Header))
		}
		hostSetBody(view(res.Body))
	} else {
		hostSetDetail(res.Detail)
	}
	for _, s := range res.Sends {
		hostSend(s.Address, view(s.Header), view(s.Body))
	}
	return uint32(res.Outcome)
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
