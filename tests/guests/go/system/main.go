// The first argument names a use of the system. One program serves all tests, to save linking.
package main

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

var uses = map[string]func(args []string){
	"echo":     func(args []string) { fmt.Printf("%q %q\n", args, os.Getenv("COLOUR")) },
	"cat":      func([]string) { io.Copy(os.Stdout, os.Stdin) },
	"exit":     func(args []string) { code, _ := strconv.Atoi(args[0]); os.Exit(code) },
	"recover":  recoverFaults,
	"sleep":    sleep,
	"pipe":     pipe,
	"note":     note,
	"race":     race,
	"deadlock": deadlock,
	"spin":     spin,
	"exec":     execTwice,
	"tcp":      tcp,
	"files":    files,
	"forever":  forever,
	"huge":     huge,
}

func main() {
	uses[os.Args[1]](os.Args[2:])
}

var kept [][]uint64

// huge keeps so many blocks of a MiB, and then asks for one of so many MiB.
func huge(args []string) {
	const mib = 1 << 17
	blocks, _ := strconv.Atoi(args[0])
	size, _ := strconv.Atoi(args[1])
	for i := 0; i < blocks; i++ {
		kept = append(kept, make([]uint64, mib))
	}
	kept = append(kept, make([]uint64, size*mib))
}

func recoverFaults([]string) {
	var pointer *[2]int
	for _, fault := range []func(){func() { pointer[1] = 1 }, func() { print(pointer[0]) }} {
		func() {
			defer func() { fmt.Println(recover()) }()
			fault()
		}()
	}
}

func sleep([]string) {
	start := time.Now()
	time.Sleep(time.Hour)
	fmt.Println(time.Since(start).Round(time.Second))
}

// pipe sends more than a pipe holds, so that both ends have to wait.
func pipe([]string) {
	reader, writer, _ := os.Pipe()
	block := bytes.Repeat([]byte("0123456789"), 10000)
	go func() {
		for i := 0; i < 10; i++ {
			writer.Write(block)
		}
		writer.Close()
	}()
	time.Sleep(time.Second)
	all, err := io.ReadAll(reader)
	fmt.Println(bytes.Equal(all, bytes.Repeat(block, 10)), err)
	_, err = reader.Write(block)
	fmt.Println(err)
}

func note([]string) {
	notes := make(chan os.Signal, 1)
	signal.Notify(notes)
	self, _ := os.FindProcess(os.Getpid())
	self.Signal(syscall.Note("hello"))
	fmt.Println(<-notes)
}

// race prints sums that need atomic instructions, and then what chance and the scheduler decide.
func race([]string) {
	var workers sync.WaitGroup
	var lock sync.Mutex
	var sum int32
	var order []byte
	var garbage [8][]byte
	for worker := range garbage {
		workers.Add(1)
		go func(worker int) {
			defer workers.Done()
			for round := 0; round < 20; round++ {
				for i := 0; i < 500; i++ {
					atomic.AddInt32(&sum, 1)
				}
				garbage[worker] = make([]byte, 40<<10)
				lock.Lock()
				order = append(order, byte('a'+worker))
				lock.Unlock()
			}
		}(worker)
	}
	workers.Wait()
	random := make([]byte, 8)
	rand.Read(random)
	fmt.Println(runtime.NumCPU(), sum, len(order))
	fmt.Printf("%s\n%x %d\n", order, random, time.Now().UnixNano())
}

func deadlock([]string) {
	reader, writer, _ := os.Pipe()
	reader.Read(make([]byte, 1))
	writer.Close()
}

func spin([]string) {
	fmt.Println("spinning")
	for {
	}
}

func execTwice([]string) {
	for i := 0; i < 2; i++ {
		fmt.Println(syscall.Exec("/bin/rc", []string{"rc"}, nil))
	}
	_, err := os.StartProcess("/bin/rc", nil, &os.ProcAttr{})
	fmt.Fprintln(os.Stderr, err)
}

func tcp([]string) {
	listener, _ := net.Listen("tcp", "localhost:0")
	go func() {
		server, _ := listener.Accept()
		io.CopyN(server, server, 4)
		server.Close()
	}()
	client, _ := net.Dial("tcp", listener.Addr().String())
	client.Write([]byte("ping"))
	answer, err := io.ReadAll(client)
	fmt.Println(string(answer), err)
	listener.Close()
	_, err = net.Dial("tcp", listener.Addr().String())
	fmt.Println(err)
}

// files takes commands such as write:NAME:TEXT, and prints a line for each.
func files(commands []string) {
	for _, command := range commands {
		words := strings.Split(command, ":")
		name, text, err := words[1], "", error(nil)
		switch words[0] {
		case "read":
			var content []byte
			content, err = os.ReadFile(name)
			text = string(content)
		case "write":
			err = os.WriteFile(name, []byte(words[2]), 0o666)
		case "list":
			var entries []os.DirEntry
			entries, err = os.ReadDir(name)
			for _, entry := range entries {
				text += entry.Name() + " "
			}
		case "mkdir":
			err = os.Mkdir(name, 0o777)
		case "remove":
			err = os.Remove(name)
		case "rename":
			err = os.Rename(name, words[2])
		case "truncate":
			err = os.Truncate(name, 2)
		case "chmod":
			err = os.Chmod(name, 0o444)
		case "cd":
			if err = os.Chdir(name); err == nil {
				text, err = os.Getwd()
			}
		}
		switch {
		case os.IsNotExist(err):
			text = "missing"
		case os.IsPermission(err):
			text = "denied"
		case err != nil:
			text = "failed"
		case text == "":
			text = "ok"
		}
		fmt.Println(strings.TrimSpace(text))
	}
}

// forever ignores errors.
func forever(args []string) {
	block := make([]byte, 1<<20)
	file, _ := os.Create("/tmp/file")
	for i := 0; ; i++ {
		switch args[0] {
		case "open":
			syscall.Open("/dev/null", os.O_RDONLY)
		case "create":
			fd, _ := syscall.Create("/tmp/"+strconv.Itoa(i), os.O_RDONLY, 0o666)
			syscall.Close(fd)
		case "write":
			file.Write(block)
		case "print":
			os.Stdout.Write(block)
		case "fork":
			go syscall.Read(pipeEnd(), make([]byte, 1))
			time.Sleep(time.Millisecond)
		}
	}
}

var ends []int

func pipeEnd() int {
	if ends == nil {
		ends = make([]int, 2)
		syscall.Pipe(ends)
	}
	return ends[0]
}
