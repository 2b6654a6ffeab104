// Uses the runtime's arena: through runtime/trace, or directly in the order that the argument names.
// Link it with -checklinkname=0.
package main

import (
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/trace"
	"unsafe"
)

const page, block = 4 << 10, 64 << 10

//go:linkname sysAlloc runtime.sysAlloc
func sysAlloc(n uintptr, stat *uint64, name string) unsafe.Pointer

//go:linkname sysFree runtime.sysFree
func sysFree(v unsafe.Pointer, n uintptr, stat *uint64)

//go:linkname sbrk runtime.sbrk
func sbrk(n uintptr) unsafe.Pointer

//go:linkname freeList runtime.memFreelist
var freeList uintptr

var stat = new(uint64)
var kept [][]uint64

// take gives three blocks that end at the cursor.
func take(size uintptr) (a, b, c unsafe.Pointer) {
	for freeList != 0 {
		sysAlloc(page, stat, "")
	}
	return sysAlloc(size, stat, ""), sysAlloc(size, stat, ""), sysAlloc(size, stat, "")
}

func main() {
	switch os.Args[1] {
	case "trace":
		for i := 0; i < 3; i++ {
			trace.Start(io.Discard)
			runtime.Gosched() // lets the reader take buffers, which decides the order of the frees
			trace.Stop()
		}
	case "logged":
		a, b, c := take(block)
		sysFree(b, block, stat)
		sysFree(c, block, stat)
		sysFree(a, block, stat)
		sysAlloc(block, stat, "")
	case "neighbours", "spin":
		a, b, _ := take(block)
		sysFree(a, block, stat)
		sysFree(b, block, stat)
		for os.Args[1] == "spin" {
		}
	case "backwards":
		a, b, _ := take(block)
		sysFree(b, block, stat)
		sysFree(a, block, stat)
	case "wrap": // size+align is 0 in the reservation for the second slice
		for _, mib := range []int{20, 4092} {
			kept = append(kept, make([]uint64, mib<<17))
		}
	case "odd":
		_, _, c := take(block - 100)
		sysFree(c, block-100, stat)
	case "unseen":
		sysAlloc(block, stat, "")
		sysFree(sbrk(block), block, stat)
	case "reuse":
		_, _, c := take(block)
		*(*byte)(unsafe.Add(c, 99)) = 1
		sysFree(c, block, stat)
		sysAlloc(block, stat, "")
	}
	fmt.Println("done")
}
