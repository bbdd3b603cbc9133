package runtime_test

import (
	"encoding/binary"
	"slices"
)

// guest is a hand-assembled module, for what no compiler would produce.
// Functions 0 to 2 are tick, set_body and random_get; 3 is the entry point; 4 is helper.
type guest struct {
	handle, helper []byte // bodies, without locals or the final end
	start          bool   // run helper when the module starts
	entry          string
	firstImport    string
	noMemory       bool
	memoryPages    byte
	locals         uint64
}

func vec(items ...[]byte) []byte {
	return slices.Concat(append([][]byte{binary.AppendUvarint(nil, uint64(len(items)))}, items...)...)
}

func sized(b []byte) []byte { return append(binary.AppendUvarint(nil, uint64(len(b))), b...) }

func i32(v int32) []byte {
	out := []byte{0x41}
	for {
		b := byte(v & 0x7f)
		if v >>= 7; v == 0 && b&0x40 == 0 || v == -1 && b&0x40 != 0 {
			return append(out, b)
		}
		out = append(out, b|0x80)
	}
}

func call(f byte) []byte { return []byte{0x10, f} }

func forever(body ...[]byte) []byte {
	return slices.Concat([]byte{0x03, 0x40}, slices.Concat(body...), []byte{0x0c, 0, 0x0b})
}

var pass = i32(0)

func (g guest) wasm() []byte {
	name := func(s, otherwise string) []byte {
		if s == "" {
			s = otherwise
		}
		return sized([]byte(s))
	}
	section := func(id byte, content []byte) []byte { return append([]byte{id}, sized(content)...) }
	exports := [][]byte{append(name(g.entry, "waypost_handle_v1"), 0, 3)}
	if !g.noMemory {
		exports = append(exports, append(name("memory", ""), 2, 0))
	}
	var start []byte
	if g.start {
		start = section(8, []byte{4})
	}
	locals := vec(append(binary.AppendUvarint(nil, g.locals), 0x7f))
	return slices.Concat([]byte("\x00asm\x01\x00\x00\x00"),
		section(1, vec([]byte{0x60, 0, 0}, []byte{0x60, 2, 0x7f, 0x7f, 0}, []byte{0x60, 2, 0x7f, 0x7f, 1, 0x7f})),
		section(2, vec(
			slices.Concat(name("waypost", ""), name(g.firstImport, "tick"), []byte{0, 0}),
			slices.Concat(name("waypost", ""), name("set_body", ""), []byte{0, 1}),
			slices.Concat(name("wasi_snapshot_preview1", ""), name("random_get", ""), []byte{0, 2}))),
		section(3, vec([]byte{2}, []byte{0})),
		section(4, vec([]byte{0x70, 0, 1})),
		section(5, vec([]byte{0, max(g.memoryPages, 1)})),
		section(7, vec(exports...)), start,
		section(10, vec(sized(slices.Concat(locals, g.handle, []byte{0x0b})), sized(slices.Concat([]byte{0}, g.helper, []byte{0x0b})))))
}
