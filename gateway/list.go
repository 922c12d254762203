package gateway

import (
	"encoding/base64"
	"net/http"
	"strconv"

	"github.com/labstack/echo/v4"
	"github.com/tidwall/btree"

	"github.com/sluice/sluice/gateway/internal/session"
	"github.com/sluice/sluice/internal/wire"
)

const (
	defaultPage = 100
	largestPage = 1000
)

var errBadAfter = session.Refuse(session.BadRequest, `after must be the "next" of an earlier page`)

func pageAsked(c echo.Context) (limit int, after []byte, err error) {
	limit = defaultPage
	if written := c.QueryParam("limit"); written != "" {
		if limit, err = strconv.Atoi(written); err != nil || limit < 1 {
			return 0, nil, session.Refuse(session.BadRequest, "limit is a whole number from 1, and %.40q is not", written)
		}
	}
	if after, err = base64.RawURLEncoding.DecodeString(c.QueryParam("after")); err != nil {
		return 0, nil, errBadAfter
	}
	return min(limit, largestPage), after, nil
}

// firstAfter returns the first items beyond a key, in the order of their keys, which are distinct.
// A page begins after a key, not at an index, so that items which come and go do not shift the rest.
func firstAfter[T any](items []T, appendKey func([]byte, T) []byte, after []byte, limit int) (keys []string, page []T, more bool) {
	// Only the page and one more are kept, so that the rest need no sorting.
	var first btree.Map[string, T]
	var key []byte
	var bound string
	for _, item := range items {
		if key = appendKey(key[:0], item); string(key) > string(after) && (first.Len() <= limit || string(key) < bound) {
			first.Set(string(key), item)
			first.DeleteAt(limit + 1)
			bound, _, _ = first.Max()
		}
	}
	_, _, more = first.DeleteAt(limit)
	keys, page = first.KeyValues()
	return keys, page, more
}

// nextAfter returns what a caller gives as after, for the page that follows a key.
func nextAfter(key []byte) string { return base64.RawURLEncoding.EncodeToString(key) }

// answerPage measures a page before it makes it, since a caller that does not read keeps it in memory.
func answerPage[T any](c echo.Context, request *session.Request, head wire.Object, items []T, next string, appendItem func([]byte, T) []byte) error {
	size, scratch := len(head)+len(`,"items":[],"next":""}`)+len(next)+1, []byte(nil)
	for _, item := range items {
		scratch = appendItem(scratch[:0], item)
		size += len(scratch) + 1
	}
	request.NoteBytes(size)
	if err := request.Hold(size); err != nil {
		return err
	}
	if err := request.Reserve(size); err != nil {
		return err
	}
	page := wire.List(append(make(wire.Object, 0, size), head...), "items", items, appendItem)
	if next != "" {
		page = page.String("next", next)
	}
	return c.JSONBlob(http.StatusOK, append(page.End(), '\n'))
}

// answerObject ends and sends an answer that may be large, which a caller that does not read keeps in memory.
func answerObject(c echo.Context, request *session.Request, object wire.Object) error {
	if err := request.Reserve(cap(object)); err != nil {
		return err
	}
	return c.JSONBlob(http.StatusOK, append(object.End(), '\n'))
}
