package message

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"sync/atomic"
	"time"
)

// ID is a Bus-Id: the time of the first send in milliseconds, then a Key. The
// key of a send that has a Nats-Msg-Id is a hash of it, so every stored message
// carries what de-duplication needs at no extra cost.
type ID [16]byte

// Key is the part of an ID after its time.
type Key [10]byte

const (
	timeLen = 6
	hashed  = 0x80 // in a key's first byte
)

var (
	idPrefix [2]byte
	idCount  atomic.Uint64
)

func init() {
	var seed [10]byte
	_, _ = rand.Read(seed[:]) // never fails
	idPrefix = [2]byte{seed[0] &^ hashed, seed[1]}
	idCount.Store(binary.BigEndian.Uint64(seed[2:]))
}

// NewID returns an id that no other message has.
func NewID(now time.Time) ID {
	key := Key{idPrefix[0], idPrefix[1]}
	binary.BigEndian.PutUint64(key[2:], idCount.Add(1))
	return key.At(now.UnixMilli())
}

// HashedID returns the id of a send to destination that has this Nats-Msg-Id. Users
// are kept apart, or one could have another's send taken for a repeat.
func HashedID(now time.Time, destination, user string, msgID []byte) ID {
	var buf [256]byte
	sum := sha256.Sum256(append(append(append(append(append(buf[:0], destination...), 0), user...), 0), msgID...))
	sum[0] |= hashed
	return Key(sum[:]).At(now.UnixMilli())
}

// At returns the id with this key and time.
func (k Key) At(unixMilli int64) (id ID) {
	binary.BigEndian.PutUint64(id[:], uint64(unixMilli)<<16)
	copy(id[timeLen:], k[:])
	return id
}

// UnixMilli is when the message was first sent.
func (id ID) UnixMilli() int64 { return int64(binary.BigEndian.Uint64(id[:]) >> 16) }

// Key returns the id's key, and whether that is the hash of a Nats-Msg-Id.
func (id ID) Key() (key Key, isHash bool) { return Key(id[timeLen:]), id[timeLen]&hashed != 0 }

// AppendTo appends the id as it appears in a header.
func (id ID) AppendTo(b []byte) []byte { return hex.AppendEncode(b, id[:]) }

func (id ID) String() string { return hex.EncodeToString(id[:]) }

// ParseID undoes String.
func ParseID[T string | []byte](text T) (id ID, ok bool) {
	if len(text) != hex.EncodedLen(len(id)) {
		return id, false
	}
	_, err := hex.Decode(id[:], []byte(text))
	return id, err == nil
}

// ID reads the message's Bus-Id.
func (m Message) ID() (id ID, ok bool) {
	text, _ := m.Header.Lookup(HeaderID)
	return ParseID(text)
}
