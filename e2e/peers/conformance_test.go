//go:build peers

package peers

import (
	"strings"
	"testing"
)

// abiCase is a message, and what every guest must make of it. The body is a
// script: steps between ";", each a letter and then texts between "|".
//
//	bTEXT  say TEXT: what is said becomes the body    e  say the headers
//	hNAME|VALUE  add a header    z  remove every header    fADDRESS  add to the forward path
//	rNAME  say a property        wNAME|VALUE  set one      sADDRESS|BODY  send, with the header Extra
//	cFIELDS  make a request and say the answer's fields    CFIELDS  make it, and end if it fails
//	1, 2TEXT, 3TEXT, 4TEXT  end with that outcome          n  say "real" if the clock and random bytes are
//	tTEXT  trap    l  loop for ever    m  take all the memory    p  do nothing
//
// In a script or a result, URL is the test's HTTP server and HOST is its address.
type abiCase struct {
	name, script string
	header       string // the message's
	mediation    string // the default is "guest"

	outcome        string // the default is "pass"
	reason, detail string // detail is a part of it
	body           string // the default is the script
	wire           string // the body from the text guest, where it sees more than an SDK shows
	headerOut      string // without Bus-Id and Bus-Time; the default is header
	path           string // in place of headerOut
	sends, kv, log string
}

// blank stands for an empty result, since "" stands for the default.
const blank = "(blank)"

var longText = strings.Repeat("0123456789", 30_000)

var abiCases = []abiCase{
	{name: "untouched", script: "p\x00\xff", header: "A: 1\r\nLatin: \xe9\r\n"},
	{name: "empty message"},
	{name: "binary body", script: "b\x00\xff\r\n", body: "\x00\xff\r\n"},
	{name: "emptied body", script: "b", body: blank},
	{name: "large body", script: "b" + longText, body: longText},

	{name: "drop", script: "bx;hA|1;1", outcome: "drop"},
	{name: "reject", script: "bx;hA|1;2too dear", outcome: "reject", reason: "too dear", detail: "too dear"},
	{name: "reject with no reason", script: "2", outcome: "reject", reason: "rejected"},
	{name: "retry", script: "bx;3later", outcome: "retry", detail: "later"},
	{name: "fail", script: "bx;4broken", outcome: "fail", reason: "handler-error", detail: "broken"},
	{name: "long detail", script: "4" + longText, outcome: "fail", reason: "handler-error", detail: longText[:4096]},
	{name: "trap", script: "bx;sa|1;Ckv.put|b|k|v;tout of bolts", outcome: "fail", reason: "handler-panic", detail: "out of bolts"},
	{name: "out of time", mediation: "brief", script: "l", outcome: "fail", reason: "timeout", detail: "ran out of time"},
	{name: "out of memory", script: "m", outcome: "fail", reason: "out-of-memory", detail: "32 MiB"},
	{name: "clock and random bytes", script: "n", body: "real"},

	{name: "read headers", script: "e", header: "A: 1\r\na: x: y\r\nA: é\r\nB: \r\nC: \xe9\r\n", body: "A: 1\r\na: x: y\r\nA: é\r\nB: \r\nC: \xe9\r\n"},
	{name: "add headers", script: "hA|2;hb|é", header: "A: 1\r\nC: \xe9\r\n", headerOut: "A: 1\r\nC: \xe9\r\nA: 2\r\nb: é\r\n"},
	{name: "remove headers", script: "z", header: "A: 1\r\nB: 2\r\nA: 3\r\n", headerOut: blank},
	{name: "the bus's headers", script: "hBus-Id|mine;hNats-Rollup|all"},
	{name: "bad header name", script: "hA B|1", outcome: "fail", detail: "no space or colon"},
	{name: "headers too large", script: "hA|" + longText[:33<<10], outcome: "fail", reason: "bad-result", detail: "the limit is 32768"},
	{name: "forward path", script: "fc;fd@FAR", header: "Bus-Forward-Path: a, b\r\n", path: "a b c d@FAR"},

	{name: "properties", script: "rshort;b,;rnone;b,;rlong", body: "é,," + longText[:100]},
	{name: "set a property", script: "wshort|mine;rshort", body: "mine"},
	{name: "a property is for one message", script: "rshort", body: "é"},
	{name: "a property reaches the next handler", mediation: "twice", script: "wleft|over;brleft", body: "over"},
	{name: "a drop ends the list", mediation: "twice", script: "b4second;1", outcome: "drop"},

	{name: "sends", script: "sa|\x00\xff;sspace/t.u|", sends: "a=\x00\xff;space/t.u=;"},
	{name: "drop keeps sends and writes", script: "sa|1;Ckv.put|b|k|v;1", outcome: "drop", sends: "a=1;", kv: "k=v;"},
	{name: "reject keeps them", script: "sa|1;Ckv.put|b|k|v;2no", outcome: "reject", reason: "no", sends: "a=1;", kv: "k=v;"},
	{name: "retry discards them", script: "sa|1;Ckv.put|b|k|v;3no", outcome: "retry"},
	{name: "fail discards them", script: "sa|1;Ckv.put|b|k|v;4no", outcome: "fail"},

	{name: "log", script: "clog|hello é", body: "ok;", log: `text="hello é" id=`},

	{name: "get", script: "ckv.get|b|old;ckv.get|b|none;ckv.get|b|", body: "ok|41;missing;missing;"},
	{name: "put", script: "ckv.put|b|k|\x00\xff;ckv.get|b|k", body: "ok;ok|\x00\xff;", kv: "k=\x00\xff;"},
	{name: "an empty value is a value", script: "Ckv.put|b|k|;ckv.get|b|k", body: "ok|;", kv: "k=;"},
	{name: "large value", script: "Ckv.put|b|k|" + longText + ";ckv.get|b|k", body: "ok|" + longText + ";", kv: "k=" + longText + ";"},
	{name: "delete", script: "ckv.delete|b|old;ckv.get|b|old", body: "ok;missing;", kv: "old deleted;"},
	{name: "add", script: "ckv.add|b|old|1;Ckv.add|b|k|-9007199254740993;ckv.get|b|old", body: "ok;ok|42;", kv: "old=42;k=-9007199254740993;"},
	{name: "add past 64 bits", script: "Ckv.add|b|old|9223372036854775807", outcome: "fail", detail: "does not fit 64 bits"},
	{name: "empty key", script: "ckv.put|b||v", body: "error|a key cannot be empty;"},

	{name: "fetch", script: "cfetch||URL/api/200||", body: "ok|200|Content-Length: 5\r\nSeen: a\r\nSeen: b\r\n|GET,,;"},
	{name: "post", script: "cfetch|POST|URL/api/201|Token: t\r\n|\x00\xff", body: "ok|201|Content-Length: 9\r\nSeen: a\r\nSeen: b\r\n|POST,t,\x00\xff;"},
	{name: "404 is no error", script: "Cfetch||URL/api/404||"},
	{name: "503 is a retry", script: "Cfetch||URL/api/503||", outcome: "retry", detail: "HOST answered 503"},
	{name: "503 can be read", script: "cfetch||URL/api/503||", body: "retry|HOST answered 503|503|Content-Length: 5\r\nSeen: a\r\nSeen: b\r\n|GET,,;"},
	{name: "no response", script: "cfetch||URL/api/hang-up||", body: "retry|fetch from HOST: EOF;"},

	{name: "rows", script: "cquery|from|i2", body: "ok|2|id|name|i2|tb|i3|n;"},
	{name: "no rows", script: "cquery|from|i9", body: "ok|0;", wire: "ok|2|id|name;"},
	{name: "values", script: "cquery|echo|n|i-9223372036854775808|f0.1|té'|x\x00\xff", body: "ok|5|a|b|c|d|e|n|i-9223372036854775808|f0.1|té'|x\x00\xff;"},
	{name: "values that SQLite lacks", script: "cquery|echo|btrue|bfalse|d1.10|j[1]|t", body: "ok|5|a|b|c|d|e|i1|i0|t1.10|t[1]|t;"},
	{name: "bad statement", script: "Cquery|wrong", outcome: "fail", reason: "handler-error", detail: "no such table"},
	{name: "no database", script: "Cquery|gone", outcome: "retry", detail: `query "gone"`},

	{name: "bucket denied", script: "Ckv.get|other|k", outcome: "fail", reason: "handler-error", detail: `add "other" to its allow.kv`},
	{name: "URL denied", script: "Cfetch||URL/private/200||", outcome: "fail", reason: "handler-error", detail: `add "URL/private/" to its allow.http`},
	{name: "query denied", script: "Cquery|other", outcome: "fail", reason: "handler-error", detail: `add "other" to its allow.queries`},
	{name: "a denial can be survived", script: "ckv.put|other|k|v", body: `error|bucket "other" is not granted to handler "guest": add "other" to its allow.kv;`},
}

// rawCases are mistakes that no SDK makes. RBYTES makes a request of those
// bytes as they are, and O gives set_body a pointer outside memory.
var rawCases = []abiCase{
	{name: "not an outcome", script: "5", outcome: "fail", reason: "bad-result", detail: "returned 5"},
	{name: "pointer outside memory", script: "O", outcome: "fail", reason: "bad-result", detail: "outside the handler's memory"},
	{name: "trap with no detail", script: "t", outcome: "fail", reason: "handler-panic", detail: "unreachable"},
	{name: "unknown request", script: "cnope|x", body: `error|"nope" is not a request that this bus knows;`},
	{name: "send is not a request", script: "csend|a||", body: `error|"send" is not a request that this bus knows;`},
	{name: "empty request", script: "R", body: `error|"" is not a request that this bus knows;`},
	{name: "too few fields", script: "Ckv.put|b|k", outcome: "fail", detail: "too few fields"},
	{name: "length past the end", script: "R\x06\x00\x00\x00kv.get\xff\xff\xff\xffb", body: "error|the request has too few fields, or a length is wrong;"},
	{name: "more fields are ignored", script: "ckv.get|b|old|more", body: "ok|41;"},
	{name: "not a number", script: "Ckv.add|b|k|1.5", outcome: "fail", detail: "not a whole number"},
	{name: "not a kind of value", script: "Cquery|from|?1", outcome: "fail", detail: "not a kind of value"},
}

func TestConformance(t *testing.T) {
	for _, language := range []string{"go", "rust", "wat"} {
		t.Run(language, func(t *testing.T) {
			g, cases := startGuest(t, language), abiCases
			if language == "wat" {
				cases = append(cases[:len(cases):len(cases)], rawCases...)
			}
			for _, c := range cases {
				t.Run(c.name, func(t *testing.T) { g.check(t, c) })
			}
		})
	}
}
