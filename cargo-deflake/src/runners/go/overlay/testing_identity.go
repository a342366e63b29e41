// Added to package testing: reads the plan, and knows which test each goroutine works for.

package testing

import (
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"
)

// The plan is a `name value` on each line. See protocol.rs.
var deflakePlan = map[string]string{}

// What all the goroutines of one test share.
type deflakeTest struct {
	name                                   string
	t                                      *T
	pairCalls                              atomic.Int64
	threads, waits, timerReads, clockReads atomic.Int64
	graces, longGraces, holdUntil          atomic.Int64
	waiter                                 atomic.Pointer[deflakeGoroutine]

	lock                  sync.Mutex
	stalled, stalledUntil int64
	touches               map[deflakeTouch]int
}

type deflakeGoroutine struct {
	// Nil if no test started it. It then works for whichever test is running.
	owner *deflakeTest
	// 0 for the test's own goroutine and its subtests.
	number             int64
	lineage, offspring uint64
	visits             map[string]int
	steps              int
	// It was started by a handler or a worker, and not by the test.
	isBackground bool
}

var (
	deflakeCurrent atomic.Pointer[deflakeTest]
	// Stands for init functions and TestMain.
	deflakeOutside deflakeTest
	deflakeRuns    = map[string]uint64{}
	deflakeSeed    uint64
	deflakeIsOn    bool
)

func deflakeNumber(name string) int64 {
	number, _ := strconv.ParseInt(deflakePlan[name], 10, 64)
	return number
}

// In nanoseconds.
func deflakeTime(name string) int64 {
	milliseconds, _ := strconv.ParseFloat(deflakePlan[name], 64)
	return int64(milliseconds*1e3+0.5) * 1e3
}

func deflakeUnsigned(name string) uint64 {
	number, _ := strconv.ParseUint(deflakePlan[name], 10, 64)
	return number
}

// The test's index in events and in the plan, or nothing outside a test.
func (test *deflakeTest) index() string {
	return deflakePlan["index."+test.name]
}

func init() {
	plan, _ := os.ReadFile(os.Getenv("DEFLAKE_GO"))
	for _, line := range strings.Split(string(plan), "\n") {
		name, value, _ := strings.Cut(line, " ")
		deflakePlan[name] = value
	}
	if deflakeIsOn = deflakePlan["bare"] == "false"; !deflakeIsOn {
		return
	}
	deflakeSeed = deflakeUnsigned("seed")
	runtime.DeflakeGo = deflakeGo
	deflakeObserves = deflakePlan["observe"] == "true"
	deflakeInstallTime()
	deflakeInstallResources()
	(&deflakeGoroutine{}).become()
}

// DeflakeWrap makes a top-level test the owner of all that it starts.
func DeflakeWrap(body func(*T)) func(*T) {
	if !deflakeIsOn {
		return body
	}
	return func(t *T) {
		runtime.DeflakeEnter()
		test := &deflakeTest{name: t.name, t: t}
		// A second run in one process must not draw the first one's names again.
		deflakeRuns[t.name]++
		deflakeCurrent.Store(test)
		t.Cleanup(func() { deflakeCurrent.CompareAndSwap(test, nil) })
		(&deflakeGoroutine{owner: test, lineage: deflakeMix(deflakeHash(t.name), deflakeRuns[t.name])}).become()
		t.Cleanup(test.leavePair)
		defer test.reachEnd()
		body(t)
	}
}

// In a serial trial a top-level test that calls Parallel runs where the plan puts it.
func (t *T) deflakeStaysSerial() bool {
	return t.level == 1 && deflakePlan["threads"] == "1"
}

// A test that runs again gets the same names for its subtests, as it would under -count.
func (m *matcher) deflakeForget(parent *common, name string) {
	if parent != nil && parent.level > 0 || deflakeRuns[name] == 0 {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for known := range m.subNames {
		if strings.HasPrefix(known, name+"/") {
			delete(m.subNames, known)
		}
	}
}

func (g *deflakeGoroutine) become() {
	runtime.DeflakeBecome(unsafe.Pointer(g), deflakeMix(deflakeSeed, g.lineage)|1)
}

// If this returns a goroutine, the caller must call runtime.DeflakeLeave.
func deflakeEnter() *deflakeGoroutine {
	return (*deflakeGoroutine)(runtime.DeflakeEnter())
}

func (g *deflakeGoroutine) test() *deflakeTest {
	if g.owner != nil {
		return g.owner
	}
	if test := deflakeCurrent.Load(); test != nil {
		return test
	}
	return &deflakeOutside
}

func (g *deflakeGoroutine) child() *deflakeGoroutine {
	g.offspring++
	return &deflakeGoroutine{owner: g.owner, number: g.number, lineage: deflakeMix(g.lineage, g.offspring)}
}

func (g *deflakeGoroutine) spawn() *deflakeGoroutine {
	child := g.child()
	child.number = g.test().threads.Add(1)
	g.touch(deflakeThread, "", 0)
	return child
}

func (g *deflakeGoroutine) running(body func(), mayStall bool) func() {
	return func() {
		// A timer that is reset runs its callback again, perhaps twice at once.
		own := *g
		own.become()
		defer runtime.DeflakeBecome(nil, 0)
		if mayStall && deflakeStall.point != "" && deflakeEnter() != nil {
			own.pauseAt("thread", own.number)
			own.awaitAimedWait()
			own.afterWaking()
			runtime.DeflakeLeave()
		}
		body()
	}
}

// The starter is the function that holds the go statement.
func deflakeGo(body func(), starter string) func() {
	g := deflakeEnter()
	defer runtime.DeflakeLeave()
	if strings.HasPrefix(starter, "testing.") {
		return g.child().running(body, false)
	}
	child := g.spawn()
	child.isBackground = g.number != 0 && !deflakeIsPlumbing(starter)
	return child.running(body, true)
}

// The standard library's own goroutines carry what the test is still waiting for.
func deflakeIsPlumbing(function string) bool {
	switch function[:max(0, strings.IndexAny(function, "./"))] {
	case "context", "crypto", "database", "internal", "io", "net", "os":
		return true
	}
	return false
}

// The test itself can be the late one, just after it starts a goroutine.
func deflakeAfterSpawn() {
	if deflakeStall.point != "thread" || deflakeStall.which != 0 {
		return
	}
	if g := deflakeEnter(); g != nil {
		defer runtime.DeflakeLeave()
		if g.number == 0 {
			g.pause(deflakeStall.length)
		}
	}
}

var deflakeStart = time.Now()

// Only for use inside a hook, where a reading is not observed.
func deflakeNow() int64 {
	return int64(time.Since(deflakeStart))
}

func deflakeHash(text string) uint64 {
	hash := uint64(0xcbf29ce484222325)
	for _, b := range []byte(text) {
		hash = (hash ^ uint64(b)) * 0x100000001b3
	}
	return hash
}

func deflakeMix(first, second uint64) uint64 {
	scramble := func(z uint64) uint64 {
		z += 0x9e3779b97f4a7c15
		z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
		z = (z ^ z>>27) * 0x94d049bb133111eb
		return z ^ z>>31
	}
	return scramble(scramble(first) ^ second)
}
