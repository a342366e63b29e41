// Added to the package under test as a test file. It names the variables that a test leaves changed.
// It is compiled at the module's language version, and its names must not clash with the package's.

package PACKAGE

import (
	deflakeFmt "fmt"
	deflakeReflect "reflect"
	deflakeRuntime "runtime"
	deflakeSort "sort"
	deflakeTesting "testing"
)

const deflakeDepth, deflakeMostEntries, deflakeMostChanges = 4, 200, 5

type deflakeVariable struct {
	name, place string
	address     interface{}
}

// In a function with no names of its own, which could hide the package's.
func deflakeVariables() []deflakeVariable {
	return []deflakeVariable{ /*VARIABLES*/ }
}

func deflakeWatched(index string, test func(*deflakeTesting.T)) func(*deflakeTesting.T) {
	return func(t *deflakeTesting.T) {
		variables := deflakeVariables()
		// To walk a map that another goroutine writes would end the process.
		isAlone := deflakeRuntime.NumGoroutine() <= 2
		snapshot := func(variable deflakeVariable) map[string]string {
			values := map[string]string{}
			deflakeVisit(variable.name, deflakeReflect.ValueOf(variable.address).Elem(), deflakeDepth, isAlone, values)
			return values
		}
		var earlier []map[string]string
		for _, variable := range variables {
			earlier = append(earlier, snapshot(variable))
		}
		t.Cleanup(func() {
			isAlone = isAlone && deflakeRuntime.NumGoroutine() <= 2
			for at, told := 0, 0; at < len(variables) && told < deflakeMostChanges; at++ {
				later, changed := snapshot(variables[at]), []string{}
				for name, before := range earlier[at] {
					if after, isThere := later[name]; isThere && after != before {
						changed = append(changed, name)
					}
				}
				if deflakeSort.Strings(changed); len(changed) > 0 {
					name := changed[0]
					// All of these are printable, so Go quotes them as JSON does.
					deflakeFmt.Printf("\x16"+`{"event":"changed","test":%s,"line":%s,"name":%q,"before":%q,"after":%q}`+"\n",
						index, variables[at].place, name, earlier[at][name], later[name])
					told++
				}
			}
		})
		test(t)
	}
}

// It calls no method of the project's values.
func deflakeVisit(name string, value deflakeReflect.Value, depth int, mayWalkMaps bool, values map[string]string) {
	visit := func(part string, inner deflakeReflect.Value) {
		if depth > 0 && len(values) < deflakeMostEntries {
			deflakeVisit(name+part, inner, depth-1, mayWalkMaps, values)
		}
	}
	switch kind := value.Kind(); kind {
	case deflakeReflect.Ptr, deflakeReflect.Interface:
		if values[name] = "nil"; !value.IsNil() {
			values[name] = "a " + value.Elem().Type().String()
			visit("", value.Elem())
		}
	case deflakeReflect.Struct:
		// The inside of a lock, a pool or a `Once` says nothing.
		for at := 0; at < value.NumField() && value.Type().PkgPath() != "sync"; at++ {
			visit("."+value.Type().Field(at).Name, value.Field(at))
		}
	case deflakeReflect.Map, deflakeReflect.Slice, deflakeReflect.Chan:
		values[name] = deflakeFmt.Sprint("length ", value.Len())
		if kind == deflakeReflect.Map && mayWalkMaps && value.Len() < deflakeMostEntries {
			for entry := value.MapRange(); entry.Next(); {
				visit("["+deflakeShow(entry.Key())+"]", entry.Value())
			}
		}
	default:
		values[name] = deflakeShow(value)
	}
}

func deflakeShow(value deflakeReflect.Value) string {
	switch kind := value.Kind(); {
	case kind == deflakeReflect.Bool:
		return deflakeFmt.Sprint(value.Bool())
	case kind <= deflakeReflect.Int64:
		return deflakeFmt.Sprint(value.Int())
	case kind <= deflakeReflect.Uintptr:
		return deflakeFmt.Sprint(value.Uint())
	case kind <= deflakeReflect.Float64:
		return deflakeFmt.Sprint(value.Float())
	case kind == deflakeReflect.String:
		return deflakeFmt.Sprintf("%.100q", value.String())
	case kind == deflakeReflect.Func && value.IsNil():
		return "nil"
	case kind == deflakeReflect.Func:
		return deflakeRuntime.FuncForPC(value.Pointer()).Name()
	}
	return "a " + value.Type().String()
}

// Variables are set before any init function runs.
var _ = func() bool { deflakeWatch = deflakeWatched; return true }()
