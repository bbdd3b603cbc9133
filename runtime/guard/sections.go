package guard

const (
	kindFunction  = 0
	kindGlobal    = 3
	functionNames = 1 // a subsection of "name"
)

// check walks one section, so that every length in it is known to be honest.
func (m *Module) check(id byte, r *reader) error {
	switch id {
	case secType:
		r.limit("types", uint64(r.each(r.functionType)), MaxFunctions)
	case secImport:
		r.each(func() { m.readImport(r) })
	case secFunction:
		r.limit("functions", uint64(r.each(func() { r.u32() })), MaxFunctions)
	case secTable:
		m.sections[secTable] = capTables(r)
	case secMemory:
		r.each(func() {
			pages, _ := r.limits(0)
			m.MinMemory = uint64(pages) * pageSize
		})
	case secGlobal:
		m.globals = r.each(func() { r.valueType(); r.byte(); r.constant() })
		r.limit("globals", uint64(m.globals), MaxGlobals)
	case secExport:
		r.each(func() { m.readExport(r) })
	case secStart, secDataCount:
		r.u32()
	case secElement:
		r.each(r.element)
	case secCode:
		r.each(func() { r.limit("bytes in one function", uint64(len(r.vector())), MaxFunctionSize) })
	case secData:
		r.each(r.data)
	}
	if len(r.buf) > 0 {
		r.fail("section %d is damaged", id)
	}
	return r.err
}

func (r *reader) functionType() {
	if form := r.byte(); form != 0x60 {
		r.unsupported("type form", uint32(form))
	}
	r.limit("parameters in one function", uint64(r.each(r.valueType)), MaxParams)
	r.limit("results in one function", uint64(r.each(r.valueType)), MaxParams)
}

func (m *Module) readImport(r *reader) {
	imp := Import{Module: string(r.vector()), Name: string(r.vector())}
	if r.byte() != kindFunction {
		r.fail("it imports %q from %q, which is not a function: a handler defines its own memory, tables and globals", imp.Name, imp.Module)
	}
	r.u32()
	m.Imports = append(m.Imports, imp)
}

func (m *Module) readExport(r *reader) {
	m.Exports = append(m.Exports, string(r.vector()))
	if kind, index := r.byte(), r.u32(); kind == kindGlobal {
		r.ownGlobal(index, m.globals)
	}
}

// ownGlobal keeps a module away from the globals that Rewrite adds.
func (r *reader) ownGlobal(index, globals uint32) {
	if index >= globals {
		r.fail("it refers to global %d, which it does not define", index)
	}
}

// capTables gives every table a maximum, because table.grow takes host memory.
func capTables(r *reader) []byte {
	var tables []byte
	n := r.each(func() {
		at := r.buf
		r.valueType()
		least, most := r.limits(MaxTableSize)
		r.limit("entries in one table", uint64(least), MaxTableSize)
		if r.err == nil {
			tables = appendU32(appendU32(append(tables, at[0], 1), least), most)
		}
	})
	r.limit("tables", uint64(n), MaxTables)
	return append(appendU32(nil, n), tables...)
}

// constant skips a constant expression. Only imported globals may appear in
// one, and a handler has none.
func (r *reader) constant() {
	for r.err == nil && r.instruction(0) != opEnd { //nolint:revive // the condition does the work
	}
}

func (r *reader) element() {
	const passive, explicit, expressions = 1, 2, 4
	flags := r.u32()
	if flags > 7 {
		r.unsupported("element kind", flags)
	}
	if flags&passive == 0 {
		if flags&explicit != 0 {
			r.u32()
		}
		r.constant()
	}
	item := func() { r.u32() }
	switch typed := flags&(passive|explicit) != 0; {
	case flags&expressions != 0:
		if item = r.constant; typed {
			r.valueType()
		}
	case typed:
		r.byte()
	}
	r.limit("entries in one element segment", uint64(r.each(item)), MaxTableSize)
}

func (r *reader) data() {
	switch flags := r.u32(); flags {
	case 0:
		r.constant()
	case 1:
	case 2:
		r.u32()
		r.constant()
	default:
		r.unsupported("data kind", flags)
	}
	r.vector()
}

// keepNames takes the function names from a "name" section, if they are sound.
func (m *Module) keepNames(section []byte) {
	r := &reader{buf: section}
	if string(r.vector()) != "name" {
		return
	}
	for len(r.buf) > 0 {
		if id, content := r.byte(), r.vector(); id == functionNames {
			names := &reader{buf: content}
			names.each(func() { names.u32(); names.vector() })
			if names.err == nil && len(names.buf) == 0 {
				m.names = content
			}
		}
	}
}
