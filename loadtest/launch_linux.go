package loadtest

import "syscall"

// detached keeps Ctrl-C from the child, whose figures are still to be read, and ends it if this process is killed.
func detached() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
