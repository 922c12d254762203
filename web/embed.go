// Package web holds the built browser files: the client, the console and the demos.
// They are committed, so that building the gateway needs no Node; `npm run build` renews them.
package web

import (
	"embed"
	"io/fs"
)

//go:embed dist
var embedded embed.FS

// Files is rooted at dist: sluice.js, console/ and demos/.
var Files fs.FS = dist()

func dist() fs.FS {
	files, err := fs.Sub(embedded, "dist")
	if err != nil {
		panic(err) // Sub only refuses a malformed name.
	}
	return files
}
