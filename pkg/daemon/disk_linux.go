package daemon

import "golang.org/x/sys/unix"

// percentUsed counts as df does, and rounds down.
func percentUsed(path string) (int, error) {
	var stat unix.Statfs_t
	if err := unix.Statfs(path, &stat); err != nil {
		return 0, err
	}
	used := stat.Blocks - stat.Bfree
	return int(100 * used / max(used+stat.Bavail, 1)), nil
}
