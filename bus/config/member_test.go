package config_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
)

func member(name string, n int) string {
	return fmt.Sprintf("[[member]]\nname = %q\nlisten = \"127.0.0.1:%d\"\ncluster = \"127.0.0.1:%d\"\n", name, 4222+n, 6222+n)
}

var three = member("a", 0) + member("b", 1) + member("c", 2)

func TestMembers(t *testing.T) {
	c, err := parse("waypost.toml", "/etc/bus", three)
	if err != nil {
		t.Fatal(err)
	}
	b, err := c.Bus.As("b")
	if err != nil || b.Listen != "127.0.0.1:4223" || b.Console != "127.0.0.1:8223" || b.Data != filepath.Join("/etc/bus", "data", "b") {
		t.Errorf("member b is %+v (%v)", b, err)
	}
	for name, want := range map[string]string{"": "--member", "d": "not defined"} {
		if _, err := c.Bus.As(name); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("member %q gave %v", name, err)
		}
	}
}

func TestBadMembers(t *testing.T) {
	const queue = "[[queue]]\nname = \"q\"\n"
	far := strings.ReplaceAll(three, `cluster = "127.0.0.1`, `cluster = "10.0.0.1`)
	for text, want := range map[string]string{
		three + member("A", 3):                               "another member has that name",
		three + member("d", 2):                               "already uses",
		three + member("d.e", 3):                             "no dot",
		strings.Replace(three, "127.0.0.1:6222", ":6222", 1): "the other members can connect to",
		far:                                                             "needs tls and users",
		"[bus]\n" + someTLS + far + anyUser:                             "cluster_secret",
		"[bus]\ncluster_secret = \"short\"\n":                           "at least 16",
		three + queue + "replicas = 6":                                  "replicas",
		three + queue + `execution_point = "d"`:                         `member "d" is not defined`,
		three + queue + `partitions = ["a", "d"]`:                       `member "d" is not defined`,
		three + queue + `partitions = ["a", "a"]`:                       "twice",
		three + queue + "partitions = [\"a\"]\nordered = true":          "ordered",
		three + queue + "partitions = [\"a\"]\nexecution_point = \"a\"": "leave out execution_point",
		three + queue + "partitions = [\"a\"]\n[[alias]]\nname = \"x\"\ntarget = \"q\"\npartitions = [\"b\"]": "partition",
	} {
		refused(t, text, want)
	}
}
