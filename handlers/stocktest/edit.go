package stocktest

import "strings"

var transformCases = []example{
	{
		name: "keeps order and numbers", with: with{"set": "id = body.id.lower()\nnew.deep = body.big\nitems[0].n = body.items[1].n", "delete": "items.sku"}, body: order,
		want: `{"id":"a-1","total":34.50,"big":12345678901234567890123,"items":[{"n":9007199254740993},{"n":9007199254740993}],"new":{"deep":12345678901234567890123}}`,
	},
	{name: "swaps", with: with{"set": "a = body.b\nb = body.a"}, body: `{"b":[1.50,1.5,-0],"a":{"z":1,"y":2}}`, want: `{"b":{"z":1,"y":2},"a":[1.50,1.5,-0]}`},
	{
		name: "long decimals stay apart", with: with{"body": "[body.a, body.b, body.a]"},
		body: `{"a":1234567890123456789.01,"b":1234567890123456789.02}`, want: `[1234567890123456789.01,1234567890123456789.02,1234567890123456789.01]`,
	},
	{name: "rounds a long decimal", with: with{"set": "b = round(body.a, 2)\nc = body.a"}, body: `{"a":19.989999999999998}`, want: `{"a":19.989999999999998,"b":19.99,"c":19.989999999999998}`},
	{name: "a repeated key", with: with{"set": "a = body.a + 1"}, body: `{"a":1,"b":2,"a":3}`, want: `{"a":4,"b":2}`},
	{name: "odd keys", with: with{"set": `"a.b" = "<\"é\n>"`, "delete": `"body".x, #text, c`}, body: `{"body":{"x":1},"#text":2,"c":3}`, want: `{"body":{},"a.b":"<\"é\n>"}`},
	{name: "a rule of several lines", with: with{"set": "a = {\n'z': 1,\n'y': 2}\nb = 3"}, body: "\ufeff{}\n", want: `{"a":{"z":1,"y":2},"b":3}`},
	{name: "deletes anywhere", with: with{"delete": "**.x, l[0]"}, body: `{"x":1,"l":[1,{"x":2,"y":3}]}`, want: `{"l":[{"y":3}]}`},
	{name: "text", with: with{"body": "text.upper()"}, body: "é", want: "É"},
	{name: "not text", with: with{"body": "text"}, body: "\xff", outcome: "reject: not UTF-8"},
	{name: "not JSON", with: with{"delete": "a"}, body: "{\n\"a\":1,}", outcome: "reject: the body is not valid JSON\nline 2: invalid character '}'"},
	{name: "too deep", with: with{"delete": "a"}, body: strings.Repeat("[", 201) + strings.Repeat("]", 201), outcome: "reject: over 200 deep"},
	{name: "inside a number", with: with{"set": "a.b = 1"}, body: `{"a":1}`, outcome: "fail: a.b cannot be set"},
	{name: "null body", with: with{"body": "null"}, outcome: "fail: it gave null"},
	{name: "wildcard", with: with{"set": "a.* = 1"}, outcome: "fail: must lead to one place"},
	{name: "both ways", with: with{"body": "1", "delete": "a"}, outcome: "fail: cannot go with set or delete"},
	{name: "cost", with: with{"body": "body.map(a, size(text.trim()))"}, body: zeros(1000) + strings.Repeat(" ", 500_000), outcome: "fail: cost limit"},
	{name: "a long list", with: with{"body": "body.map(a, a + 1).filter(a, a > 0).sum()"}, body: zeros(50_000), want: "50000"},
	{name: "size", with: with{"body": "text.replace('a', text)"}, body: strings.Repeat("a", 5000), outcome: "fail: over 16 MiB"},
}

// expressionCases give each expression the same body. A result that starts with ! is a part of its error.
func expressionCases() (all []example) {
	const body = `{"i":7,"f":2.5,"s":" Ab ","u":18446744073709551615,"h":123456789012345678901234,"nil":null,"l":[3,1.5],"o":{"z":1,"a":2}}`
	for _, c := range [][2]string{
		{"body.i * body.f", "17.5"}, {"body.i / 2", "3.5"}, {"8 / 2", "4"}, {"body.i % 2", "1"}, {"1 + 0.5", "1.5"}, {"-body.f", "-2.5"},
		{"body.u - 1", "18446744073709551614"}, {"9007199254740993 / 1", "9007199254740993"}, {"body.i > body.f", "true"}, {"body.i == 7.0", "true"},
		{"body.h == body.h", "true"}, {"string(body.h)", "123456789012345678901234"}, {"int(body.i / 2)", "3"},
		{"body.h + 1", "!cannot be done"}, {"body.i / 0", "!division by zero"}, {"1.0 / 0.0", "!division by zero"}, {"9223372036854775807 + 1", "!overflow"},
		{"body.s + 1", "!string + int cannot be done"}, {"string(body.nil)", "!null has no text"},
		{"round(1.005, 2)", "1.01"}, {"round(0.1 + 0.2, 2)", "0.3"}, {"round(-2.5, 0)", "-3"}, {"string(1000000.0 * 1000000)", "1000000000000"},
		{"body.l.sum()", "4.5"}, {"body.l.join('-')", "3-1.5"}, {"body.l + [1]", "[3,1.5,1]"}, {"[1] + body.l", "[1,3,1.5]"}, {"size(body.l)", "2"},
		{"body.l == [3, 1.5] && [3, 1.5] == body.l && 3 in body.l", "true"}, {"body.l[?5].orValue(0)", "0"}, {"math.greatest(body.l)", "3"},
		{`{"z": 1, "a": {"y": null, "b": [body.o]}}`, `{"z":1,"a":{"y":null,"b":[{"z":1,"a":2}]}}`},
		{`{"z": 1, ?"a": body.?nope}`, `{"z":1}`}, {`{"z": 1, "a": body.?nope}`, `{"z":1,"a":null}`}, {`{"z": 1, ?"a": body.?i}`, `{"z":1,"a":7}`},
		{`{"a": 1, "b": 2}["b"]`, "2"}, {"body.o.map(k, k)", `["z","a"]`}, {`"z" in body.o && body.o == {"a": 2, "z": 1}`, "true"},
		{"type(body.o) == map && type(body.l) == list", "true"}, {"has(body.nil) && body.nil == null", "true"},
		{"body.s.trim().lower()", "ab"}, {"'a,b'.split(',')", `["a","b"]`}, {"'héllo'.substring(1, -1)", "éll"}, {"'abc'.substring(-9)", "abc"},
		{"'a'.base64()", "YQ=="}, {"'a'.sha256().substring(0, 8)", "ca978112"}, {`'{"a":[1]}'.json().a[0]`, "1"}, {"'x'.json()", "!not valid JSON"},
		{"body.s.matches('^ A')", "true"}, {"cel.bind(x, body.i, x * x)", "49"}, {"int('007') + double('1.5')", "8.5"},
		{"timestamp('2024-01-02T23:00:00Z') + duration('1h')", "2024-01-03T00:00:00Z"}, {"timestamp('2024-07-01T00:00:00Z').getHours('Europe/Paris')", "2"},
		{"now > timestamp('2024-01-01T00:00:00Z')", "true"}, {"properties['body'] != '' && !has(properties.nope)", "true"},
		{"body.", "!property body: column"},
	} {
		e := example{name: c[0], with: with{"body": c[0]}, body: body, want: c[1]}
		if detail, fails := strings.CutPrefix(c[1], "!"); fails {
			e.outcome = "fail: " + detail
		}
		all = append(all, e)
	}
	return all
}

const card = "4111111111111111"

func masks(name string, properties with, body, want string) example {
	return example{name: name, with: properties, body: strings.ReplaceAll(body, "CARD", card), want: want, secret: card[:8]}
}

func refuses(name string, properties with, body, outcome string) example {
	e := masks(name, properties, body, "")
	e.outcome = outcome
	return e
}

var theCard = with{"fields": "card"}

var maskCases = []example{
	masks("keeps the rest", theCard, `{"z":1.50,"card":"CARD","a":12345678901234567890123}`, `{"z":1.50,"card":"***","a":12345678901234567890123}`),
	masks("every spelling", theCard, `{"card":"CARD","CaRd":CARD,"c\u0061rd":["CARD"],"card":{"n":CARD}}`, `{"card":"***","CaRd":"***","c\u0061rd":"***","card":"***"}`),
	masks("through lists", with{"fields": "pay.card"}, `[{"pay":[[{"card":"CARD"}],{"card":null}],"pay":{"card":CARD}}]`, `[{"pay":[[{"card":"***"}],{"card":null}],"pay":{"card":"***"}}]`),
	masks("any depth", with{"fields": "**.pay.card"}, `{"pay":{"pay":{"card":"CARD"}},"l":[{"pay":[{"card":"CARD"}]}]}`, `{"pay":{"pay":{"card":"***"}},"l":[{"pay":[{"card":"***"}]}]}`),
	masks("wildcards", with{"fields": "a.*, b[*].n, c[1]"}, `{"a":{"x":CARD},"b":[{"n":CARD}],"c":[1,CARD]}`, `{"a":{"x":"***"},"b":[{"n":"***"}],"c":[1,"***"]}`),
	masks("keys from XML", with{"fields": "# from XML\n#text, @n"}, `{"#text":"CARD","@n":"CARD"}`, `{"#text":"***","@n":"***"}`),
	masks("the end", with{"fields": "a, b, c", "keep_last": "4", "with": "x"}, `{"a":CARD,"b":"1234567","c":["CARD"]}`, `{"a":"x1111","b":"x","c":"x"}`),
	masks("byte order mark", theCard, "\ufeff{\"card\":CARD}\r\n", `{"card":"***"}`),
	masks("absent", theCard, `{"a": 1}`, `{"a": 1}`),
	{name: "headers", with: with{"headers": "card"}, headers: "Card: " + card + "|A: 1|CARD: " + card, body: "x", want: "x", wantHeaders: "Card: ***|A: 1|CARD: ***", secret: card},
	refuses("required", with{"fields": "card", "required": "true"}, `{"pan":CARD}`, "reject: no card to mask"),
	refuses("cut short", theCard, `{"card":"CARD"`, "reject: not valid JSON"),
	refuses("two documents", theCard, "{}\n{\"card\":CARD}", "reject: not valid JSON"),
	refuses("XML", theCard, "<card>CARD</card>", "reject: not valid JSON"),
	refuses("Latin-1", theCard, "{\"card\":CARD,\"a\":\"\xe9\"}", "reject: not UTF-8"),
	refuses("empty", theCard, "", "reject: not valid JSON"),
	refuses("JSON in a string", theCard, `"{\"card\":CARD}"`, "reject: not a JSON object or list"),
	refuses("JSON in a string on the way", with{"fields": "pay.card"}, `{"pay":" {\"card\":CARD}"}`, "reject: JSON inside a string"),
	refuses("JSON in a string at any depth", with{"fields": "**.card"}, `{"a":["{\"card\":CARD}"]}`, "reject: JSON inside a string"),
	refuses("JSON in two strings", with{"fields": "a.b.card"}, `{"a":"{\"b\":\"{\\\"card\\\":CARD}\"}"}`, "reject: JSON inside a string"),
	refuses("broken JSON in a string", with{"fields": "pay.card"}, `{"pay":"{\"card\":CARD"}`, "reject: JSON inside a string"),
	masks("other JSON in a string", with{"fields": "**.card"}, `{"a":"{\"b\":1}","c":"[card"}`, `{"a":"{\"b\":1}","c":"[card"}`),
	refuses("too deep", with{"fields": "**.card"}, strings.Repeat("[", 300)+`{"card":CARD}`+strings.Repeat("]", 300), "reject: over 200 deep"),
	// Each of these would match nothing, and so hide nothing.
	refuses("an expression for a path", with{"fields": "body.card"}, `{"card":CARD}`, "fail: leave out body."),
	refuses("JSONPath", with{"fields": "$.card"}, `{"card":CARD}`, "fail: is not a path"),
	refuses("JSON Pointer", with{"fields": "/card"}, `{"card":CARD}`, "fail: is not a path"),
	refuses("single quotes", with{"fields": "'card'"}, `{"card":CARD}`, "fail: is not a path"),
	refuses("semicolons", with{"fields": "card;iban"}, `{"card":CARD}`, "fail: is not a path"),
	refuses("only a comment", with{"fields": "# card"}, `{"card":CARD}`, "fail: it would do nothing"),
	refuses("headers with no comma", with{"headers": "Card Token"}, "", "fail: property headers: "),
	refuses("headers with a wildcard", with{"headers": "X-*"}, "", "fail: property headers: "),
	refuses("bad number", with{"fields": "card", "keep_last": "-1"}, "", "fail: property keep_last: it must be a whole number"),
}

var orderSchema = with{"schema": `{"type":"object","required":["id"],"properties":{"id":{"$ref":"#/$defs/id"},"mail":{"format":"email"},
"n":{"maximum":9007199254740992},"total":{"multipleOf":0.01}},"$defs":{"id":{"type":"string","pattern":"^A"}}}`}

var validateCases = []example{
	{name: "passes as it is", with: orderSchema, body: order, want: order},
	{name: "exact decimals", with: orderSchema, body: `{"id":"A","total":19.99}`, want: `{"id":"A","total":19.99}`},
	{name: "required", with: orderSchema, body: "{}", outcome: "reject: the body breaks the schema at /required (id)\n"},
	{name: "reference", with: orderSchema, body: `{"id":"B"}`, outcome: "reject: the body breaks the schema at /$defs/id/pattern\nat /id: "},
	{name: "format", with: orderSchema, body: `{"id":"A","mail":"x"}`, outcome: "reject: /properties/mail/format\n"},
	{name: "large integers", with: orderSchema, body: `{"id":"A","n":9007199254740993}`, outcome: "reject: /properties/n/maximum\n"},
	{name: "a repeated key", with: orderSchema, body: `{"id":1,"id":"A"}`, outcome: "reject: the same key twice"},
	{name: "a vast number", with: orderSchema, body: `{"id":"A","total":1e999999}`, outcome: "reject: too long to validate"},
	{name: "not JSON", with: orderSchema, body: "{", outcome: "reject: not valid JSON"},
	{name: "draft 7", with: with{"schema": `{"$schema":"http://json-schema.org/draft-07/schema#","items":[{"type":"string"}]}`}, body: "[1]", outcome: "reject: /items/0/type"},
	{
		name: "steps", with: with{"schema": `{"items":{"allOf":[{"$ref":"#"},{"$ref":"#"}]}}`},
		body: strings.Repeat("[", 22) + strings.Repeat("]", 22), outcome: "reject: too many steps",
	},
	{
		name: "steps in draft 7", with: with{"schema": `{"$schema":"http://json-schema.org/draft-07/schema#","items":{"allOf":[{"$ref":"#"},{"$ref":"#"}]}}`},
		body: strings.Repeat("[", 22) + strings.Repeat("]", 22), outcome: "reject: too many steps",
	},
	{name: "no other schema is fetched", with: with{"schema": `{"$ref":"SERVER/api/json"}`}, body: "{}", outcome: "fail: property schema: "},
	{name: "bad schema", with: with{"schema": `{"type":"text"}`}, outcome: "fail: property schema: "},
	{name: "a file's name", with: with{"schema": "order.json"}, outcome: "fail: property schema: it is not valid JSON"},
}
