// Package web holds the built browser files: the client, the console and the demos.
// They are committed, so that building the gateway needs no Node; `npm run build` renews them.
//
// src/ is the client, with its hooks and its gateway for tests. build.mjs shortens the properties that it lists as internal,
// to keep the client within its size. `npm test` runs it in Chromium against a real gateway, and then again through
// an nginx that strips Upgrade and takes two nodes in turn.
package web

import (
	"embed"
	"io/fs"
)

//go:embed dist
var embedded embed.FS

// Files is rooted at dist: sluice.js, console/ and demos/.
var Files, _ = fs.Sub(embedded, "dist") // Sub only refuses a malformed name
