// Calls from Go to C and back, twice over, and dies there in the way that its argument names.
package main

// void enter(int depth);
// void fault(void);
import "C"

import (
	"os"

	"shop/settle"
)

var parked = make(chan int)

//export back
func back(depth C.int) {
	switch {
	case depth%2 == 0:
		C.enter(depth + 1)
	case depth > 1:
		parked <- 1
		select {}
	case os.Args[1] == "fault":
		C.fault()
	default:
		panic("called back")
	}
}

func sleeper() { C.enter(2) }

func main() {
	go sleeper()
	<-parked
	settle.Wait()
	C.enter(0)
}
