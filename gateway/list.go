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

// answerList sends the page of items that limit and after ask for, in the order of their keys, which are distinct.
// A page begins after a key, not at an index, so that items which come and go do not shift the rest.
func answerList[T any](c echo.Context, request *session.Request, items []T, key func(T) string, appendItem func([]byte, T) []byte) error {
	return answerListIn(c, request, wire.Object("{"), items, key, appendItem)
}

// answerListIn is answerList for an answer that begins with other fields.
func answerListIn[T any](c echo.Context, request *session.Request, head wire.Object, items []T, key func(T) string, appendItem func([]byte, T) []byte) error {
	limit, after, err := pageAsked(c)
	if err != nil {
		return err
	}

	// Only the page and one more are kept, so that the rest need no sorting.
	var first btree.Map[string, *T]
	for i := range items {
		bound, _, _ := first.Max()
		if k := key(items[i]); k > string(after) && (first.Len() <= limit || k < bound) {
			first.Set(k, &items[i])
			first.DeleteAt(limit + 1)
		}
	}
	_, _, more := first.DeleteAt(limit)

	var next string
	if last, _, _ := first.Max(); more {
		next = base64.RawURLEncoding.EncodeToString([]byte(last))
	}
	return answerPage(c, request, head, first.Values(), next, func(dst []byte, item *T) []byte { return appendItem(dst, *item) })
}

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
