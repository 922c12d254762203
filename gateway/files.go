package gateway

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"io/fs"
	"net/http"
	"path"
	"sync"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/sluice/sluice/web"
)

// A file is read once, so that clients who do not read it hold no copies.
type file struct {
	content []byte
	etag    string
}

var files sync.Map // of those that have been asked for, by name

// serveFile serves a built file. Browsers ask again each time, and are mostly told that it has not changed.
func serveFile(name string) echo.HandlerFunc {
	return func(c echo.Context) error {
		known, found := files.Load(name)
		if !found {
			content, err := fs.ReadFile(web.Files, name)
			if err != nil {
				return echo.ErrNotFound
			}
			known, _ = files.LoadOrStore(name, file{content, fmt.Sprintf(`"%08x"`, crc32.ChecksumIEEE(content))})
		}
		c.Request().Header.Del("Range") // one request can ask for thousands
		c.Response().Header().Set(echo.HeaderCacheControl, "no-cache")
		c.Response().Header().Set("ETag", known.(file).etag)
		http.ServeContent(c.Response(), c.Request(), name, time.Time{}, bytes.NewReader(known.(file).content))
		return nil
	}
}

// serveFolder serves a folder's files, and its pages without their extension. The folder itself leads to home.
func serveFolder(folder, home string) echo.HandlerFunc {
	return func(c echo.Context) error {
		name := c.Param("*")
		if name == "" {
			return redirect(home)(c)
		}
		if path.Ext(name) == "" {
			name += ".html"
		}
		return serveFile(folder + "/" + name)(c)
	}
}

// redirect takes a relative URL, since the gateway may be mounted under any path.
func redirect(to string) echo.HandlerFunc {
	return func(c echo.Context) error { return c.Redirect(http.StatusFound, to) }
}

func strictPolicy(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		c.Response().Header().Set(echo.HeaderContentSecurityPolicy, "default-src 'none'; script-src 'self'; style-src 'self'; "+
			"img-src 'self' data:; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'")
		return next(c)
	}
}
