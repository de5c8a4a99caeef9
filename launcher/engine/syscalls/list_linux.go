package syscalls

import (
	"fmt"
	"syscall"
	"unsafe"
)

// List is a sequence of system calls.
type List struct {
	calls []*Call
	// step says, for errors, what the calls that are added next are for.
	step string
}

// Call is one system call of a List.
type Call struct {
	step     string
	number   uintptr
	args     [6]Arg
	optional bool
	result   uintptr
}

// Arg is a number, a pointer, or the result of an earlier Call.
type Arg struct {
	number  uintptr
	pointer unsafe.Pointer
	from    *Call
}

// Int passes a number.
func Int(n int) Arg { return Arg{number: uintptr(n)} }

// Ptr passes the address of value.
func Ptr[T any](value *T) Arg { return Arg{pointer: unsafe.Pointer(value)} }

// Size passes the size of value.
func Size[T any](value *T) Arg { return Arg{number: unsafe.Sizeof(*value)} }

// Str passes a C string.
func Str(text string) Arg { return Ptr(unsafe.SliceData(append([]byte(text), 0))) }

// Strs passes a NULL-terminated array of C strings.
func Strs(texts []string) Arg {
	pointers := make([]unsafe.Pointer, len(texts)+1)
	for i, text := range texts {
		pointers[i] = Str(text).pointer
	}
	return Ptr(&pointers[0])
}

// Step names the purpose of the calls that follow, as in "mount /proc".
func (l *List) Step(purpose string) { l.step = purpose }

// Add appends a call, and returns its future result.
func (l *List) Add(number uintptr, args ...Arg) Arg {
	call := &Call{step: l.step, number: number}
	copy(call.args[:], args)
	l.calls = append(l.calls, call)
	return Arg{from: call}
}

// Try appends a call whose failure does not end the List.
func (l *List) Try(number uintptr, args ...Arg) Arg {
	result := l.Add(number, args...)
	result.from.optional = true
	return result
}

// Result is what a call returned in Run.
func (a Arg) Result() int { return int(a.from.result) }

// Run makes the calls in this process.
func (l *List) Run() error {
	if index, errno := run(l.calls); errno != 0 {
		return l.failure(index, errno)
	}
	return nil
}

func (l *List) failure(index int, errno syscall.Errno) error {
	return fmt.Errorf("cannot %s: %w", l.calls[index].step, errno)
}

// run must not grow the stack or allocate, as it also runs after fork.
//
//go:nosplit
//go:norace
//go:nocheckptr
func run(calls []*Call) (int, syscall.Errno) {
	for index, call := range calls {
		var a [6]uintptr
		for i := range a {
			arg := &call.args[i]
			a[i] = arg.number + uintptr(arg.pointer)
			if arg.from != nil {
				a[i] = arg.from.result
			}
		}
		var errno syscall.Errno
		call.result, _, errno = syscall.RawSyscall6(call.number, a[0], a[1], a[2], a[3], a[4], a[5])
		if errno != 0 && !call.optional {
			return index, errno
		}
	}
	return 0, 0
}
