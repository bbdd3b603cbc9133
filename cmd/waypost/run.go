package main

import (
	"context"
	"fmt"
	"os"
	goruntime "runtime"
	"runtime/pprof"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/waypost-bus/waypost/bus"
	"github.com/waypost-bus/waypost/bus/config"
)

const stopTimeout = 10 * time.Second

func runCommand() *cli.Command {
	return &cli.Command{
		Name: "run", Usage: "run the bus until SIGTERM or Ctrl-C",
		Flags: []cli.Flag{
			configFlag(),
			&cli.BoolFlag{Name: "discard", Usage: "delete the messages of points that the file no longer has"},
			&cli.StringFlag{Name: "cpu-profile", Usage: "write a Go CPU profile to `FILE`"},
		},
		Action: run,
	}
}

func run(c *cli.Context) error {
	if err := wantArgs(c, 0, 0); err != nil {
		return err
	}
	cfg, err := config.Load(c.String("config"))
	if err != nil {
		return err
	}
	defer goruntime.KeepAlive(ballast())
	log := newLogger()
	b, err := bus.Start(c.Context, cfg, bus.Options{Log: log, Cache: os.Getenv(cacheVariable), Discard: c.Bool("discard"), Exits: true})
	if err != nil {
		if c.Err() != nil {
			return nil // asked to stop, and stopped
		}
		return err
	}
	if path := c.String("cpu-profile"); path != "" {
		f, err := os.Create(path)
		if err == nil {
			defer f.Close()
			defer pprof.StopCPUProfile()
			err = pprof.StartCPUProfile(f)
		}
		if err != nil {
			log.Error("no CPU profile", "error", err)
		}
	}
	fmt.Printf("waypost ready: bus %s at %s\n", cfg.Bus.Name, b.URL)

	<-c.Done()
	ctx, cancel := context.WithTimeout(context.Background(), stopTimeout)
	defer cancel()
	if err := b.Stop(ctx); err != nil {
		return fmt.Errorf("the stop was not clean, so some acked messages may be delivered again: %w", err)
	}
	log.Info("stopped")
	return nil
}

// ballast is never touched, so it takes no memory, but Go's collector counts it.
// That spaces collections out while the heap is small, without the multiple of
// a large heap that a higher GOGC would cost.
func ballast() []byte { return make([]byte, 64<<20) }
