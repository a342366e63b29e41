// Added to the package under test as a test file. It lists the tests, or puts those of a plan in its order.
// It is compiled at the module's language version, and its names must not clash with the package's.

package PACKAGE

import (
	deflakeFmt "fmt"
	deflakeIO "io/ioutil"
	deflakeOS "os"
	deflakeReflect "reflect"
	deflakeRuntime "runtime"
	deflakeSort "sort"
	deflakeStrings "strings"
	deflakeTesting "testing"
	_ "unsafe" // for linkname
)

//go:linkname deflakeTests main.tests
var deflakeTests []deflakeTesting.InternalTest

//go:linkname deflakeExamples main.examples
var deflakeExamples []deflakeTesting.InternalExample

//go:linkname deflakeFuzzTargets main.fuzzTargets
var deflakeFuzzTargets []deflakeTesting.InternalFuzzTarget

var deflakeWrap = func(test func(*deflakeTesting.T)) func(*deflakeTesting.T) { return test }

// Set by state.go, if that is there.
var deflakeWatch func(string, func(*deflakeTesting.T)) func(*deflakeTesting.T)

func init() {
	plan, err := deflakeIO.ReadFile(deflakeOS.Getenv("DEFLAKE_GO"))
	if err != nil {
		return
	}
	// A test that starts this binary again must get an ordinary one.
	deflakeOS.Unsetenv("DEFLAKE_GO")
	isListing := string(plan) == "list"
	byName := map[string]func(*deflakeTesting.T){}
	found := func(name string, body interface{}, test func(*deflakeTesting.T)) {
		if byName[name] == nil && isListing {
			function := deflakeRuntime.FuncForPC(deflakeReflect.ValueOf(body).Pointer())
			file, line := function.FileLine(function.Entry())
			deflakeFmt.Printf("\x16%s\t%d\t%s\n", name, line, file)
		}
		// A package and its external tests may use one name twice.
		if first := byName[name]; first != nil {
			second := test
			test = func(t *deflakeTesting.T) { t.Run("internal", first); t.Run("external", second) }
		}
		byName[name] = test
	}
	for _, test := range deflakeTests {
		found(test.Name, test.F, test.F)
	}
	for _, example := range deflakeExamples {
		found(example.Name, example.F, deflakeExampleAsTest(example))
	}
	targets := map[string]deflakeTesting.InternalFuzzTarget{}
	for _, target := range deflakeFuzzTargets {
		found(target.Name, target.Fn, nil)
		targets[target.Name] = target
	}
	if isListing {
		deflakeOS.Exit(0)
	}
	deflakeTests, deflakeExamples, deflakeFuzzTargets = nil, nil, nil
	watched := map[string]string{}
	for _, line := range deflakeStrings.Split(string(plan), "\n") {
		if words := deflakeStrings.Fields(line); len(words) == 3 && words[0] == "watch" {
			watched[words[1]] = words[2]
		}
		if name := deflakeStrings.TrimPrefix(line, "test "); byName[name] != nil {
			test := deflakeWrap(byName[name])
			if index, isWatched := watched[name]; isWatched && deflakeWatch != nil {
				test = deflakeWatch(index, test)
			}
			deflakeTests = append(deflakeTests, deflakeTesting.InternalTest{Name: name, F: test})
		} else if target, isTarget := targets[name]; isTarget {
			deflakeFuzzTargets = append(deflakeFuzzTargets, target)
			// A repeat gets a result, but does not run the seeds again.
			target.Fn = func(f *deflakeTesting.F) { f.SkipNow() }
			targets[name] = target
		}
	}
}

func deflakeExampleAsTest(example deflakeTesting.InternalExample) func(*deflakeTesting.T) {
	tidy := func(output string) string {
		lines := deflakeStrings.Split(deflakeStrings.TrimSpace(deflakeStrings.Replace(output, "\r\n", "\n", -1)), "\n")
		if example.Unordered {
			deflakeSort.Strings(lines)
		}
		return deflakeStrings.Join(lines, "\n")
	}
	return func(t *deflakeTesting.T) {
		if deflakeStrings.Contains(example.Output, "testing.runExample") {
			t.Skip("it prints its callers, which differ when it runs as a test")
		}
		capture, err := deflakeIO.TempFile("", "example")
		if err != nil {
			t.Fatal(err)
		}
		stdout := deflakeOS.Stdout
		defer func() {
			deflakeOS.Stdout = stdout
			capture.Close()
			deflakeOS.Remove(capture.Name())
		}()
		deflakeOS.Stdout = capture
		example.F()
		got, _ := deflakeIO.ReadFile(capture.Name())
		if tidy(string(got)) != tidy(example.Output) {
			t.Errorf("the example printed %q, want %q", tidy(string(got)), tidy(example.Output))
		}
	}
}
