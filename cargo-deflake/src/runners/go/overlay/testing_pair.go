// Added to package testing: holds one parallel test at a file or variable while the others use it.

package testing

import (
	"runtime"
	"strings"
	"sync/atomic"
	"time"
)

var deflakePair struct {
	isHeld, isSwapped, isHolderDone atomic.Bool
	partnersDone                    atomic.Int64
}

// Hooks come before calls, so the step after one call is reached just before the next, or when the test returns.
func (g *deflakeGoroutine) approach(resource string) {
	shared := deflakePlan["pair.resource"]
	if shared != "" && g.owner != nil && strings.HasPrefix(resource+"/", shared+"/") {
		g.owner.reach(2 * (g.owner.pairCalls.Add(1) - 1))
	}
}

func (test *deflakeTest) reach(step int64) {
	pair := &deflakePair
	isAt := func(name string) bool {
		return deflakePlan[name] != "" && (deflakeNumber(name)+1)/2*2 == step
	}
	switch {
	case !test.t.isParallel:
	case test.index() == deflakePlan["pair.holder"]:
		if isAt("pair.step") {
			pair.isHeld.Store(true)
			test.waitUntil(func() bool {
				return pair.isSwapped.Load() || pair.partnersDone.Load() >= deflakeNumber("pair.partners")
			})
		}
	case step == 0:
		test.waitUntil(func() bool { return pair.isHeld.Load() || pair.isHolderDone.Load() })
	case isAt("pair.swap"):
		pair.isSwapped.Store(true)
		test.waitUntil(pair.isHolderDone.Load)
	}
}

// Called when a top-level test's function returns, before its clean-ups.
func (test *deflakeTest) reachEnd() {
	if calls := test.pairCalls.Load(); calls > 0 && deflakeEnter() != nil {
		test.reach(2 * calls)
		runtime.DeflakeLeave()
	}
}

func (test *deflakeTest) leavePair() {
	if test.index() == deflakePlan["pair.holder"] {
		deflakePair.isHolderDone.Store(true)
	} else {
		deflakePair.partnersDone.Add(1)
	}
}

func (test *deflakeTest) waitUntil(isOver func() bool) {
	start := deflakeNow()
	for end := start + test.allow(deflakeTime("pair.limit")); !isOver() && deflakeNow() < end; {
		time.Sleep(200 * time.Microsecond)
	}
	test.charge(start, deflakeNow())
}
