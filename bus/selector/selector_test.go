package selector_test

import (
	"errors"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/waypost-bus/waypost/bus/message"
	"github.com/waypost-bus/waypost/bus/selector"
	_ "github.com/waypost-bus/waypost/internal/seeded"
)

var headers = message.Header(strings.Join([]string{
	"Bus-Id: abc", "Bus-Time: 1970-01-01T00:00:01.500Z", "Bus-Correlation-Id: 7", "Bus-Types: amount=int, zip=string,vip=boolean,rate=double,f=float,bad=int",
	"amount: 250", "zip: 01234", "vip: true", "rate: 2", "f: 0.1", "bad: 1.5", "loose: 010", "word: it's_é", "flag: TRUE", "empty:",
	"Content-Type: json", "big: 9007199254740993", "inf: inf", "",
}, "\r\n"))

// truth tells unknown from false by also trying the negation.
func truth(t testing.TB, text string) string {
	t.Helper()
	s, err := selector.Compile(text)
	negated, _ := selector.Compile("NOT (" + text + ")")
	switch {
	case err != nil:
		t.Fatalf("%s: %v", text, err)
	case s.Matches(headers):
		return "true"
	case negated.Matches(headers):
		return "false"
	}
	return "unknown"
}

var cases = map[string][]string{
	"true": {
		"amount = 250 and rate = 2.0", "amount BETWEEN 250 AND 300", "amount NOT BETWEEN 1 AND 2", "1 + 2 * 3 - -1 = 8", "amount / 100 = 2", "rate / 4 = .5",
		"zip = '01234'", "loose = 10 AND loose = '010' AND loose > 9.5", "loose < amount", "vip", "vip = TRUE", "flag", "flag <> false", "empty = ''",
		"word = 'it''s_é'", "word LIKE 'it%!__' ESCAPE '!'", "word NOT LIKE '_'", "zip IN ('a', '01234')", "zip NOT IN ('a')",
		"none IS NULL AND zip IS NOT NULL AND bad IS NULL", "none = 1 OR vip", "TRUE OR FALSE AND FALSE", "NOT amount = 1",
		`"Content-Type" = 'json'`, `"Bus-Id" = JMSMessageID`, "JMSCorrelationID = '7'", "JMSTimestamp = 1500",
		"0x10 = 16 AND 010 = 8 AND 5L = 5 AND 1e2 = 100 AND 7. = 7d", "-9223372036854775808 < 0", "f = 0.1f",
		"big = 9007199254740993 AND big <> 9007199254740992", "none NOT BETWEEN 1 AND 2 OR 5 NOT BETWEEN none AND 4",
	},
	"false": {
		"zip = 1234", "zip <> 1234", "amount = '250'", "vip = 1", "word > 1", "inf > 1", "amount LIKE '250'", "amount NOT IN ('1')", "f = 0.1",
		"none = 1 AND FALSE", "5 BETWEEN none AND 4", "Amount IS NOT NULL", "JMSCorrelationID = 7", "0.0 / 0 = 0.0 / 0",
	},
	"unknown": {
		"none = none", "none <> 1", "none + 1 = 1", "none", "word", "none = 1 AND vip", "none = 1 OR NOT vip", "none NOT LIKE 'a'",
		"none NOT IN ('a')", "5 BETWEEN none AND 6", "amount / 0 = 1", "word * 2 = 1", "-none = 0",
	},
}

func TestEvaluation(t *testing.T) {
	for want, selectors := range cases {
		for _, text := range selectors {
			if got := truth(t, text); got != want {
				t.Errorf("%s is %s, want %s", text, got, want)
			}
			s, _ := selector.Compile(text)
			if n := testing.AllocsPerRun(10, func() { s.Matches(headers) }); n > 0 {
				t.Errorf("%s allocates %v times", text, n)
			}
		}
	}
}

func TestSyntaxErrors(t *testing.T) {
	for text, want := range map[string]string{
		"Bus-Exception-Handler = 'x'": `column 1: a name with a hyphen goes in double quotes: "Bus-Exception-Handler"`,
		"Content-Type = 'json'":       "column 1: this is a number, where a string is needed; a name with a hyphen",
		"é = 1 AMD b":                 "column 7: expected AND, OR or the end, not AMD",
		"a != 1":                      "column 3: != is written <>",
		"a = 'x":                      "column 5: this ' is never closed",
		"a = ‘x’":                     "column 5: ‘ is written '",
		"(a = 1":                      "column 7: expected ), but the selector ends",
		"a = NULL":                    "column 5: nothing equals NULL",
		"a > 'x'":                     "column 5: this is a string, where a number is needed",
		"3 + 5":                       "column 1: this is a number, where a condition is needed",
		"a IN (1)":                    "column 7: expected a string",
		"a NOT 1":                     "column 7: expected BETWEEN, IN or LIKE",
		"a LIKE 'x!' ESCAPE '!'":      "column 8: the pattern ends with its escape",
		"a LIKE 'x' ESCAPE '!!'":      "column 19: ESCAPE takes one character",
		"a = 9223372036854775808":     "column 5: 9223372036854775808 is not a number, or is out of range",
		"a = 12abc":                   "column 5: 12abc is not a number",
		strings.Repeat("(", 101):      "nested more than 100 deep",
		strings.Repeat("NOT ", 101):   "nested more than 100 deep",
		strings.Repeat("-", 200):      "nested more than 100 deep",
		strings.Repeat(" ", 16385):    "over the limit of 16384 bytes",
		"a LIKE '" + strings.Repeat("%", 1025) + "'": "over the limit of 1024",
	} {
		if _, err := selector.Compile(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40s gave %v, want %s", text, err, want)
		}
	}
}

func TestLikeAgreesWithRegexp(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		for range 20 {
			pattern, s := rapid.StringMatching(`[aé%_]{0,7}`).Draw(t, "pattern"), rapid.StringMatching(`[aéb]{0,8}`).Draw(t, "text")
			want := regexp.MustCompile("^" + strings.NewReplacer("%", ".*", "_", ".").Replace(pattern) + "$").MatchString(s)
			if sel, _ := selector.Compile("x LIKE '" + pattern + "'"); sel.Matches(message.Header("x: "+s+"\r\n")) != want {
				t.Fatalf("%q LIKE %q should be %v", s, pattern, want)
			}
		}
	})
}

// With backtracking, this would not end.
func TestLikeDoesNotBacktrack(t *testing.T) {
	s, _ := selector.Compile("x LIKE '" + strings.Repeat("%a", 500) + "b'")
	if s.Matches(message.Header("x: " + strings.Repeat("a", 30_000) + "\r\n")) {
		t.Error("it matched")
	}
}

func TestTopicFilters(t *testing.T) {
	for pair, want := range map[[2]string]bool{
		{"eu.>", "eu.de.berlin"}: true, {"eu.>", "eu"}: false, {"eu.*", "eu.de"}: true, {"eu.*", "eu.de.x"}: false, {"*.de", "eu.de"}: true,
		{"eu", "eu"}: true, {"eu", "eu.de"}: false, {"eu.de", "eu"}: false, {">", "a"}: true, {">", ""}: false, {"", ""}: true,
	} {
		if got := (selector.Filter{Topic: pair[0]}).Matches(message.Header("Bus-Topic: " + pair[1] + "\r\n")); got != want {
			t.Errorf("%q on %q is %v", pair[0], pair[1], got)
		}
	}
}

func FuzzCompile(f *testing.F) {
	for _, selectors := range cases {
		for _, text := range selectors {
			f.Add(text)
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		s, err := selector.Compile(text)
		if syntax := (&selector.SyntaxError{}); err != nil {
			if !errors.As(err, &syntax) || syntax.Column < 1 || syntax.Column > utf8.RuneCountInString(text)+1 {
				t.Fatalf("bad error %v", err)
			}
			return
		}
		if negated, err := selector.Compile("NOT (" + text + ")"); s.Matches(headers) && err == nil && negated.Matches(headers) {
			t.Fatal("it is true, and so is its negation")
		}
	})
}

func BenchmarkMatches(b *testing.B) {
	s, _ := selector.Compile("amount > 100 AND zip IN ('01234', '99999') AND word LIKE 'it%'")
	for b.Loop() {
		s.Matches(headers)
	}
}
