package server

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"github.com/minio/highwayhash"
	natsserver "github.com/nats-io/nats-server/v2/server"
)

// mend finishes the writes of stream and consumer settings that a crash cut short.
//
// JetStream writes the settings, and then their checksum. If they disagree at a
// start it passes the stream over, and making the stream again does not put them
// right: it then takes messages that the next start cannot find.
func mend(dir string) error {
	root := os.DirFS(dir)
	streams, _ := fs.Glob(root, "jetstream/*/streams/*") // the patterns are valid
	consumers, _ := fs.Glob(root, "jetstream/*/streams/*/obs/*")
	var errs []error
	for _, folder := range streams {
		errs = append(errs, mendSum(filepath.Join(dir, folder), path.Base(folder)))
	}
	for _, folder := range consumers {
		errs = append(errs, mendSum(filepath.Join(dir, folder), path.Base(path.Dir(path.Dir(folder)))+"/"+path.Base(folder)))
	}
	return errors.Join(errs...)
}

// mendSum leaves alone settings that are older than their checksum, since those are damaged.
func mendSum(folder, name string) error {
	settings, sum := filepath.Join(folder, natsserver.JetStreamMetaFile), filepath.Join(folder, natsserver.JetStreamMetaFileSum)
	text, _ := os.ReadFile(settings)
	written, _ := os.Stat(settings)
	if summed, err := os.Stat(sum); !json.Valid(text) || err == nil && summed.Size() > 0 && summed.ModTime().After(written.ModTime()) {
		return nil
	}
	key := sha256.Sum256([]byte(name))
	hash, _ := highwayhash.New64(key[:]) // the key has the right size
	_, _ = hash.Write(text)
	want := hex.EncodeToString(hash.Sum(nil))
	if have, _ := os.ReadFile(sum); string(have) == want {
		return nil
	}
	return os.WriteFile(sum, []byte(want), 0o600) // if a crash tears this too, it is mended again
}
