//go:build !linux

package servers

import "syscall"

// dieWithParent has no means outside Linux. The child stays in our process group, where a Ctrl-C reaches it.
func dieWithParent(*syscall.SysProcAttr, syscall.Signal) {}
