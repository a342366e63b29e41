// Added to the runtime: an identity and a stream of entropy for each goroutine, and hooks that package testing fills.

package runtime

import (
	"internal/stringslite"
	"unsafe"
)

type deflakeG struct {
	local  unsafe.Pointer
	stream uint64
	// A hook is running, and its own work must not be observed or draw from the stream.
	isBusy bool
}

var (
	DeflakeGo      func(body func(), starter string) func()
	DeflakeSleep   func(nanoseconds int64) bool
	DeflakeWoke    func()
	DeflakeSpawned func()
	DeflakeCPUs    func() int
)

// DeflakeBecome gives the calling goroutine its identity. With a stream of 0 it draws true entropy.
func DeflakeBecome(local unsafe.Pointer, stream uint64) {
	getg().deflake = deflakeG{local: local, stream: stream}
}

// DeflakeEnter returns the goroutine's identity, or nil if a hook must leave it alone. DeflakeLeave must follow.
func DeflakeEnter() unsafe.Pointer {
	gp := getg()
	if !deflakeIsOpen(gp) {
		return nil
	}
	gp.deflake.isBusy = true
	return gp.deflake.local
}

func DeflakeLeave() {
	getg().deflake.isBusy = false
}

// Time is not real inside a synctest bubble.
func deflakeIsOpen(gp *g) bool {
	return gp.deflake.local != nil && !gp.deflake.isBusy && gp.BUBBLE == nil && gp.m.locks == 0
}

//go:nosplit
func deflakeMix(z uint64) uint64 {
	z += 0x9e3779b97f4a7c15
	z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
	z = (z ^ z>>27) * 0x94d049bb133111eb
	return z ^ z>>31
}

func deflakeIsIn(prefix string, pc uintptr) bool {
	return stringslite.HasPrefix(funcname(findfunc(pc)), prefix)
}

func deflakeStarting(body *funcval, pc uintptr) *funcval {
	if DeflakeGo == nil || body == nil || !deflakeIsOpen(getg()) || deflakeIsIn("runtime.", pc) {
		return body
	}
	wrapped := DeflakeGo(*(*func())(unsafe.Pointer(&body)), funcname(findfunc(pc)))
	return *(**funcval)(unsafe.Pointer(&wrapped))
}

func deflakeWoke(pc uintptr) {
	if DeflakeWoke != nil && deflakeIsOpen(getg()) && !deflakeIsIn("runtime.", pc) && !deflakeIsIn("testing.", pc) {
		DeflakeWoke()
	}
}

func deflakeCPUs() int {
	if DeflakeCPUs == nil || !deflakeIsOpen(getg()) {
		return 0
	}
	return DeflakeCPUs()
}

func deflakeStarted(pc uintptr) {
	if DeflakeSpawned != nil && deflakeIsOpen(getg()) && !deflakeIsIn("runtime.", pc) && !deflakeIsIn("testing.", pc) {
		DeflakeSpawned()
	}
}
