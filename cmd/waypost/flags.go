package main

import (
	"cmp"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/waypost-bus/waypost/bus/loader"

	"github.com/nats-io/nats.go"
	"github.com/urfave/cli/v2"

	"github.com/waypost-bus/waypost/bus/config"
	"github.com/waypost-bus/waypost/bus/message"
	"github.com/waypost-bus/waypost/client"
	"github.com/waypost-bus/waypost/sdk/abi"
)

const cacheVariable = "WAYPOST_CACHE"

func configFlag() cli.Flag {
	return &cli.StringFlag{Name: "config", Aliases: []string{"c"}, Value: config.DefaultFile, Usage: "the bus's `FILE`"}
}

func fileFlag() cli.Flag {
	return &cli.StringFlag{Name: "file", Aliases: []string{"f"}, Usage: "read from `FILE`"}
}

func jsonFlag(usage string) cli.Flag { return &cli.BoolFlag{Name: "json", Usage: usage} }

func headerFlag() cli.Flag {
	return &cli.StringSliceFlag{Name: "header", Aliases: []string{"H"}, KeepSpace: true, Usage: "add the header `NAME=VALUE`"}
}

// serverFlags are for the commands that talk to a running bus.
func serverFlags(more ...cli.Flag) []cli.Flag {
	server := &cli.StringFlag{
		Name: "server", Aliases: []string{"s"}, Usage: "the bus's `URL`",
		DefaultText: "$WAYPOST_URL, else listen in the bus's file, else " + config.DefaultListen,
	}
	return append(more, server, configFlag())
}

func connect(c *cli.Context, opts ...nats.Option) (*nats.Conn, error) {
	server, named := c.String("server"), c.IsSet("config")
	// The file that apply sends need not be the bus's own, so it does not beat WAYPOST_URL.
	if server == "" && (!named || c.Command.Name == "apply") {
		server = os.Getenv("WAYPOST_URL")
	}
	if _, err := os.Stat(c.String("config")); server == "" && (err == nil || named) {
		file, err := config.Read(c.String("config"))
		if err == nil {
			server, err = file.Listen()
		}
		if err != nil && file.Name != "" && c.Command.Name != "apply" {
			return nil, fmt.Errorf("%w\nso it does not say where the bus listens: put it right, or name the bus with --server", err)
		} else if err != nil {
			return nil, err
		}
		if strings.HasSuffix(server, ":0") {
			return nil, fmt.Errorf("%s lets the bus pick its port: give the URL from its `waypost ready` line with --server or WAYPOST_URL", file.Name)
		}
	}
	return client.Connect(cmp.Or(server, config.DefaultListen), opts...)
}

// reconnecting is for a command that outlasts restarts of the bus.
func reconnecting() []nats.Option {
	return []nats.Option{nats.MaxReconnects(-1), nats.ReconnectWait(250 * time.Millisecond), func(o *nats.Options) error { o.AllowReconnect = true; return nil }}
}

// onBus makes the action of a command that needs a bus, and takes this many arguments.
func onBus(least, most int, do func(*cli.Context, *nats.Conn) error) cli.ActionFunc {
	return func(c *cli.Context) error {
		if err := wantArgs(c, least, most); err != nil {
			return err
		}
		nc, err := connect(c)
		if err != nil {
			return err
		}
		defer nc.Close()
		return do(c, nc)
	}
}

func headerOf(c *cli.Context) (h message.Header, err error) {
	for _, field := range c.StringSlice("header") {
		at := strings.IndexAny(field, "=:")
		if at < 0 {
			return nil, usagef(c.Command, "-H %s: write NAME=VALUE", field)
		}
		if err := abi.CheckField(field[:at], field[at+1:]); err != nil {
			return nil, usagef(c.Command, "-H: %v", err)
		}
		h = abi.Append(h, field[:at], field[at+1:])
	}
	return h, nil
}

// userCache is where commands that have no data folder keep compiled handlers.
func userCache() string {
	if dir := os.Getenv(cacheVariable); dir != "" {
		return dir
	}
	dir, err := os.UserCacheDir()
	if err != nil {
		return ""
	}
	return filepath.Join(dir, "waypost")
}

func newLoader() loader.Loader {
	return loader.Loader{Cache: userCache(), Log: slog.New(slog.NewTextHandler(os.Stderr, nil))}
}
