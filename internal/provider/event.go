package provider

// Event is an asynchronous event. Its type says which other field is set.
type Event struct {
	Type EventType
	QP   QP
	CQ   CQ
	SRQ  SRQ
	Port int
}

// Subject returns the event with only its QP, CQ or SRQ set. The device and its ports have the zero value.
func (e Event) Subject() Event { return Event{QP: e.QP, CQ: e.CQ, SRQ: e.SRQ} }

// EventType is ibv_event_type.
type EventType uint8

// The events.
const (
	EventCQError        EventType = 0
	EventQPFatal        EventType = 1
	EventQPRequestError EventType = 2
	EventQPAccessError  EventType = 3
	EventEstablished    EventType = 4
	EventDrained        EventType = 5
	EventDeviceFatal    EventType = 8
	EventPortActive     EventType = 9
	EventPortDown       EventType = 10
	EventLIDChange      EventType = 11
	EventSRQError       EventType = 14
	EventSRQLimit       EventType = 15
	EventLastReceive    EventType = 16
	EventGIDChange      EventType = 18
)

var eventNames = map[EventType]string{
	EventCQError:        "CQ overrun",
	EventQPFatal:        "QP fatal error",
	EventQPRequestError: "QP invalid request",
	EventQPAccessError:  "QP access violation",
	EventEstablished:    "communication established",
	EventDrained:        "send queue drained",
	EventDeviceFatal:    "device failed or removed",
	EventLIDChange:      "LID changed",
	EventSRQError:       "SRQ fatal error",
	EventPortActive:     "port active",
	EventPortDown:       "port down",
	EventSRQLimit:       "SRQ limit reached",
	EventLastReceive:    "last receive taken from the SRQ",
	EventGIDChange:      "GID table changed",
}

// Known reports whether the event is one of these.
func (t EventType) Known() bool { return eventNames[t] != "" }

func (t EventType) String() string { return name(eventNames, t, "event") }
