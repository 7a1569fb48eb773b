// Goroutines that encode and compress, and so keep the collector busy too.
package main

import (
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
)

func pack(size int) {
	for {
		rows := map[string][]int{}
		for i := 0; i < size; i++ {
			rows[fmt.Sprint("row", i)] = make([]int, i%50)
		}
		packed := gzip.NewWriter(io.Discard)
		json.NewEncoder(packed).Encode(rows)
		packed.Close()
	}
}

func main() {
	for size := 1000; size < 5000; size += 1000 {
		go pack(size)
	}
	fmt.Println("busy")
	pack(100)
}
