// Two threads with work in the ratio 3:1, while the first sleeps; and then a large allocation.
package main

import "runtime"

var kept []byte

//go:noinline
func spin(rounds int) (sum int) {
	for i := 0; i < rounds; i++ {
		sum += i ^ sum>>3
	}
	return sum
}

//go:noinline
func heavy() int { return spin(3000000) }

//go:noinline
func light() int { return spin(1000000) }

//go:noinline
func hoard() { kept = make([]byte, 24<<20) }

func main() {
	runtime.LockOSThread()
	done := make(chan int)
	for _, work := range []func() int{heavy, light} {
		go func(work func() int) {
			runtime.LockOSThread()
			done <- work()
		}(work)
	}
	println(<-done + <-done)
	hoard()
}
