package queue

import "container/list"

// MaxBacklog is how many unread events one subject keeps. A program counts on each object's
// few, so there is no limit for all together.
const MaxBacklog = 1024

// Backlog holds unread events in order, each about a subject. Its zero value is empty.
type Backlog[Subject comparable, Event any] struct {
	order     list.List
	bySubject map[Subject][]*list.Element
}

type backlogEntry[Subject comparable, Event any] struct {
	subject Subject
	event   Event
}

// Len returns how many events wait.
func (b *Backlog[Subject, Event]) Len() int { return b.order.Len() }

// Put adds an event, and reports whether its subject's oldest had to go.
func (b *Backlog[Subject, Event]) Put(subject Subject, event Event) (dropped bool) {
	if b.bySubject == nil {
		b.bySubject = map[Subject][]*list.Element{}
	}
	dropped = len(b.bySubject[subject]) == MaxBacklog
	if dropped {
		b.takeOldest(subject)
	}
	b.bySubject[subject] = append(b.bySubject[subject], b.order.PushBack(backlogEntry[Subject, Event]{subject, event}))
	return dropped
}

// Take removes the oldest event.
func (b *Backlog[Subject, Event]) Take() (event Event, ok bool) {
	if b.Len() == 0 {
		return event, false
	}
	oldest := b.order.Front().Value.(backlogEntry[Subject, Event])
	b.takeOldest(oldest.subject)
	return oldest.event, true
}

func (b *Backlog[Subject, Event]) takeOldest(subject Subject) {
	waiting := b.bySubject[subject]
	b.order.Remove(waiting[0])
	b.bySubject[subject] = waiting[1:]
	if len(waiting) == 1 {
		delete(b.bySubject, subject)
	}
}

// Discard removes a subject's events.
func (b *Backlog[Subject, Event]) Discard(subject Subject) {
	for _, element := range b.bySubject[subject] {
		b.order.Remove(element)
	}
	delete(b.bySubject, subject)
}
