// Added to package testing: stalls, naps and the moved calendar. They follow the probe's rules.

package testing

import (
	"runtime"
	"strings"
	"sync/atomic"
	"time"
)

const (
	deflakeMicrosecond = int64(time.Microsecond)
	deflakeMillisecond = int64(time.Millisecond)
	// How long a woken goroutine lingers, so that the one that woke it can begin its wait.
	deflakeGrace = 700 * deflakeMicrosecond
	// The same for one that a handler starts, since the test must first get its answer.
	deflakeLongGrace = 15 * deflakeMillisecond
	// A clock that is to cross a boundary starts this far short of it, which leaves time for the tests to start.
	deflakeLead = 20_000 * deflakeMillisecond
	// A test's first reading falls this far short of the boundary that it is to cross.
	deflakeApproach = 20 * deflakeMillisecond
	// Later readings and steps are in a hot loop, which must not be slowed down.
	deflakeMostReadings = 256
	deflakeMostSteps    = 5000
)

var (
	deflakeStall struct {
		point               string
		which, length, most int64
	}
	deflakeClock struct {
		offset             atomic.Int64
		boundary, crossing int64
	}
	deflakeNaps struct {
		mode  string
		value uint64
	}
)

func deflakeInstallTime() {
	stall, clock := &deflakeStall, &deflakeClock
	stall.point, stall.which = deflakePlan["stall.point"], deflakeTime("stall.which")
	if stall.point != "outlast" {
		stall.which /= deflakeMillisecond
	}
	stall.length, stall.most = deflakeTime("stall.length"), deflakeTime("maxStall")
	if at := deflakeNumber("clock.at") * deflakeMillisecond; at != 0 {
		clock.offset.Store(at - time.Now().UnixNano())
		if deflakePlan["clock.crossing"] != "" {
			clock.boundary, clock.crossing = at, deflakeNumber("clock.crossing")
			clock.offset.Add(-deflakeLead)
		}
	}
	deflakeNaps.mode, deflakeNaps.value = deflakePlan["naps.mode"], deflakeUnsigned("naps.value")
	if deflakeObserves || stall.point != "" || clock.offset.Load() != 0 {
		time.DeflakeReading = deflakeReading
		runtime.DeflakeSleep = deflakeSleep
	}
	time.DeflakeTimer = deflakeTimer
	runtime.DeflakeSpawned = deflakeAfterSpawn
	if stall.point == "outlast" {
		runtime.DeflakeWoke = func() {
			deflakeEnter().afterWaking()
			runtime.DeflakeLeave()
		}
	}
}

// All the pauses that one test can feel come out of one allowance. This takes up to length of it.
func (test *deflakeTest) allow(length int64) int64 {
	test.lock.Lock()
	defer test.lock.Unlock()
	if test == &deflakeOutside {
		return 0
	}
	return max(0, min(length, deflakeStall.most-test.stalled))
}

// Pauses that overlap are charged once.
func (test *deflakeTest) charge(start, end int64) {
	test.lock.Lock()
	defer test.lock.Unlock()
	test.stalled += max(0, end-max(start, test.stalledUntil))
	test.stalledUntil = max(end, test.stalledUntil)
}

// Returns false once the allowance is spent.
func (g *deflakeGoroutine) pause(length int64) bool {
	test, start := g.test(), deflakeNow()
	if length = test.allow(length); length == 0 {
		return false
	}
	time.Sleep(time.Duration(length))
	test.charge(start, deflakeNow())
	return true
}

func (g *deflakeGoroutine) pauseAt(point string, nth int64) {
	if deflakeStall.point == point && deflakeStall.which == nth {
		g.pause(deflakeStall.length)
	}
}

// Holds a goroutine that is ready to work, for as long as another is in the wait that the trial aims at.
func (g *deflakeGoroutine) afterWaking() {
	if deflakeStall.point != "outlast" {
		return
	}
	test := g.test()
	remaining := func() int64 {
		if test.waiter.Load() == g {
			return 0
		}
		return test.holdUntil.Load() - deflakeNow()
	}
	if remaining() <= 0 && g.number != 0 && test.graces.Add(1) <= 24 {
		g.pause(deflakeGrace)
	}
	for remaining() > 0 && g.pause(min(remaining(), 5*deflakeMillisecond)) {
	}
}

func (g *deflakeGoroutine) awaitAimedWait() {
	test, end := g.test(), deflakeNow()+deflakeLongGrace
	if deflakeStall.point != "outlast" || !g.isBackground || test.longGraces.Add(1) > 4 {
		return
	}
	for test.holdUntil.Load() < deflakeNow() && deflakeNow() < end && g.pause(deflakeGrace) {
	}
}

// Notes that a wait begins. Returns its number, and whether it is the one to outlast.
func (g *deflakeGoroutine) beginWait(kind string, length int64) (int64, bool) {
	// Rounded, so that the same line of code always gives the same length.
	grain := deflakeMillisecond
	if length < 900*deflakeMicrosecond {
		grain = 100 * deflakeMicrosecond
	}
	g.touch(kind, "", float64(max(1, (min(length, 1<<62)+grain/2)/grain)*grain)/1e6)
	test, aim, now := g.test(), deflakeStall.which, deflakeNow()
	isAimedAt := deflakeStall.point == "outlast" && length >= aim/10*7 && length < aim+aim/20+deflakeMillisecond/2
	if isAimedAt && (test.holdUntil.Load() < now || test.waiter.Load() == g) {
		test.waiter.Store(g)
		test.holdUntil.Store(now + deflakeStall.length)
	}
	return test.waits.Add(1) - 1, isAimedAt
}

func deflakeSleep(length int64) bool {
	g := deflakeEnter()
	if g == nil {
		return false
	}
	defer runtime.DeflakeLeave()
	nth, _ := g.beginWait(deflakeSlept, length)
	time.Sleep(time.Duration(length))
	g.pauseAt("wait", nth)
	g.afterWaking()
	return true
}

func deflakeTimer(length time.Duration, callback func()) (time.Duration, func()) {
	g := deflakeEnter()
	if g == nil {
		return length, callback
	}
	defer runtime.DeflakeLeave()
	nth, isAimedAt := int64(-1), false
	if length > 0 {
		nth, isAimedAt = g.beginWait(deflakeTimeout, int64(length))
	}
	if deflakeStall.point == "wait" && deflakeStall.which == nth && length < time.Hour {
		late := g.test().allow(deflakeStall.length)
		g.test().charge(deflakeNow(), deflakeNow()+late)
		length += time.Duration(late)
	}
	if callback != nil {
		callback = g.spawn().running(callback, !isAimedAt)
	}
	return length, callback
}

func deflakeReading(isCalendar bool) time.Duration {
	if g := deflakeEnter(); g != nil {
		defer runtime.DeflakeLeave()
		test := g.test()
		if test != &deflakeOutside && test.timerReads.Load() < deflakeMostReadings && !deflakeIsHarnessReading() {
			g.read(test, isCalendar)
		}
	}
	return time.Duration(deflakeClock.offset.Load())
}

// Loggers stamp each line, and package testing times each subtest.
func deflakeIsHarnessReading() bool {
	var callers [8]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(3, callers[:])])
	for {
		frame, more := frames.Next()
		if owner, _, _ := strings.Cut(frame.Function, "."); owner != "time" || !more {
			return owner == "testing" || owner == "log" || owner == "log/slog"
		}
	}
}

func (g *deflakeGoroutine) read(test *deflakeTest, isCalendar bool) {
	g.touch(deflakeTimerReading, "", 0)
	g.pauseAt("reading", test.timerReads.Add(1)-1)
	if !isCalendar {
		return
	}
	g.touch(deflakeClockReading, "", 0)
	clock, nth := &deflakeClock, test.clockReads.Add(1)-1
	remaining := func() int64 { return clock.boundary - time.Now().UnixNano() }
	if clock.boundary != 0 && nth == 0 {
		clock.offset.Add(max(0, remaining()-deflakeApproach))
	}
	// The reading has been taken already, so the calendar steps over the boundary in place of a pause.
	if clock.boundary != 0 && nth == clock.crossing {
		clock.offset.Add(max(0, remaining()+deflakeMillisecond))
	}
}

// DeflakeStep is called before each statement of the project, in the build for preemption.
func DeflakeStep(line string) {
	if deflakeNaps.mode == "" {
		return
	}
	g := deflakeEnter()
	if g == nil {
		return
	}
	defer runtime.DeflakeLeave()
	if g.steps++; g.steps > deflakeMostSteps {
		return
	}
	if g.visits == nil {
		g.visits = map[string]int{}
	}
	g.visits[line]++
	visit, edge, length := g.visits[line], deflakeMix(deflakeHash(line), 0)>>32, int64(0)
	switch {
	case deflakeNaps.mode == "edge" && edge == deflakeNaps.value && visit == 1:
		length = 6 * deflakeMillisecond
	case deflakeNaps.mode == "seeded" && visit <= 3:
		length = deflakeSeededNap(deflakeNaps.value, g.lineage, deflakeMix(edge, uint64(visit)))
	}
	if length > 0 {
		g.touch(deflakeNap, "", float64(edge))
		g.pause(length)
	}
}

// Seeds differ in style: many short naps keep goroutines abreast, and a few long ones let one overtake.
func deflakeSeededNap(seed, lineage, visit uint64) int64 {
	style := deflakeMix(seed, 0)
	odds := [][2]uint64{{3, 60}, {6, 300}, {12, 3000}, {5, 2000}}[style%4]
	// In half of the styles all goroutines nap at the same lines, which lines them up inside one window.
	if style&4 != 0 {
		visit = deflakeMix(visit, lineage)
	}
	place := deflakeMix(seed, visit)
	if place%odds[0] != 0 {
		return 0
	}
	return int64(1+deflakeMix(place, lineage)%odds[1]) * deflakeMicrosecond
}
