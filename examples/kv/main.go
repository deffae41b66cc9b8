// Kv is a key-value store in memory. Puts and deletes are messages, which the server
// appends to a buffer in registered memory. Gets are one-sided reads of that buffer
// and its ordered index, in which the server's program takes no part.
//
//	kv serve &
//	kv put colour blue
//	kv get colour
//	kv delete colour
//	kv bench
//
// Each takes -addr, which is 127.0.0.1:7471 by default.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/weft/weft/cm"
)

const usage = "usage: kv serve | get KEY | put KEY VALUE | delete KEY | bench (flags follow the command, and -h lists them)"

// operands has how many each command takes.
var operands = map[string]int{"serve": 0, "get": 1, "put": 2, "delete": 1, "bench": 0}

// requestTimeout bounds a get, put or delete.
const requestTimeout = 30 * time.Second

func main() {
	log.SetFlags(0)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := run(ctx, os.Args[1:], os.Stdout); err != nil {
		log.Fatal("kv: ", err)
	}
}

func run(ctx context.Context, args []string, out io.Writer) error {
	if len(args) == 0 {
		return errors.New(usage)
	}
	var (
		command  = args[0]
		flags    = flag.NewFlagSet("kv "+command, flag.ExitOnError)
		address  = flags.String("addr", "127.0.0.1:7471", "the server's `host:port`")
		capacity int
		l        load
	)
	switch command {
	case "serve":
		flags.IntVar(&capacity, "size", 8<<20, "`bytes` that the store holds, counting keys, values and 14 for each pair")
	case "bench":
		flags.IntVar(&l.clients, "clients", 1, "connections, each with one get in flight")
		flags.IntVar(&l.keys, "keys", 10000, "how many keys to put, and to choose from")
		flags.IntVar(&l.valueSize, "value", 64, "`bytes` in a value")
		flags.DurationVar(&l.duration, "time", time.Second, "how long to measure")
	}
	flags.Parse(args[1:])
	if want, known := operands[command]; !known || flags.NArg() != want {
		return errors.New(usage)
	}
	switch command {
	case "serve":
		return serve(ctx, *address, capacity, out)
	case "bench":
		return bench(ctx, *address, l, out)
	}
	return request(ctx, *address, command, []byte(flags.Arg(0)), []byte(flags.Arg(1)), out)
}

func serve(ctx context.Context, address string, capacity int, out io.Writer) error {
	l, err := cm.Listen(ctx, address)
	if err != nil {
		return err
	}
	defer l.Close()
	s, err := newServer(l, capacity, log.Default())
	if err != nil {
		return err
	}
	defer s.close()
	if err := l.WireErr(); err != nil {
		log.Print("kv: serving only this host: ", err)
	}
	fmt.Fprintln(out, "serving on", l.Addr())
	return s.serve(ctx)
}

func request(ctx context.Context, address, command string, key, value []byte, out io.Writer) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	c, err := dial(ctx, address)
	if err != nil {
		return err
	}
	defer c.close()
	switch command {
	case "put":
		_, err = c.put(ctx, key, value)
	case "delete":
		_, err = c.delete(ctx, key)
	case "get":
		if value, err = c.get(ctx, key); err == nil {
			_, err = fmt.Fprintf(out, "%s\n", value)
		}
	}
	return err
}
