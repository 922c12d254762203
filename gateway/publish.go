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

// byteOrderMark begins the files that some Windows programs save.
var byteOrderMark = []byte("\ufeff")

// A publishRequest is the reusable memory of one publish request.
type publishRequest struct {
	body    arena.Arena
	counted int // of its bytes, against the user
	parser  wire.Parser
}

var publishRequests = sync.Pool{New: func() any { return new(publishRequest) }}

func (g *Gateway) publish(c echo.Context, request *session.Request) error {
	p := publishRequests.Get().(*publishRequest)
	defer func() {
		p.parser.Release()
		p.body.Release()
		p.counted = 0
		publishRequests.Put(p)
	}()
	if err := p.read(c.Request(), request); err != nil {
		return err
	}
	if err := p.parser.Open(bytes.TrimPrefix(p.body.Current(), byteOrderMark)); err != nil {
		return fmt.Errorf("the body: %w", err)
	}

	answer := []byte{'['}
	err := request.Publish(p.items, func(receivers int) {
		answer = append(wire.Object(append(answer, '{')).Int("receivers", int64(receivers)).End(), ',')
	})
	if item, is := errors.AsType[*session.ItemError](err); is && p.parser.IsArray() {
		return fmt.Errorf("the item at index %d: %w", item.Index, err)
	} else if err != nil {
		return err
	}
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

func (p *publishRequest) items(yield func(session.Publish, error) bool) {
	p.parser.Rewind()
	for item := p.parser.Next(); item != nil; item = p.parser.Next() {
		err := item.Err
		switch {
		case item.Other != nil:
			err = fmt.Errorf(`there is no field %.40q: a message has "channel" and "data"`, item.Other)
		case item.Type != nil && string(item.Type) != "publish":
			err = fmt.Errorf(`"type" is %.40q, and this route can only publish`, item.Type)
		case errors.Is(err, wire.ErrNotObject) || err == nil && (item.Channel == nil || item.Data == nil):
			err = errors.New(`a message needs "channel" and "data", as in {"channel":"room.1","data":"hi"}`)
		}
		if !yield(session.Publish{Channel: item.Channel, Data: item.Data, JSON: true}, err) {
			return
		}
	}
}
