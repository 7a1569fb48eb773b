package settle

import (
	"runtime"
	"strings"
)

// Wait returns once no other goroutine of the program can run.
func Wait() {
	buffer := make([]byte, 1<<20)
	for {
		all := string(buffer[:runtime.Stack(buffer, true)])
		if !strings.Contains(all, " [runnable") && strings.Count(all, " [running") == 1 {
			return
		}
		runtime.Gosched()
	}
}
