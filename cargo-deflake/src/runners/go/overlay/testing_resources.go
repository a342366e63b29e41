// Added to package testing: reports what each test touches, and applies the conditions of the machine.

package testing

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

// The kinds of touch, named as in protocol.rs.
const (
	deflakeThread       = "thread"
	deflakeChild        = "child"
	deflakeSlept        = "sleep"
	deflakeTimeout      = "timeout"
	deflakeTimerReading = "timer"
	deflakeClockReading = "clock"
	deflakeZone         = "zone"
	deflakeLocale       = "locale"
	deflakeCPUCount     = "cpus"
	deflakeRead         = "read"
	deflakeWrite        = "write"
	deflakeList         = "list"
	deflakeCreate       = "create"
	deflakeListen       = "listen"
	deflakeConnect      = "connect"
	deflakeNap          = "nap"
	deflakeMove         = "move"
)

// A test that reads a whole tree must not flood the command.
const deflakeMostTouches = 2000

type deflakeTouch struct {
	kind    string
	subject string
	value   float64
}

var (
	deflakeObserves          bool
	deflakeTemp, deflakeRoot string
	// Ports that the system chose. A test that binds one of them again has no fixed port.
	deflakeGivenPorts sync.Map
)

func deflakeInstallResources() {
	deflakeTemp, deflakeRoot = os.TempDir(), deflakePlan["root"]
	syscall.DeflakeUse, syscall.DeflakeConnect = deflakeUse, deflakeConnecting
	os.DeflakeListing = deflakeListing
	cpus := int(deflakeNumber("cpus"))
	runtime.DeflakeCPUs = func() int {
		if g := deflakeEnter(); g != nil {
			g.touch(deflakeCPUCount, "", 0)
			runtime.DeflakeLeave()
		}
		return cpus
	}
	if deflakeObserves {
		syscall.DeflakeBind = deflakeBound
		time.DeflakeZone = func() {
			if g := deflakeEnter(); g != nil {
				g.touch(deflakeZone, "", 0)
				runtime.DeflakeLeave()
			}
		}
	}
}

func (g *deflakeGoroutine) touch(kind, subject string, value float64) {
	if kind == deflakeRead || kind == deflakeWrite || kind == deflakeList {
		g.approach(subject)
	}
	isEdit := kind == deflakeWrite && strings.HasPrefix(subject, "path:") && !strings.HasPrefix(subject, "path:$TMP")
	if !deflakeObserves && kind != deflakeCreate && kind != deflakeMove && !isEdit {
		return
	}
	test, touch := g.test(), deflakeTouch{kind, subject, value}
	test.lock.Lock()
	if test.touches == nil {
		test.touches = map[deflakeTouch]int{}
	}
	if kind != deflakeRead || len(test.touches) < deflakeMostTouches {
		test.touches[touch]++
	}
	count := test.touches[touch]
	test.lock.Unlock()
	if count == 0 || count > 8 && count&(count-1) != 0 {
		return
	}
	line := fmt.Sprintf("\x16"+`{"event":"touch","tests":[%s],"thread":%d,"what":%q,"subject":%s,"value":%v,"count":%d,"line":%s}`+"\n",
		test.index(), g.number, kind, deflakeQuote(subject), value, count, deflakeLine())
	syscall.Write(1, []byte(line))
}

// The innermost line of the project's own code, as JSON.
func deflakeLine() string {
	if deflakePlan["locate"] != "true" {
		return "null"
	}
	var callers [64]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(3, callers[:])])
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		file, isOwn := strings.CutPrefix(frame.File, deflakeRoot+"/")
		if isOwn && !strings.HasPrefix(file, "vendor/") && !strings.HasSuffix(file, "deflake_order_test.go") {
			return "[" + deflakeQuote(file) + "," + strconv.Itoa(frame.Line) + "]"
		}
	}
	return "null"
}

// As a string of JSON.
func deflakeQuote(text string) string {
	quoted := []byte{'"'}
	for _, b := range []byte(text) {
		if b < ' ' || b == '"' || b == '\\' {
			quoted = fmt.Appendf(quoted, `\u%04x`, b)
		} else {
			quoted = append(quoted, b)
		}
	}
	return string(append(quoted, '"'))
}

// Spells an absolute path so that it means the same in another trial or checkout.
func deflakePath(path string) string {
	for _, known := range [][2]string{{deflakeTemp, "$TMP"}, {deflakeRoot, "."}} {
		if rest, isInside := strings.CutPrefix(path, known[0]); isInside && (rest == "" || rest[0] == '/') {
			return "path:" + known[1] + rest
		}
	}
	return "path:" + path
}

func deflakeUse(verb, name string) {
	mayCreate := verb == "create" || verb == "mkdir"
	if !deflakeObserves && !mayCreate && verb != "move" && deflakePlan["pair.resource"] == "" {
		return
	}
	g := deflakeEnter()
	if g == nil {
		return
	}
	defer runtime.DeflakeLeave()
	switch verb {
	case "getenv":
		if name == "LANG" || name == "LANGUAGE" || strings.HasPrefix(name, "LC_") {
			g.touch(deflakeLocale, "", 0)
		}
		g.touch(deflakeRead, "env:"+name, 0)
	case "setenv":
		g.touch(deflakeWrite, "env:"+name, 0)
	case "chdir":
		g.touch(deflakeWrite, "cwd", 0)
	case "move":
		from, to, _ := strings.Cut(name, "\x00")
		g.usePath("write", from, false)
		g.usePath("write", to, false)
		from, _ = filepath.Abs(from)
		to, _ = filepath.Abs(to)
		if !strings.HasPrefix(from, deflakeTemp+"/") || !strings.HasPrefix(to, deflakeTemp+"/") {
			g.touch(deflakeMove, from+"\x00"+to, 0)
		}
	case "start":
		g.touch(deflakeChild, filepath.Base(name), 0)
	default:
		g.usePath(verb, name, mayCreate)
	}
}

func (g *deflakeGoroutine) usePath(verb, name string, mayCreate bool) {
	path, err := filepath.Abs(name)
	isDevice := strings.HasPrefix(path, "/dev/") && !strings.HasPrefix(path, "/dev/shm/") || strings.HasPrefix(path, "/proc/")
	if err != nil || name == "" || isDevice {
		return
	}
	resource, isNew := deflakePath(path), false
	if mayCreate {
		_, err = os.Lstat(path)
		isNew = err != nil
	}
	if isNew && !strings.HasPrefix(resource, "path:$TMP") {
		g.touch(deflakeCreate, path, 0)
	}
	if !filepath.IsAbs(name) {
		g.touch(deflakeRead, "cwd", 0)
	}
	// Making sure that a folder is there changes nothing if it already is.
	if verb == "read" || verb == "mkdir" && !isNew {
		g.touch(deflakeRead, resource, 0)
	} else {
		g.touch(deflakeWrite, resource, 0)
	}
}

func deflakeListing(folder string) func(a, b string) int {
	g := deflakeEnter()
	if g == nil {
		return nil
	}
	defer runtime.DeflakeLeave()
	if path, err := filepath.Abs(folder); err == nil {
		g.touch(deflakeList, deflakePath(path), 0)
	}
	key := func(name string) uint64 { return deflakeMix(deflakeSeed, deflakeHash(name)) }
	switch deflakePlan["listing"] {
	case "sorted":
		return strings.Compare
	case "reversed":
		return func(a, b string) int { return strings.Compare(b, a) }
	case "shuffled":
		return func(a, b string) int { return cmp.Compare(key(a), key(b)) }
	}
	return nil
}

// The address as a resource of this machine, or else as that of another.
func deflakeAddress(address syscall.Sockaddr) (local, remote string) {
	var host []byte
	var port int
	switch address := address.(type) {
	case *syscall.SockaddrUnix:
		return deflakePath(address.Name), ""
	case *syscall.SockaddrInet4:
		host, port = address.Addr[:], address.Port
	case *syscall.SockaddrInet6:
		host, port = address.Addr[:], address.Port
		if mapped, is := strings.CutPrefix(string(host), strings.Repeat("\x00", 10)+"\xff\xff"); is {
			host = []byte(mapped)
		}
	default:
		return "", ""
	}
	switch significant := strings.TrimLeft(string(host), "\x00"); {
	case significant == "" || significant == "\x01" || len(host) == 4 && host[0] == 127:
		return "port:" + strconv.Itoa(port), ""
	case len(host) == 4:
		return "", fmt.Sprintf("%d.%d.%d.%d:%d", host[0], host[1], host[2], host[3], port)
	}
	return "", fmt.Sprintf("[%x]:%d", host, port)
}

func deflakeBound(fd int, asked syscall.Sockaddr) {
	g := deflakeEnter()
	if g == nil {
		return
	}
	defer runtime.DeflakeLeave()
	wanted, _ := deflakeAddress(asked)
	bound, _ := syscall.Getsockname(fd)
	given, _ := deflakeAddress(bound)
	if wanted == "port:0" {
		deflakeGivenPorts.Store(given, true)
	} else if _, wasGiven := deflakeGivenPorts.Load(wanted); wanted != "" && !wasGiven {
		g.touch(deflakeWrite, wanted, 0)
	}
	if given != "" {
		g.touch(deflakeListen, given, 0)
	}
}

func deflakeConnecting(address syscall.Sockaddr) error {
	g := deflakeEnter()
	if g == nil {
		return nil
	}
	defer runtime.DeflakeLeave()
	local, remote := deflakeAddress(address)
	if remote != "" && deflakePlan["offline"] == "true" {
		return syscall.ENETUNREACH
	}
	if local+remote != "" {
		g.touch(deflakeConnect, local+remote, 0)
	}
	return nil
}
