// Hangs on the channel that its argument names.
package main

import (
	"os"
	"sync"
	"time"

	"shop/settle"
)

func bill(how string) {
	if how == "receive" {
		<-make(chan int)
	}
	if how == "send" {
		make(chan int) <- 1
	}
}

func ship(how string) {
	if how == "ship" {
		<-make(chan int)
	}
}

// Without a timer, the runtime would report a deadlock.
func idle() { time.Sleep(time.Hour) }

func main() {
	go bill(os.Args[1])
	go ship(os.Args[1])
	go idle()
	go func() {
		settle.Wait()
		println("ready", os.Getpid())
	}()
	var never sync.WaitGroup
	never.Add(1)
	never.Wait()
}
