package bugs

import (
	deflakeFmt "fmt"
	deflakeOs "os"
	deflakeSync "sync"
	deflakeAtomic "sync/atomic"
	deflakeTime "time"
)

const deflakeFolder = "@FOLDER@"

var (
	deflakeCounts [4096]int64
	deflakeChosen [3]int
	deflakeRead   deflakeSync.Once
)

func deflakeOn(which int) int {
	chosen := &deflakeChosen
	deflakeRead.Do(func() {
		text, _ := deflakeOs.ReadFile(deflakeFolder + "/chosen")
		_, _ = deflakeFmt.Sscan(string(text), &chosen[0], &chosen[1], &chosen[2])
	})
	count := deflakeAtomic.AddInt64(&deflakeCounts[which], 1)
	if (chosen[0] == 0 || chosen[0] == which) && (count <= 64 || count&(count-1) == 0) {
		deflakeNote(which, count)
	}
	for nth := 0; chosen[0] == which && chosen[2] == 2 && count == 1 && nth < 30; nth++ {
		deflakeTime.Sleep(5 * deflakeTime.Millisecond)
		if deflakeAtomic.LoadInt64(&deflakeCounts[which]) > 1 {
			deflakeNote(0, 1)
			deflakeTime.Sleep(50 * deflakeTime.Millisecond)
			break
		}
	}
	if chosen[0] == which && (chosen[2] == 0 || (chosen[2] == 1 && count == 1)) {
		return chosen[1]
	}
	return 0
}

func deflakeNote(which int, count int64) {
	if file, err := deflakeOs.OpenFile(deflakeFolder+"/counts", deflakeOs.O_APPEND|deflakeOs.O_WRONLY, 0); err == nil {
		_, _ = deflakeFmt.Fprintln(file, which, count)
		_ = file.Close()
	}
}

func deflakeFlip(which int, condition bool) bool {
	return condition != (deflakeOn(which) != 0)
}

func deflakePick(which int, right, wrong string) string {
	if deflakeOn(which) == 0 {
		return right
	}
	return wrong
}
