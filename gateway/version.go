package gateway

import (
	"runtime/debug"
)

// version is set by the linker, in `make dist`.
var version string

// Version returns the version of Sluice that was built, or "dev" where the build does not say.
func Version() string {
	if version != "" {
		return version
	}
	const module = "github.com/sluice/sluice"
	if build, known := debug.ReadBuildInfo(); known {
		for _, m := range append(build.Deps, &build.Main) {
			if m.Path == module && m.Version != "" && m.Version != "(devel)" {
				return m.Version
			}
		}
	}
	return "dev"
}
