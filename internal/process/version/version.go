// Package version says which build this is.
package version

import (
	"cmp"
	"runtime/debug"
)

// release is set by the Makefile.
var release string

// String returns the release, else the module version that go install recorded.
func String() string {
	module := ""
	if info, ok := debug.ReadBuildInfo(); ok {
		module = info.Main.Version
	}
	return cmp.Or(release, module, "(devel)")
}
