package services_test

import "syscall"

// dieWithParent has the kernel end a process even if the test binary times out or is killed, and runs no cleanup.
func dieWithParent() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
