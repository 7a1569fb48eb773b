// Parks goroutines in many ways, then dies in the way that its argument names.
package main

import (
	"errors"
	"os"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
	"syscall"
	"time"

	"shop/settle"
)

type cart struct{ owner *string }
type code int

var (
	total int
	stock sync.Mutex
	jobs  = make(chan int)
)

func (c *cart) name() string { return *c.owner }

//go:noinline
func label(c *cart) int { return len(c.name()) }

//go:noinline
func pick[T any](items []T, at int) T { return items[at] }

//go:noinline
func descend(depth int) int { return descend(depth+1) + 1 }

//go:noinline
func nest(depth int) {
	if depth == 0 {
		select {}
	}
	nest(depth - 1)
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}

func worker() { total += <-jobs }

func restock() {
	stock.Lock()
	total++
}

func park(forever bool) {
	stock.Lock()
	for i := 0; i < 50; i++ {
		go worker()
	}
	for i := 0; i < 2; i++ {
		go restock()
	}
	go nest(30)
	go func() { make(chan int) <- 1 }()
	if !forever {
		go time.Sleep(time.Hour)
		go func() {
			var ends [2]int
			syscall.Pipe(ends[:])
			syscall.Read(ends[0], make([]byte, 1))
		}()
	}
	runtime.GC()
	println("jobs", jobs, "stock", &stock)
}

func serve(how string) {
	settle.Wait()
	switch how {
	case "nil":
		total = label(&cart{})
	case "index":
		total = pick([]int{}, 3)
	case "error":
		panic(errors.New("out of stock"))
	case "must":
		must(errors.New("out of stock"))
	case "number":
		panic(code(-7))
	case "library":
		strings.Repeat("x", -len(how))
	case "again":
		defer func() { panic(recover()) }()
		total = label(&cart{})
	case "unlock":
		new(sync.Mutex).Unlock()
	case "overflow":
		debug.SetMaxStack(1 << 16)
		total = descend(0)
	case "abort":
		runtime.LockOSThread()
		syscall.Tgkill(syscall.Getpid(), syscall.Gettid(), syscall.SIGABRT)
	case "wait":
		println("ready", os.Getpid())
	}
}

func main() {
	park(os.Args[1] == "deadlock")
	go serve(os.Args[1])
	var never sync.WaitGroup
	never.Add(1)
	never.Wait()
}
