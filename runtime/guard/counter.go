package guard

const (
	// tank is how much a module may spend between ticks: well under a
	// millisecond of usual code, so that Go's collector is not kept waiting.
	tank = 1 << 17
	// One unit pays for 1<<unitShift bytes of code, or of a bulk operation.
	unitShift = 6
	// A deep recursion runs what follows its call once for each frame, on the way
	// back. A function longer than this is therefore charged again as it returns.
	longFunction = 512
)

// counter adds the countdown to a module's code.
type counter struct {
	tick          uint32 // function index
	fuel, scratch uint32 // global indices, after the module's own
}

func (c counter) addGlobals(section []byte) []byte {
	r := &reader{buf: section}
	out := appendU32(nil, r.u32()+2)
	out = append(out, r.buf...)
	for range 2 {
		out = append(out, typeI32, 1, opI32Const, 0, opEnd)
	}
	return out
}

func (c counter) rewriteCode(section []byte) ([]byte, error) {
	r := &reader{buf: section}
	n := r.count()
	out := appendU32(make([]byte, 0, len(section)*5/4), n)
	var body []byte
	var total size
	for range n {
		f := &reader{buf: r.vector()}
		body = c.rewriteFunction(body[:0], f, &total)
		if f.err != nil {
			return nil, f.err
		}
		out = appendVector(out, body)
	}
	r.limit("locals", total.locals, MaxTotalLocals)
	r.limit("locals times blocks", total.complexity, MaxTotalComplexity)
	return out, r.err
}

type size struct{ locals, complexity uint64 }

func (c counter) rewriteFunction(out []byte, r *reader, total *size) []byte {
	whole := r.buf
	var locals, blocks uint64
	r.each(func() { locals += uint64(r.u32()); r.valueType() })
	r.limit("locals in one function", locals, MaxLocals)
	out = append(out, whole[:len(whole)-len(r.buf)]...)

	// Between two charges no byte of this function runs twice.
	cost := 1 + (uint32(len(whole))+uint32(locals))>>unitShift
	if c.needsEntryCharge(*r, cost) {
		out = c.charge(out, appendI32([]byte{opI32Const}, cost))
	}
	depth, calls := uint32(0), len(whole) > longFunction && c.makesCalls(*r)
	for len(r.buf) > 0 {
		at := r.buf
		op := r.instruction(c.fuel)
		switch {
		case op == opBulk:
			out = c.chargeLength(out)
		case calls && (op == opReturn || op == opEnd && depth == 0 || op >= opBr && op < opReturn && r.label >= depth):
			out = c.charge(out, appendI32([]byte{opI32Const}, cost))
		}
		out = append(out, at[:len(at)-len(r.buf)]...)
		switch op {
		case opLoop:
			out = c.charge(out, appendI32([]byte{opI32Const}, cost))
			fallthrough
		case opBlock, opIf:
			blocks, depth = blocks+1, depth+1
		case opEnd:
			depth--
		case opRefFunc: // wazero keeps host memory each time that it runs
			r.fail("it uses ref.func inside a function, which the bus does not allow: put the function in a table")
		}
	}
	r.limit("locals times blocks in one function", locals*blocks, MaxComplexity)
	total.locals, total.complexity = total.locals+locals, total.complexity+locals*blocks
	return out
}

func (c counter) makesCalls(r reader) bool {
	for len(r.buf) > 0 {
		if op := r.instruction(c.fuel); op == opCall || op == opCallIndirect {
			return true
		}
	}
	return false
}

// needsEntryCharge is false for a function that runs straight into a loop, as
// most Go functions do, and for a short one that calls nothing.
func (c counter) needsEntryCharge(r reader, cost uint32) bool {
	const shortFunction = 8
	straight := true
	for len(r.buf) > 0 {
		switch op := r.instruction(c.fuel); {
		case op == opCall, op == opCallIndirect:
			return true
		case op == opLoop && straight:
			return false
		case op >= opIf && op < opCall: // a branch could skip the loop
			straight = false
		}
	}
	return cost > shortFunction
}

// charge subtracts the value that the code in amount pushes.
func (c counter) charge(out, amount []byte) []byte {
	out = appendU32(append(out, opGlobalGet), c.fuel)
	out = append(append(out, amount...), opI32Sub)
	out = appendU32(append(out, opGlobalSet), c.fuel)
	out = appendU32(append(out, opGlobalGet), c.fuel)
	out = append(out, opI32Const, 0, opI32LtS, opIf, typeEmpty)
	out = appendU32(append(out, opCall), c.tick)
	out = appendI32(append(out, opI32Const), tank)
	out = appendU32(append(out, opGlobalSet), c.fuel)
	return append(out, opEnd)
}

// chargeLength charges for the length on top of the stack, and leaves it there.
func (c counter) chargeLength(out []byte) []byte {
	length := appendU32([]byte{opGlobalGet}, c.scratch)
	out = appendU32(append(out, opGlobalSet), c.scratch)
	out = c.charge(out, append(length[:len(length):len(length)], opI32Const, unitShift, opI32ShrU))
	return append(out, length...)
}
