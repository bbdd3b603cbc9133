// A handler for tests. It carries out its property "do", and then each Do header
// of the message. Steps are separated by semicolons; each is a word and its arguments.
package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/waypost-bus/waypost/sdk"
)

func init() { sdk.Handle(handle) }
func main() {}

var (
	calls int
	tries = map[string]int{}
	kept  [][]byte
)

func handle(m *sdk.Message) error {
	calls++
	for _, script := range append([]string{m.Property("do")}, m.Header.Values("Do")...) {
		for step := range strings.SplitSeq(script, ";") {
			if words := strings.Fields(step); len(words) > 0 {
				if err := do(m, words[0], append(words[1:], "", "")); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func do(m *sdk.Message, verb string, args []string) error {
	n, _ := strconv.Atoi(args[0])
	d, _ := time.ParseDuration(args[0])
	switch verb {
	case "upper":
		m.Body = bytes.ToUpper(m.Body)
	case "append":
		m.Body = append(m.Body, args[0]...)
	case "grow":
		m.Body = make([]byte, n)
	case "json":
		var v map[string]any
		if err := json.Unmarshal(m.Body, &v); err != nil {
			return err
		}
		v["seen"] = true
		m.Body, _ = json.Marshal(v)
	case "set":
		m.Header.Set(args[0], strings.ReplaceAll(args[1], `\n`, "\r\n"))
	case "del":
		m.Header.Del(args[0])
	case "show":
		m.Header.Add("Property-"+args[0], m.Property(args[0]))
	case "leave":
		m.SetProperty(args[0], args[1])
	case "count":
		m.Header.Set("Calls", strconv.Itoa(calls))
	case "clock":
		m.Header.Set("Clock", strconv.FormatInt(time.Now().Unix(), 10))
	case "random":
		m.Header.Set("Random", strconv.FormatUint(rand.Uint64(), 10))
	case "route":
		m.SetForwardPath(args[:len(args)-2]...)
	case "send":
		m.Send(args[0], m.Body).Header.Set("Extra", args[1])
	case "reply":
		m.Send(m.Header.Get("Bus-Reply-To"), m.Body).Header.Set("Bus-Correlation-Id", m.Header.Get("Bus-Id"))
	case "echo": // an extra send that will do the same
		m.Send(args[0], m.Body).Header.Set("Do", m.Header.Get("Do"))
	case "sends":
		for i := range n {
			m.Send(args[1], []byte(strconv.Itoa(i)))
		}
	case "chains":
		for range n {
			m.Send(args[1], m.Body).SetForwardPath(strings.Split(args[2], ",")...)
		}
	case "scatter":
		return scatter(m, args[:len(args)-2])
	case "kv":
		return kv(m, args)
	case "fetch":
		return fetch(m, args[0])
	case "query":
		return query(m, args[0])
	case "sleep":
		time.Sleep(d)
	case "jitter":
		time.Sleep(rand.N(d))
	case "print":
		fmt.Println(args[0])
	case "leak":
		kept = append(kept, bytes.Repeat([]byte{1}, n))
	default:
		return fail(m, verb, args[0], n)
	}
	return nil
}

// scatter is not deterministic, so running it twice for one message would show.
// Every output names the roll that made it, and how many outputs that roll has.
func scatter(m *sdk.Message, queues []string) error {
	roll, extras := strconv.FormatUint(rand.Uint64(), 36), rand.IntN(3)
	for i := range extras + 1 {
		out, to := m, queues[rand.IntN(len(queues))]
		if i < extras {
			out = m.Send(to, m.Body)
		} else if rand.IntN(4) > 0 {
			m.SetForwardPath(to)
		}
		out.Header.Set("Roll", fmt.Sprint(roll, " ", i, " ", extras+1))
	}
	return nil
}

func fail(m *sdk.Message, verb, arg string, n int) error {
	switch verb {
	case "drop":
		return sdk.Drop
	case "reject":
		return fmt.Errorf("%w", sdk.Reject(arg))
	case "retry": // the first n times
		if tries[m.Header.Get("Bus-Id")]++; tries[m.Header.Get("Bus-Id")] <= n {
			return sdk.Retry(errors.New("not yet"))
		}
		return nil
	case "down-until":
		if time.Now().UnixMilli() < int64(n) {
			return sdk.Retry(errors.New("the dependency is down"))
		}
		return nil
	case "panic":
		explode(arg)
	case "exit":
		os.Exit(n)
	case "spin":
		for {
			calls++
		}
	case "recurse":
		calls = recurse(0)
	case "block":
		select {}
	case "hog":
		for {
			kept = append(kept, make([]byte, 1<<20))
		}
	case "flood":
		for line := strings.Repeat("flood\n", 1000); ; {
			fmt.Fprint(os.Stderr, line)
		}
	case "snoop":
		_, err := os.ReadDir("/")
		return fmt.Errorf("files: %w; variables: %d", err, len(os.Environ()))
	}
	return errors.New(verb + " " + arg)
}

//go:noinline
func explode(text string) { panic(text) }

func recurse(depth int) int { return recurse(depth+1) + 1 } //nolint:staticcheck // on purpose
