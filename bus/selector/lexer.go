package selector

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

type tokenKind uint8

const (
	endToken    tokenKind = iota
	symbolToken           // an operator, or a keyword in capitals
	nameToken
	stringToken
	numberToken
)

type token struct {
	kind    tokenKind
	text    string
	at, end int // byte offsets
}

var (
	keywords = []string{"AND", "OR", "NOT", "BETWEEN", "LIKE", "ESCAPE", "IN", "IS", "NULL", "TRUE", "FALSE"}
	// mistakes are operators from other languages. They are tried before symbols.
	mistakes = [][2]string{{"!=", "<>"}, {"==", "="}, {"&&", "AND"}, {"||", "OR"}, {"‘", "'"}, {"’", "'"}, {"“", `"`}}
	symbols  = []string{"<>", "<=", ">=", "=", "<", ">", "+", "-", "*", "/", "(", ")", ","}
)

// lexer holds one token. The first error sticks, and ends the tokens.
type lexer struct {
	source string
	token
	err *SyntaxError
}

func (l *lexer) fail(at int, format string, args ...any) {
	if l.err == nil {
		l.err = &SyntaxError{Column: utf8.RuneCountInString(l.source[:at]) + 1, Text: fmt.Sprintf(format, args...)}
	}
	l.token = token{at: len(l.source), end: len(l.source)}
}

func isNamePart(r rune) bool {
	return r == '_' || r == '$' || unicode.IsLetter(r) || unicode.IsDigit(r)
}

func nameLength(s string) int { return len(s) - len(strings.TrimLeftFunc(s, isNamePart)) }

func (l *lexer) advance() {
	rest := strings.TrimLeftFunc(l.source[l.end:], unicode.IsSpace)
	at := len(l.source) - len(rest)
	emit := func(kind tokenKind, text string, size int) { l.token = token{kind, text, at, at + size} }
	first, _ := utf8.DecodeRuneInString(rest)
	switch digits, _ := decimalLength(rest); {
	case rest == "":
		emit(endToken, "", 0)
	case digits > 0:
		size := digits + nameLength(rest[digits:])
		emit(numberToken, rest[:size], size)
	case first == '\'' || first == '"':
		l.quoted(at, rest)
	case isNamePart(first):
		word := rest[:nameLength(rest)]
		if upper := strings.ToUpper(word); len(upper) == len(word) && slices.Contains(keywords, upper) {
			emit(symbolToken, upper, len(word))
		} else if strings.HasPrefix(rest, "Bus-") {
			name := rest[:len(rest)-len(strings.TrimLeftFunc(rest, func(r rune) bool { return r == '-' || isNamePart(r) }))]
			l.fail(at, `a name with a hyphen goes in double quotes: "%s"`, name)
		} else {
			emit(nameToken, word, len(word))
		}
	default:
		starts := func(s string) bool { return strings.HasPrefix(rest, s) }
		if i := slices.IndexFunc(mistakes, func(m [2]string) bool { return starts(m[0]) }); i >= 0 {
			l.fail(at, "%s is written %s", mistakes[i][0], mistakes[i][1])
		} else if i := slices.IndexFunc(symbols, starts); i >= 0 {
			emit(symbolToken, symbols[i], len(symbols[i]))
		} else {
			l.fail(at, "unexpected %q; a name that holds it goes in double quotes", first)
		}
	}
}

// quoted reads a string or name, in which a doubled quote stands for one.
func (l *lexer) quoted(at int, rest string) {
	quote, size := rest[:1], 1
	for {
		n := strings.Index(rest[size:], quote)
		if n < 0 {
			l.fail(at, "this %s is never closed", quote)
			return
		}
		if size += n + 1; !strings.HasPrefix(rest[size:], quote) {
			break
		}
		size++
	}
	l.token = token{stringToken, strings.ReplaceAll(rest[1:size-1], quote+quote, quote), at, at + size}
	if quote == `"` {
		l.kind = nameToken
	}
}

// accept passes a symbol or keyword, if it comes next.
func (l *lexer) accept(symbol string) bool {
	if l.kind != symbolToken || l.text != symbol {
		return false
	}
	l.advance()
	return true
}

func (l *lexer) expect(symbol string) {
	if !l.accept(symbol) {
		l.unexpected(symbol)
	}
}

func (l *lexer) unexpected(want string) {
	if l.kind == endToken {
		l.fail(l.at, "expected %s, but the selector ends", want)
	} else {
		l.fail(l.at, "expected %s, not %.40s", want, l.source[l.at:l.end])
	}
}
