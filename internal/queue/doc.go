// Package queue holds the work and completion queues, and with them the rules of verbs that every
// software transport shares: request checks, key checks, receive matching, completion order and
// flushing. It does no I/O, and reads a clock only to stamp completions.
//
// # The flow
//
// The owner of a [QP] posts requests to it, and gives it a [Transport]. The transport sees only the
// [Pair] within, which has two halves:
//
//	program      Requester                         transport        Responder            program
//	EndSend ---> Next, Gather, Sent -------------> a packet ------> Respond -----------> receive CQ
//	send CQ <--- Scatter, and Complete or Fail <-- an answer <----- its Verdict
//
// # The invariants
//
//   - One lock covers a QP, both its halves, and its transport's state for it. Every method needs
//     that lock, unless it says otherwise. The locks of an SRQ and of a CQ come after it.
//   - Completions gather in the pair, and enter their CQs when the lock is released. So a transport
//     acknowledges a message before the program hears of it.
//   - A failure only changes the state. Unlock halts the transport and flushes the queues, because
//     the transport may be the caller.
//   - Requests complete in order. One that is refused early waits for those before it.
//   - A shortcut (short.go) does what the general path would do with success, or declines.
package queue
