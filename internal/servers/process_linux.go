package servers

import "syscall"

// dieWithParent has the kernel end the child when we end. The child also gets a process group
// of its own, so that after a Ctrl-C it runs until its owner has stopped it in order.
func dieWithParent(attr *syscall.SysProcAttr, fatal syscall.Signal) {
	attr.Pdeathsig, attr.Setpgid = fatal, true
}
