package main

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	"github.com/waypost-bus/waypost/bus/loader"

	"github.com/urfave/cli/v2"

	"github.com/waypost-bus/waypost/bus/config"
	"github.com/waypost-bus/waypost/bus/message"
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
