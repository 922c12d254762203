package loadtest

import (
	"fmt"
	"io"
	"os"
	"sync/atomic"
	"time"

	"github.com/mattn/go-isatty"
)

// progress shows what a run is doing: on a terminal as one line that is redrawn, and elsewhere as a line each second.
type progress struct {
	status atomic.Pointer[func() string]
}

func (p *progress) show(status func() string) { p.status.Store(&status) }

func (p *progress) start(out io.Writer) (stop func()) {
	p.show(func() string { return "starting" })
	status := func() string { return (*p.status.Load())() }
	if file, is := out.(*os.File); !is || !isatty.IsTerminal(file.Fd()) {
		return every(time.Second, func() { fmt.Fprintln(out, status()) })
	}
	const eraseLine = "\r\x1b[K"
	stopDrawing := every(200*time.Millisecond, func() { fmt.Fprint(out, eraseLine+status()) })
	return func() { stopDrawing(); fmt.Fprint(out, eraseLine) }
}
