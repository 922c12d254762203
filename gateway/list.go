package gateway

import (
	"cmp"
	"encoding/base64"
	"net/http"
	"strconv"

	"github.com/labstack/echo/v4"
	"github.com/tidwall/btree"

	"github.com/sluice/sluice/gateway/internal/peers"
	"github.com/sluice/sluice/gateway/internal/session"
	"github.com/sluice/sluice/hub/engine"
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

// answerList sends the page that limit and after ask for, of the rows that the named nodes have.
func (g *Gateway) answerList(c echo.Context, request *session.Request, node string, q peers.Question, appendRow func([]byte, peers.Row) []byte) (err error) {
	if q.Limit, q.After, err = pageAsked(c); err != nil {
		return err
	}
	nodes, partial, err := g.nodesNamed(node)
	if err != nil {
		return err
	}
	page, unanswered := g.peers().Merge(nodes, q)
	var next string
	if page.More {
		next = nextAfter(page.Rows[len(page.Rows)-1].Key)
	}
	return answerPage(c, request, beginPartial(partial, unanswered), page.Rows, next, appendRow)
}

// allNodes is the value of the node parameter that means every one.
const allNodes = "all"

// nodesNamed returns those that a value of the node parameter means, and whether there may be others.
func (g *Gateway) nodesNamed(name string) (nodes []engine.Node, partial bool, err error) {
	if name == allNodes {
		nodes, err = g.peers().List()
		return nodes, err != nil, nil
	}
	node, err := g.peers().Find(cmp.Or(name, g.id()))
	if session.CodeOf(err) == session.NotFound {
		return nil, false, err
	}
	return []engine.Node{node}, false, nil // if Redis is away, asking it shows that
}

// beginPartial begins an answer with what it may lack.
func beginPartial(partial bool, unanswered []string) wire.Object {
	head := wire.Object("{")
	if len(unanswered) > 0 {
		head = wire.List(head, "unanswered", unanswered, wire.AppendString)
	}
	if partial || len(unanswered) > 0 {
		head = head.Bool("partial", true)
	}
	return head
}
