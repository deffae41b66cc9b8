// Package clock is how a device tells the time and sets timers, so that its world decides what time is.
package clock

import "time"

// Instant is a time on a Clock. It is above zero.
type Instant = time.Duration

// Never is later than every Instant.
const Never Instant = 1<<63 - 1

// Clock is safe for concurrent use.
type Clock interface {
	Now() Instant
	// Time returns an Instant as a time of day.
	Time(Instant) time.Time
	// AfterFunc calls f after a while, on a goroutine that holds no lock.
	AfterFunc(wait time.Duration, f func()) Timer
	Sleep(time.Duration)
}

// Timer is what AfterFunc has set. Its methods are those of time.Timer.
type Timer interface {
	Stop() bool
	Reset(time.Duration) bool
}

// Go returns the clock of package time, which is virtual inside a synctest bubble.
func Go() Clock { return &goClock{epoch: time.Now().Add(-time.Second)} }

type goClock struct{ epoch time.Time }

func (c *goClock) Now() Instant                               { return time.Since(c.epoch) }
func (*goClock) AfterFunc(wait time.Duration, f func()) Timer { return time.AfterFunc(wait, f) }
func (*goClock) Sleep(wait time.Duration)                     { time.Sleep(wait) }

// Time starts from the present, since the time of day may have been set since the epoch.
func (c *goClock) Time(at Instant) time.Time {
	now := time.Now()
	return now.Add(at - now.Sub(c.epoch))
}
