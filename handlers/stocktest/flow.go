package stocktest

import "strings"

const order = `{"id":"A-1", "total":34.50,"big":12345678901234567890123,"items":[{"sku":"a","n":2},{"sku":"b","n":9007199254740993}]}`

// zeros is a JSON list of n numbers.
func zeros(n int) string { return "[" + strings.Repeat("0,", n-1) + "0]" }

var setCases = []example{
	{
		name: "adds, replaces and removes", with: with{"headers": "Total = body.total\n# a comment\nOld = null\nTwice = headers.Old + '!'\nBig = body.big"},
		headers: "Old: x|Twice: 1|Twice: 2", body: order, want: order, wantHeaders: "Total: 34.50|Twice: x!|Big: 12345678901234567890123",
	},
	{name: "swaps", with: with{"headers": "A = headers.B\nB = headers.A"}, headers: "A: 1|B: 2", wantHeaders: "A: 2|B: 1"},
	{name: "Windows line ends", with: with{"headers": "A = 1\r\nB = 2\r\n"}, wantHeaders: "A: 1|B: 2"},
	{name: "leaves values", with: with{"values": "who = body.id"}, body: order, want: order, left: with{"who": "A-1"}},
	{name: "needs no JSON", with: with{"headers": "A = properties.zone", "zone": "eu"}, body: "\xff", want: "\xff", wantHeaders: "A: eu"},
	{name: "absent and optional", with: with{"headers": "A = body.?nope\nB = body.?nope.orValue(0)"}, body: "{}", want: "{}", wantHeaders: "B: 0"},
	{name: "absent", with: with{"headers": "A = body.nope"}, body: "{}", outcome: "fail: headers: A: no such key: nope"},
	{name: "line break", with: with{"headers": "A = body.a"}, body: `{"a":"x\r\nAdmin: 1"}`, outcome: "fail: line break"},
	{name: "not JSON", with: with{"headers": "A = body.a"}, body: "<a/>", outcome: "reject: the body is not valid JSON"},
	{name: "bad name", with: with{"headers": "A B = 1"}, outcome: "fail: property headers: header name"},
	{name: "not a rule", with: with{"headers": "A == 1"}, outcome: "fail: is not NAME = EXPRESSION"},
	{name: "no properties", outcome: "fail: it would do nothing"},
}

var filterCases = []example{
	{name: "keeps", with: with{"keep": "body.total > 34 && !has(headers.Test)"}, body: order, want: order},
	{name: "drops", with: with{"keep": "!has(headers.Test)"}, headers: "Test: 1", outcome: "drop"},
	{name: "rejects", with: with{"keep": "false", "otherwise": "reject", "reason": "no"}, outcome: "reject: no"},
	{name: "large integers differ", with: with{"keep": "body.items[1].n == 9007199254740992"}, body: order, outcome: "drop"},
	{name: "not JSON is not dropped", with: with{"keep": "has(body.a)"}, body: "{", outcome: "reject: not valid JSON"},
	{name: "absent is not dropped", with: with{"keep": "body.a > 1"}, body: "{}", outcome: "fail: keep: no such key: a"},
	{name: "text is not dropped", with: with{"keep": "body.a > 1"}, body: `{"a":"5"}`, outcome: "fail: keep: "},
	{name: "not a condition", with: with{"keep": "body.id"}, body: order, outcome: "fail: type string, not true or false"},
	{name: "never a condition", with: with{"keep": "text"}, outcome: "fail: property keep: it must be true or false"},
	{name: "bad choice", with: with{"keep": "true", "otherwise": "x"}, outcome: "fail: one of drop, reject"},
	{name: "no properties", outcome: "fail: property keep: it is missing"},
}

const byTotal = "large = body.total > 1000\naudit, small = body.total > 1\nany = true"

var routeCases = []example{
	{name: "first true rule", with: with{"rules": byTotal}, headers: "Bus-Forward-Path: old", body: order, want: order, wantHeaders: "Bus-Forward-Path: audit,small"},
	{name: "no true rule", with: with{"rules": "a = false"}, headers: "Bus-Forward-Path: old"},
	{name: "to", with: with{"rules": "a = false", "to": `["q." + body.id, "b@BUS"]`}, body: order, want: order, wantHeaders: "Bus-Forward-Path: q.A-1,b@BUS"},
	{name: "to null", with: with{"to": "headers.?To"}},
	{
		name: "copies", with: with{"rules": byTotal, "copy": "true"}, headers: "A: 1|Bus-Forward-Path: old", body: `{"total":5}`, want: `{"total":5}`,
		sends: []string{`audit [A: 1|Bus-Forward-Path: small] {"total":5}`, `any [A: 1] {"total":5}`},
	},
	{name: "all copies or none", with: with{"rules": "a = true\nb = body.b", "copy": "true"}, outcome: "reject: not valid JSON"},
	{name: "a body cannot add a hop", with: with{"to": "text"}, body: "a,b", outcome: "fail: hold a comma"},
	{name: "not JSON", with: with{"rules": byTotal}, outcome: "reject: not valid JSON"},
	{name: "never a condition", with: with{"rules": "a = 'x'"}, outcome: "fail: property rules: a: it must be true or false"},
	{name: "bad flag", with: with{"to": "'a'", "copy": "yes"}, outcome: "fail: property copy: it must be true or false"},
}

var splitCases = []example{
	{
		name: "items", with: with{"to": "q", "items": "body.items", "each": `{"of": body.id, "n": item.n}`}, headers: "A: 1|Nats-Msg-Id: once", body: order, outcome: "drop",
		sends: []string{
			`q [A: 1|Split-Of: ID|Split-Number: 1|Split-Count: 2] {"of":"A-1","n":2}`,
			`q [A: 1|Split-Of: ID|Split-Number: 2|Split-Count: 2] {"of":"A-1","n":9007199254740993}`,
		},
	},
	{
		name: "lines, and the original", with: with{"to": "q", "items": "text.lines()", "keep": "true"}, body: "a\r\n\r\nb\r\n", want: "a\r\n\r\nb\r\n",
		sends: []string{"q [Split-Of: ID|Split-Number: 1|Split-Count: 2] a", "q [Split-Of: ID|Split-Number: 2|Split-Count: 2] b"},
	},
	{
		name: "a part keeps its bytes", with: with{"to": "q"}, body: `[{"z": 1.0, "a":1e400}]`, outcome: "drop",
		sends: []string{`q [Split-Of: ID|Split-Number: 1|Split-Count: 1] {"z": 1.0, "a":1e400}`},
	},
	{name: "no parts", with: with{"to": "q"}, body: "[]", outcome: "drop"},
	{name: "all or none", with: with{"to": "q", "each": "item.a"}, body: `[{"a":1},{}]`, outcome: "fail: each: no such key: a"},
	{name: "all or none of a bad body", with: with{"to": "q", "items": "text.lines()", "each": "item == 'a' ? 1 : body.a"}, body: "a\nb", outcome: "reject: not valid JSON"},
	{name: "no list", with: with{"to": "q"}, body: order, outcome: "reject: there is no list"},
	{name: "too many", with: with{"to": "q"}, body: zeros(10_001), outcome: "reject: more than 10000 parts"},
	{
		name: "the parts share one cost limit", with: with{"to": "q", "each": "size(text.trim())"},
		body: zeros(1000) + strings.Repeat(" ", 500_000) + "\n", outcome: "fail: cost limit",
	},
	{name: "no address", body: "[]", outcome: "fail: property to: it is missing"},
}

var logCases = []example{
	{name: "default", body: "x", want: "x", logs: "passed"},
	{name: "text", with: with{"text": `"order " + body.id`}, body: order, want: order, logs: "order A-1"},
	{name: "null", with: with{"text": `body.total > 1000 ? "large" : null`}, body: order, want: order},
	{name: "an error holds nothing up", with: with{"text": "body.id"}, body: "x", want: "x", logs: "text: the body is not valid JSON"},
	{name: "bad expression", with: with{"text": "hello"}, outcome: "fail: property text: column 1: undeclared reference to 'hello'"},
}
