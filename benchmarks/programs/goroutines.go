// Parks as many goroutines as its argument says, in three places, and panics.
package main

import (
	"os"
	"strconv"
	"sync"
	"time"
)

var started sync.WaitGroup

func receive(jobs chan int) {
	started.Done()
	<-jobs
}

func lock(stock *sync.Mutex) {
	started.Done()
	stock.Lock()
}

func poll(jobs chan int) {
	started.Done()
	select {
	case <-jobs:
	case <-time.After(time.Hour):
	}
}

func main() {
	count, _ := strconv.Atoi(os.Args[1])
	jobs := make(chan int)
	var stock sync.Mutex
	stock.Lock()
	started.Add(count)
	for i := 0; i < count; i++ {
		switch i * 3 / count {
		case 0:
			go receive(jobs)
		case 1:
			go lock(&stock)
		default:
			go poll(jobs)
		}
	}
	started.Wait()
	panic("too many")
}
