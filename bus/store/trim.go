package store

import "context"

// A purge makes JetStream forget which messages are due for redelivery, so that
// they wait out another ack_wait. While consumers hold messages, a queue point
// is therefore purged only for a real gain, and even less readily after a nak.
const (
	busyTrimBytes = 64 << 20
	nakTrimBytes  = 512 << 20
)

func (q *Queue) trim(ctx context.Context, cp *checkpoint) error {
	floor := cp.Last
	for _, state := range cp.Ledgers {
		floor = min(floor, state.Floor)
	}
	if floor <= q.first {
		return nil
	}
	worth := uint64(0)
	for _, l := range q.Ledgers() {
		info, err := l.info(ctx)
		if err != nil {
			return err
		}
		// An ack for a message that was never delivered must not purge it.
		floor = min(floor, info.AckFloor.Stream+1)
		if l.hasNaks() {
			worth = nakTrimBytes
		} else if info.NumAckPending > 0 {
			worth = max(worth, busyTrimBytes)
		}
	}
	if worth > 0 {
		info, err := q.api.Info(ctx)
		if err != nil {
			return err
		}
		if s := info.State; floor <= s.FirstSeq || s.Bytes/max(s.Msgs, 1)*(floor-s.FirstSeq) < worth {
			return nil
		}
	}
	before := q.first
	err := q.purgeBefore(ctx, floor, cp)
	if q.first != before {
		for _, l := range q.Ledgers() {
			l.repeatNaks()
		}
	}
	return err
}
