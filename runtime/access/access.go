// Package access answers handlers' requests for data, within what each is granted.
package access

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"

	"github.com/waypost-bus/waypost/runtime/kv"
	"github.com/waypost-bus/waypost/sdk/abi"
)

// MaxAnswer is how many bytes a response's body or a query's rows may have.
const MaxAnswer = 8 << 20

// Allow is what one handler is granted.
type Allow struct {
	Buckets []string
	URLs    []string // each passes CheckPrefix
	Queries map[string]Query
}

// Grants serves one handler. It is safe for concurrent use.
type Grants struct {
	handler  string
	buckets  []string
	prefixes []location
	queries  map[string]statement
}

// Open connects to nothing until it is asked to.
func Open(handler string, allow Allow) (*Grants, error) {
	g := &Grants{handler: handler, buckets: allow.Buckets, queries: map[string]statement{}}
	for _, text := range allow.URLs {
		prefix, err := parsePrefix(text)
		if err != nil {
			return nil, err
		}
		g.prefixes = append(g.prefixes, prefix)
	}
	for name, q := range allow.Queries {
		db, err := share(q.URL)
		if err != nil {
			g.Close()
			return nil, fmt.Errorf("query %q: %w", name, err)
		}
		g.queries[name] = statement{db, q.SQL}
	}
	return g, nil
}

// Close gives up its databases. No call may be running.
func (g *Grants) Close() {
	for _, q := range g.queries {
		q.db.release()
	}
}

// outage is an error that may pass.
type outage struct{ error }

var errMalformed = errors.New("the request has too few fields, or a length is wrong")

func (g *Grants) denied(what, key string, name any) error {
	return fmt.Errorf("%s is not granted to handler %q: add %.200q to its allow.%s", what, g.handler, name, key)
}

// Call is a runtime.Access.
func (g *Grants) Call(deadline func() (context.Context, context.CancelFunc), txn *kv.Txn, op string, args abi.Fields) (answer abi.Fields) {
	var err error
	switch op {
	case abi.OpGet, abi.OpPut, abi.OpDelete, abi.OpAdd:
		answer, err = g.kv(txn, op, args)
	case abi.OpFetch, abi.OpQuery:
		ctx, cancel := deadline()
		defer cancel()
		if op == abi.OpFetch {
			answer, err = g.fetch(ctx, args)
		} else {
			answer, err = g.query(ctx, args)
		}
	default:
		err = fmt.Errorf("%.80q is not a request that this bus knows", op)
	}
	switch {
	case err == nil:
		return answer
	case errors.As(err, &outage{}):
		return abi.Pack(abi.Outage, err.Error())
	}
	return abi.Pack(abi.Refused, err.Error())
}

func (g *Grants) kv(txn *kv.Txn, op string, args abi.Fields) (abi.Fields, error) {
	var bucket, name, value []byte
	args, ok := args.Scan(&bucket, &name)
	if ok && (op == abi.OpPut || op == abi.OpAdd) {
		_, ok = args.Scan(&value)
	}
	if !ok {
		return nil, errMalformed
	}
	i := slices.IndexFunc(g.buckets, func(granted string) bool { return granted == string(bucket) })
	if i < 0 {
		return nil, g.denied(fmt.Sprintf("bucket %.200q", bucket), "kv", bucket)
	}
	key := kv.Key{Bucket: g.buckets[i], Name: string(name)}
	switch op {
	case abi.OpGet:
		v, err := txn.Get(key)
		if !v.Found {
			return abi.Pack(abi.Missing), err
		}
		return abi.Pack(abi.OK, v.Text), nil
	case abi.OpAdd:
		n, err := strconv.ParseInt(string(value), 10, 64)
		if err != nil {
			return nil, fmt.Errorf("%.40q is not a whole number to add", value)
		}
		return abi.Pack(abi.OK), txn.Add(key, n)
	}
	return abi.Pack(abi.OK), txn.Put(kv.Write{Key: key, Value: kv.Value{Text: string(value), Found: op == abi.OpPut}})
}

// cause leaves out the addresses and names that an error's outer parts hold, since those may come from ${VAR}.
func cause(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return errors.New("no answer came within the handler's timeout")
	}
	for {
		switch e := err.(type) { //nolint:errorlint // it is the chain that is walked
		case *net.DNSError:
			return errors.New(e.Err)
		case interface{ Unwrap() []error }:
			all := e.Unwrap()
			err = all[len(all)-1]
		default:
			if errors.Unwrap(err) == nil {
				return err
			}
			err = errors.Unwrap(err)
		}
	}
}
