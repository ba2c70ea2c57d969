package replica

import (
	"testing"
	"time"
)

func TestHeartbeatsShareABeatButAreNeverLate(t *testing.T) {
	onBeat := time.Unix(1000, 0)
	const ms = time.Millisecond
	for _, tc := range []struct{ answered, now, want time.Duration }{
		{1 * ms, 30 * ms, beat - 30*ms},
		{1 * ms, 50 * ms, beat - 50*ms},
		{1 * ms, beat + ms, 0},
		{-20 * ms, 10 * ms, 0},
		{-time.Hour, 30 * ms, 0},
	} {
		if got := untilBeat(onBeat.Add(tc.now), onBeat.Add(tc.answered)); got != tc.want {
			t.Errorf("answered at %s, asked at %s: waits %s, want %s", tc.answered, tc.now, got, tc.want)
		}
	}
}
