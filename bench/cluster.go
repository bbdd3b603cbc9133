package bench

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const (
	replicated  = "waypost, 3 replicas"
	relayed     = "waypost, 3 replicas, clients at another member"
	partitioned = "waypost, 3 partitions of 3 replicas"
	loopR3      = "native loop, 3 replicas, fsync on"
)

var members = []string{"a", "b", "c"}

func ordersWith(line string) string {
	return strings.Replace(fmt.Sprintf(mediatedBy, "upper"), `mediation = "upper"`, "mediation = \"upper\"\n"+line, 1)
}

// Clients are at the first member, unless there is a partition for each.
var clusterSystems = []system{
	{name: loopR3, clustered: true, fsync: true, share: 4, route: loopRoute},
	{name: replicated, clustered: true, share: 2, definition: ordersWith(`execution_point = "a"`), route: ordersRoute},
	{name: relayed, clustered: true, share: 2, definition: ordersWith(`execution_point = "b"`), route: ordersRoute},
	{name: partitioned, clustered: true, partitioned: true, share: 2, definition: ordersWith(`partitions = ["a", "b", "c"]`), route: ordersRoute},
}

// freeRoutes returns an address for each member.
func freeRoutes() (addresses []string, _ error) {
	for range members {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer l.Close()
		addresses = append(addresses, l.Addr().String())
	}
	return addresses, nil
}

func memberTables(routes []string) (text string) {
	for i, route := range routes {
		text += fmt.Sprintf("\n[[member]]\nname = %q\ncluster = %q\n", members[i], route)
	}
	return text
}

var cpuSeconds = regexp.MustCompile(`\nprocess_cpu_seconds_total (\S+)`)

// cpuTime is what a bus has used so far, or 0 if it does not say.
func cpuTime(ctx context.Context, console string) time.Duration {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, console+"/metrics", nil)
	if err != nil {
		return 0
	}
	res, err := http.DefaultClient.Do(req)
	if err != nil {
		return 0
	}
	defer res.Body.Close()
	text, _ := io.ReadAll(res.Body)
	var seconds float64
	if found := cpuSeconds.FindSubmatch(text); found != nil {
		seconds, _ = strconv.ParseFloat(string(found[1]), 64)
	}
	return time.Duration(seconds * float64(time.Second))
}
