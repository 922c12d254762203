package gateway

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"

	"github.com/labstack/echo/v4"

	"github.com/sluice/sluice/gateway/internal/arena"
	"github.com/sluice/sluice/gateway/internal/session"
	"github.com/sluice/sluice/hub/queue"
	"github.com/sluice/sluice/internal/wire"
)

// A publishRequest is the reusable memory of one publish request.
type publishRequest struct {
	body    arena.Arena
	counted int // of its bytes, against the user
	parser  wire.Parser

	trusted bool     // the caller may leave a session out
	pending [][]byte // the channels that are left of the item that All is at
	sizes   []int    // how many channels each item has, for those that All has come to
}

var publishRequests = sync.Pool{New: func() any { return new(publishRequest) }}

func (g *Gateway) publish(c echo.Context, request *session.Request) error {
	p := publishRequests.Get().(*publishRequest)
	defer func() {
		p.parser.Release()
		p.body.Release()
		p.counted, p.pending, p.sizes = 0, nil, p.sizes[:0]
		publishRequests.Put(p)
	}()
	if err := p.read(c.Request(), request); err != nil {
		return err
	}
	if err := p.parser.Open(bytes.TrimPrefix(p.body.Current(), byteOrderMark)); err != nil {
		return fmt.Errorf("the body: %w", err)
	}

	p.trusted = request.Identity().Unlimited()
	answer, item, sent, receivers := []byte{'['}, 0, 0, 0
	answerItems := func() {
		for ; item < len(p.sizes) && sent == p.sizes[item]; item, sent, receivers = item+1, 0, 0 {
			answer = append(wire.Object(append(answer, '{')).Int("receivers", int64(receivers)).End(), ',')
		}
	}
	err := request.Publish(p, func(copies int) {
		answerItems()
		sent, receivers = sent+1, receivers+copies
	})
	if _, is := errors.AsType[*session.ItemError](err); is && p.parser.IsArray() {
		return fmt.Errorf("the item at index %d: %w", len(p.sizes)-1, err)
	} else if err != nil {
		return err
	}
	answerItems()
	if len(answer) > arena.Smallest {
		_ = request.Reserve(cap(answer)) // the messages have gone out, so the caller must hear of that if it can
	}
	if answer = bytes.TrimSuffix(answer, []byte{','}); p.parser.IsArray() {
		answer = append(answer, ']')
	} else {
		answer = answer[1:]
	}
	return c.JSONBlob(http.StatusOK, append(answer, '\n'))
}

// read takes memory as the bytes come, not as Content-Length promises.
func (p *publishRequest) read(r *http.Request, request *session.Request) error {
	limit := request.MaxBody()
	for r.ContentLength <= int64(limit) && len(p.body.Current()) <= limit {
		if len(p.body.Free()) == 0 {
			if err := p.grow(request); err != nil {
				return err
			}
		}
		n, err := r.Body.Read(p.body.Free())
		p.body.Extend(n)
		if err == io.EOF && len(p.body.Current()) <= limit {
			return nil
		} else if err != nil && err != io.EOF {
			if evicted := request.Reserve(0); evicted != nil {
				return evicted
			}
			return fmt.Errorf("the body was cut short: %w", err)
		}
	}
	return session.Refuse(session.TooLarge, "a body may be %v, which is 16 times max-message-size, or 64kb without a grant", queue.Size(limit))
}

// grow counts a body once it is more than a usual one.
func (p *publishRequest) grow(request *session.Request) error {
	if size := p.body.Size(); size > 0 {
		request.NoteBytes(size - p.counted)
		if err := cmp.Or(request.Hold(size-p.counted), request.Reserve(p.body.SizeAfterGrow(1)-size)); err != nil {
			return err
		}
		p.counted = size
	}
	p.body.Grow(1)
	return nil
}
