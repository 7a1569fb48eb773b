// Dies in the way that its argument names.
package main

import (
	"os"
	"runtime"
)

var total int

//go:noinline
func read(pointer *int) int {
	return *pointer + 1
}

//go:noinline
func pick(items []int, at int) int {
	return items[at]
}

func main() {
	// Leaves idle threads, whose goroutines have gone.
	runtime.GC()
	if os.Args[1] == "nil" {
		total = read(nil)
	}
	total = pick(nil, len(os.Args))
}
