//go:build !linux

package daemon

// percentUsed takes the disk to have room. The daemon is built for Linux, and its package must compile anywhere.
func percentUsed(string) (int, error) { return 0, nil }
