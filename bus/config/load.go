package config

import (
	"cmp"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/waypost-bus/waypost/internal/suggest"
)

const (
	day  = 24 * time.Hour
	none = "none"
)

var (
	tableKinds = []string{"bus", "handler", "query", "list", "mediation", "queue", "service", "topic_space", "alias"}
	laterKinds = []string{"member", "foreign_bus", "mq", "broker_profile", "user"}
)

// loader builds a Config, and remembers each part's table for later problems.
type loader struct {
	*Config
	origin map[any]*table
}

func (d *document) config(bus Bus) (*Config, error) {
	for _, kind := range slices.Sorted(maps.Keys(d.values)) {
		line := d.linesOf(kind, 0)[""]
		if _, isTable := d.values[kind].(map[string]any); slices.Contains(laterKinds, kind) {
			d.problem(line, "[[%s]] is not supported by this release", kind)
		} else if _, areTables := asTables(d.values[kind]); !isTable && !areTables && !slices.Contains(tableKinds, kind) {
			d.problem(line, "key %q is outside any table: put it under [bus], or the table that it belongs to", kind)
		} else if !slices.Contains(tableKinds, kind) {
			nearest, _ := suggest.Nearest(kind, slices.Values(tableKinds))
			d.problem(line, "unknown table %q (did you mean %q?)", kind, nearest)
		}
	}
	l := &loader{Config: &Config{Bus: bus, Dir: d.dir}, origin: map[any]*table{}}
	l.Handlers = readAll(l, map[string]*table{}, d.tables("handler"), readHandler)
	l.Queries = readAll(l, map[string]*table{}, d.tables("query"), readQuery)
	l.Lists = readAll(l, map[string]*table{}, d.tables("list"), readList)
	l.Mediations = readAll(l, map[string]*table{}, d.tables("mediation"), readMediation)
	addresses := map[string]*table{} // destinations and aliases share their names
	l.Destinations = readAll(l, addresses, slices.Concat(d.tables("queue"), d.tables("service"), d.tables("topic_space")), l.readDestination)
	l.Aliases = readAll(l, addresses, d.tables("alias"), l.readAlias)
	l.imply()
	l.checkReferences()
	l.Definition = l.define()
	return l.Config, d.err()
}

// readAll reads tables whose names must differ. first holds the names so far, in lower case.
func readAll[T any](l *loader, first map[string]*table, tables []*table, read func(t *table, name string) *T) map[string]*T {
	all := map[string]*T{}
	for _, t := range tables {
		name := t.ownName()
		item := read(t, name)
		folded := strings.ToLower(name)
		switch other := first[folded]; {
		case name == "":
		case other != nil && other.values["name"] == name:
			t.problem("name", "the name is already used on line %d", other.line("name"))
		case other != nil:
			t.problem("name", "the name differs only by case from %s on line %d", other.title, other.line("name"))
		default:
			all[name], first[folded], l.origin[item] = item, t, t
		}
	}
	return all
}

func readBus(t *table) Bus {
	b := Bus{Name: DefaultBusName, Listen: readListen(t), Data: DefaultData, DuplicateWindow: DefaultDuplicateWindow}
	t.name("name", &b.Name)
	t.path("data", &b.Data)
	size := uint64(DefaultMaxMessage)
	t.size("max_message", &size, 1, MaxMessage)
	b.MaxMessage = int(size)
	t.duration("duplicate_window", &b.DuplicateWindow, 100*time.Millisecond, 30*day)
	b.Console = readConsole(t, b.Listen)
	b.Written = t.written()
	t.finish("tls")
	return b
}

func readListen(t *table) string {
	return cmp.Or(t.loopback("listen", `a host and port, like "127.0.0.1:4222"`), DefaultListen)
}

func readConsole(t *table, listen string) string {
	if t.values["console"] == "off" {
		t.known = append(t.known, "console")
		return ""
	}
	standard := DefaultConsole
	if strings.HasSuffix(listen, ":0") { // one bus of several, as in a test
		standard = "127.0.0.1:0"
	}
	return cmp.Or(t.loopback("console", `a host and port, like "127.0.0.1:8222", or "off"`), standard)
}

// loopback reads an address to listen on.
func (t *table) loopback(key, want string) string {
	address, ok := t.text(key, want)
	if !ok {
		return ""
	}
	host, port, err := net.SplitHostPort(address)
	if _, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil {
		t.wrong(key, want)
	} else if host != "localhost" && !net.ParseIP(host).IsLoopback() {
		t.problem(key, `%s is %q, which reaches beyond loopback: that needs users and tls, which this release does not support; use "127.0.0.1:PORT"`, key, t.values[key])
	}
	return address
}

func readList(t *table, name string) *List {
	const want = `a table of sequence numbers and handlers, like { 10 = "redact", 20 = "route" }`
	values, ok := get[map[string]any](t, "handlers", want)
	if len(values) == 0 && (ok || !t.has("handlers")) {
		t.problem("handlers", "handlers must be %s", want)
	}
	bySequence := map[int]string{}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		handler, isText := values[key].(string)
		sequence, err := strconv.Atoi(key)
		if _, twice := bySequence[sequence]; err != nil || !isText {
			t.problem("handlers", "handlers has the entry %q, and must be %s", key, want)
		} else if twice {
			t.problem("handlers", "sequence number %d is used twice", sequence)
		} else {
			bySequence[sequence] = handler
		}
	}
	list := &List{Name: name}
	for _, sequence := range slices.Sorted(maps.Keys(bySequence)) {
		list.Handlers = append(list.Handlers, bySequence[sequence])
	}
	t.finish()
	return list
}

func readMediation(t *table, name string) *Mediation {
	m := DefaultMediation(name)
	t.name("list", &m.List)
	t.number("concurrency", &m.Concurrency, 1, MaxConcurrency)
	t.duration("retry_wait", &m.RetryWait, time.Millisecond, time.Hour)
	if t.values["retry_for"] == "forever" {
		t.known, m.RetryFor = append(t.known, "retry_for"), Forever
	} else {
		t.duration("retry_for", &m.RetryFor, 0, 365*day)
	}
	m.Properties = t.properties()
	m.Filter = t.filter()
	t.finish()
	return m
}
