package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"github.com/waypost-bus/waypost/bus/config"
	"github.com/waypost-bus/waypost/client"
)

const passwordVariable = "WAYPOST_PASSWORD"

// serverFlags are for the commands that talk to a running bus.
func serverFlags(more ...cli.Flag) []cli.Flag {
	const category = "Connecting:"
	return append(more, configFlag(),
		&cli.StringFlag{
			Name: "server", Aliases: []string{"s"}, Usage: "the bus's `URL`", Category: category,
			DefaultText: "$WAYPOST_URL, else listen in the bus's file, else " + config.DefaultListen,
		},
		&cli.StringFlag{Name: "user", Aliases: []string{"u"}, EnvVars: []string{"WAYPOST_USER"}, Category: category,
			Usage: "log in as `NAME`, with the password in $" + passwordVariable + " or else one that is asked for"},
		&cli.StringFlag{Name: "tls-ca", EnvVars: []string{"WAYPOST_TLS_CA"}, Category: category, Usage: "trust the authority in `FILE`"},
		&cli.StringFlag{Name: "tls-cert", EnvVars: []string{"WAYPOST_TLS_CERT"}, Category: category, Usage: "log in with the certificate in `FILE`"},
		&cli.StringFlag{Name: "tls-key", EnvVars: []string{"WAYPOST_TLS_KEY"}, Category: category, Usage: "the `FILE` with that certificate's key"})
}

func connect(c *cli.Context, opts ...nats.Option) (*nats.Conn, error) {
	s := client.Server{
		URL: c.String("server"), User: c.String("user"), Password: os.Getenv(passwordVariable),
		TLS: config.TLS{CA: c.String("tls-ca"), Cert: c.String("tls-cert"), Key: c.String("tls-key")},
	}
	named := c.IsSet("config")
	// The file that apply sends need not be the bus's own, so it does not beat WAYPOST_URL.
	if s.URL == "" && (!named || c.Command.Name == "apply") {
		s.URL = os.Getenv("WAYPOST_URL")
	}
	if _, err := os.Stat(c.String("config")); err == nil || named {
		if err := findBus(c, &s); err != nil {
			return nil, err
		}
	}
	s.URL = cmp.Or(s.URL, config.DefaultListen)
	if strings.Contains(s.URL, "@") && s.User == os.Getenv("WAYPOST_USER") && c.IsSet("server") {
		s.User = "" // what is typed beats the environment
	}
	if user, password := s.Login(); user != "" && password == "" && s.TLS.Cert == "" {
		typed, err := askPasswords("Password for " + user)
		if errors.Is(err, errNoTerminal) {
			return nil, fmt.Errorf("user %q needs a password: set %s (%w)", user, passwordVariable, err)
		} else if err != nil {
			return nil, err
		}
		s.Password = typed[0]
	}
	return s.Connect(opts...)
}

// findBus takes from the bus's file what the command line has not said.
func findBus(c *cli.Context, s *client.Server) error {
	var bus config.Bus
	file, err := config.Read(c.String("config"))
	if err == nil {
		bus, err = file.Listen()
	}
	addresses := bus.Addresses()
	switch {
	case s.URL != "" && slices.ContainsFunc(addresses, func(listen string) bool { return isOwn(s.URL, listen) }):
		s.Own = bus.TLS.Cert
	case s.URL != "":
	case err != nil && file.Name != "" && c.Command.Name != "apply":
		return fmt.Errorf("%w\nso it does not say where the bus listens: put it right, or name the bus with --server", err)
	case err != nil:
		return err
	case slices.ContainsFunc(addresses, func(listen string) bool { return strings.HasSuffix(listen, ":0") }):
		return fmt.Errorf("%s lets the bus pick its port: give the URL from its `waypost ready` line with --server or WAYPOST_URL", file.Name)
	default:
		s.URL, s.Own = strings.Join(addresses, ","), bus.TLS.Cert
	}
	return nil
}

// isOwn reports whether a URL leads to the bus on this machine that listens at an address.
func isOwn(url, listen string) bool {
	host, port, _ := net.SplitHostPort(url[strings.LastIndexAny(url, "@/")+1:])
	here := config.IsLoopback(host) || net.ParseIP(host).IsUnspecified()
	return here && (strings.HasSuffix(listen, ":"+port) || strings.HasSuffix(listen, ":0") && strings.HasPrefix(url, "tls://"))
}

// askPasswords reads one for each prompt from the terminal, since standard input may hold messages.
func askPasswords(prompts ...string) (typed []string, _ error) {
	terminal := os.Stdin
	if tty, err := os.Open("/dev/tty"); err == nil {
		defer tty.Close()
		terminal = tty
	}
	fd := int(terminal.Fd())
	state, err := term.MakeRaw(fd) // so that Ctrl-C ends the line, and the terminal is put back
	if err != nil {
		return nil, errNoTerminal
	}
	defer func() { _ = term.Restore(fd, state) }()
	lines := term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{terminal, os.Stderr}, "")
	for _, prompt := range prompts {
		password, err := lines.ReadPassword(prompt + ": ")
		if err != nil {
			fmt.Fprint(os.Stderr, "\r\n")
		}
		if err != nil || password == "" {
			return nil, errors.New("no password was typed")
		}
		typed = append(typed, password)
	}
	return typed, nil
}

var errNoTerminal = errors.New("there is no terminal to ask at")

// reconnecting is for a command that outlasts restarts of the bus.
func reconnecting() []nats.Option {
	return []nats.Option{
		nats.MaxReconnects(-1), nats.ReconnectWait(250 * time.Millisecond), func(o *nats.Options) error { o.AllowReconnect = true; return nil },
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			if !errors.Is(err, nats.ErrAuthorization) { // whyClosed reports that
				fmt.Fprintln(os.Stderr, err)
			}
		}),
	}
}

// whyClosed explains the error that ends such a command.
func whyClosed(nc *nats.Conn, err error) error {
	if err != nil && errors.Is(nc.LastError(), nats.ErrAuthorization) {
		return errors.New("the bus closed the connection, and now refuses the login: its users or passwords have changed")
	}
	return err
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
