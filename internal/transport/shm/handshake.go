package shm

import (
	"errors"
	"slices"
	"syscall"
	"time"
)

// Linux counts the descriptors that all of a user's processes have sent, and nobody has yet received,
// against the sender's ulimit -n. When many connect at once, greetings therefore wait for their turn.

// jamTime is how long none may leave before those that wait are given up. Stopped processes, or
// another program, are then holding the whole allowance.
const jamTime = 5 * time.Second

var errJammed = errors.New("this user's processes have too many descriptors in flight (are several stopped?): raise ulimit -n")

// greet sends a greeting with the node's files, now or at a later tick.
func (c *conn) greet(g greeting) error {
	g.Group = uint8(c.group)
	c.unsent = g.encode()
	err := c.sendGreeting()
	if !errors.Is(err, syscall.ETOOMANYREFS) {
		return err
	}
	t := &c.node.timers
	t.mu.Lock()
	t.greeters = append(t.greeters, c)
	first := len(t.greeters) == 1
	t.mu.Unlock()
	if first {
		c.node.Poller.Wake()
	}
	return nil
}

func (c *conn) sendGreeting() error {
	err := c.socket.Send(c.unsent, c.node.files...)
	if err == nil {
		c.greeted.Store(true)
	}
	return err
}

// tickGreetings sends the greetings that wait, in order, while there is room.
func (n *Node) tickGreetings(elapsed time.Duration) {
	t := &n.timers
	t.mu.Lock()
	waiting := t.greeters
	t.mu.Unlock()

	done := slices.IndexFunc(waiting, func(c *conn) bool { return !c.retryGreeting() })
	switch {
	case done < 0:
		done, t.jammed = len(waiting), 0
	case done > 0:
		t.jammed = 0
	case t.jammed < jamTime:
		t.jammed += elapsed
	default:
		done = len(waiting)
		for _, c := range waiting {
			c.role.jammed()
		}
	}
	t.mu.Lock()
	t.greeters = slices.Delete(t.greeters, 0, done)
	t.mu.Unlock()
}

// retryGreeting reports false if the greeting must wait on. After another error the socket has ended.
func (c *conn) retryGreeting() bool {
	if c.dead.Load() {
		return true
	}
	if errors.Is(c.sendGreeting(), syscall.ETOOMANYREFS) {
		return false
	}
	c.kick() // A lane may have been announced just now.
	return true
}
