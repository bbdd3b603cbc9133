package bus_test

import (
	"bytes"
	"slices"
	"strconv"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/waypost-bus/waypost/bus/admin"
	"github.com/waypost-bus/waypost/client"
	. "github.com/waypost-bus/waypost/internal/testbus"
	"github.com/waypost-bus/waypost/internal/testguest"
)

func takeBackup(b *Bus) []byte {
	var file bytes.Buffer
	_, err := client.Backup(b.T.Context(), b.Conn, &file, func(admin.Progress) {})
	b.Must(err)
	return file.Bytes()
}

func restoring(b *Bus, file []byte, discard bool) admin.RestoreRequest {
	id, err := admin.Send(b.T.Context(), b.Conn, bytes.NewReader(file))
	b.Must(err)
	return admin.RestoreRequest{Upload: id, Discard: discard}
}

func TestBackupHoldsTheWholeBus(t *testing.T) {
	b := Start(t, prices+plain+"max_messages = 2\n[[queue]]\nname = \"in\"\nmediation = \"probe\"\n[[queue]]\nname = \"memo\"\nstorage = \"memory\"\n")
	Do(b.Client, admin.Deploy, b.Deploying("tiny", testguest.Tiny(1)))
	b.SendAll(4, Numbered("in", "Do", "route q"))
	b.WaitDepth("in", "journal", 2)
	b.Pull("q", 1)
	Do(b.Client, admin.Pause, admin.PauseRequest{Name: "in", Paused: true})
	once := b.Send("in", "waits", "Do", "upper", "Nats-Msg-Id", "1")
	b.Send("memo", "\xff")
	b.SendAll(3, Numbered("prices/eu.tea", "amount", "500"))
	b.Send("prices/eu.coffee", "3")
	b.Expect("prices:all", "0", "1")
	b.Expect("prices:eu.desk", "0", "1", "2", "3")
	Eventually(t, "the acks", func() bool {
		return len(b.Browse(admin.Selection{Destination: "prices", Subscription: "eu.desk"})) == 0
	})
	file := takeBackup(b)

	other := Start(t, "[[queue]]\nname = \"old\"\n")
	other.Send("old", "in the way", "Nats-Msg-Id", "2")
	for _, bad := range [][]byte{file[:len(file)-1], file[:len(file)/2], slices.Concat(file[:5000], []byte{^file[5000]}, file[5001:])} {
		Fails(other.Client, admin.Restore, restoring(other, bad, true), "backup")
	}
	Fails(other.Client, admin.Restore, restoring(other, nil, true), "not a Waypost backup")
	Fails(other.Client, admin.Restore, restoring(other, file, false), `1 message waits at the queue point of "old"`, "--discard")
	Do(other.Client, admin.Restore, restoring(other, file, true))
	other.Expect("memo", "\xff")
	other.Restart("[[queue]]\nname = \"old\"\n")

	if again := other.Send("in", "", "Nats-Msg-Id", "1"); !again.Duplicate || again.ID != once.ID {
		t.Errorf("the repeat got %+v", again)
	}
	other.Expect("q", Numbers(0, 4)...)
	other.Expect("prices:all", "2", "3")
	other.Expect("prices:big", "0", "1", "2")
	same(t, other.Point("in", "mediation").State, admin.StatePaused)
	Do(other.Client, admin.Pause, admin.PauseRequest{Name: "in"})
	HasHeaders(t, other.Expect("in", "WAITS")[0], "Bus-Id", once.ID)
	Do(other.Client, admin.Mediate, admin.MediateRequest{Destination: "in", Mediation: "tiny"})
	other.Send("in", "")
	other.Expect("in", "\x00")
	other.WaitEmpty()

	// What a restore takes away may be sent again.
	b.Send("memo", "after", "Nats-Msg-Id", "2")
	Do(b.Client, admin.Restore, restoring(b, file, true))
	b.Send("memo", "again", "Nats-Msg-Id", "2")
	b.Expect("memo", "\xff", "again")
}

func TestBackupUnderLoadIsOneMoment(t *testing.T) {
	b := Start(t, mediated+"[[queue]]\nname = \"out\"\nmediation = \"probe\"\n")
	done := make(chan struct{})
	go func() {
		defer close(done)
		Connect(t, b.Conn.ConnectedUrl()).SendAll(30_000, func(i int) *nats.Msg { return Msg("in", strconv.Itoa(i), "Bus-Forward-Path", "out,audit") })
	}()
	Eventually(t, "messages to flow", func() bool { return b.Point("audit", "queue").Depth > 2000 })
	acked := b.Point("audit", "queue").Depth
	file := takeBackup(b)
	<-done
	b.Expect("audit", Numbers(0, 30_000)...)

	other := Start(t, "")
	Do(other.Client, admin.Restore, restoring(other, file, false))
	other.Send("in", "end", "Bus-Forward-Path", "out,audit")
	var got []string
	Eventually(t, "the end", func() bool {
		got = Bodies(other.Browse(at("audit", "", "")))
		return slices.Contains(got, "end")
	})
	if same(t, got, append(Numbers(0, len(got)-1), "end")); len(got) <= acked {
		t.Errorf("the backup has %d messages, of at least %d", len(got)-1, acked)
	}
}

func TestBackupKeepsPublicationsShared(t *testing.T) {
	b := Start(t, `[[topic_space]]
name = "s"
subscriptions = [{ name = "done" }, { name = "half" }, { name = "gaps" }, { name = "slow" }, { name = "picky", selector = "odd = 1" }]`)
	b.SendAll(10, counted("s/t"))
	b.Take("s:done", 10)
	b.Take("s:half", 5)
	b.Must(b.Pull("s:gaps", 3)[2].DoubleAck(t.Context()))
	Eventually(t, "the acks", func() bool { return len(b.Browse(admin.Selection{Destination: "s", Subscription: "gaps"})) == 9 })
	other := Start(t, "")
	Do(other.Client, admin.Restore, restoring(other, takeBackup(b), false))
	same(t, storedIn(other, "T_s"), 15)
	other.Send("s/t", "new")
	other.Expect("s:done", "new")
	other.Expect("s:half", append(Numbers(5, 10), "new")...)
	other.Expect("s:gaps", slices.Concat(Numbers(0, 2), Numbers(3, 10), []string{"new"})...)
	other.Expect("s:slow", append(Numbers(0, 10), "new")...)
	other.Expect("s:picky", "1", "3", "5", "7", "9")
	other.WaitEmpty()
}
