package gateway

import (
	"cmp"
	"encoding/binary"
	"math"
	"net/url"
	"slices"
	"strconv"

	"github.com/labstack/echo/v4"

	"github.com/sluice/sluice/gateway/internal/jsonproto"
	"github.com/sluice/sluice/gateway/internal/session"
	"github.com/sluice/sluice/hub/engine"
	"github.com/sluice/sluice/internal/wire"
)

func (g *Gateway) listHistory(c echo.Context, request *session.Request) error {
	query, err := url.ParseQuery(c.QueryString())
	if err != nil {
		return session.Refuse(session.BadRequest, "the query has a semicolon, or a %% that begins no escape")
	}
	for key := range query {
		if !slices.Contains([]string{"channel", "pattern", "last", "limit", "after"}, key) {
			return session.Refuse(session.BadRequest, "the parameter %.40q is not known: there are channel, pattern, last, limit and after", key)
		}
	}
	if len(query["channel"])+len(query["pattern"]) != 1 {
		return session.Refuse(session.BadRequest, "give one channel or one pattern, as in ?channel=room.1&last=10")
	}
	name := engine.Name{Text: query.Get("channel") + query.Get("pattern"), Pattern: query.Has("pattern")}
	written := cmp.Or(query.Get("last"), strconv.Itoa(session.MaxHistory))
	last, err := strconv.Atoi(written)
	if err != nil || last < 1 || last > session.MaxHistory {
		return session.Refuse(session.BadRequest, "last is a whole number from 1 to %d, and %.40q is not", session.MaxHistory, written)
	}
	limit, after, err := pageAsked(c)
	if err != nil {
		return err
	}
	from, valid := parsePlace(after)
	if !valid || !name.Pattern && from.Channel != "" && from.Channel != name.Text {
		return errBadAfter
	}
	list, err := request.History(name, last, from, limit)
	if err != nil {
		return err
	}
	head := wire.Object("{")
	if list.Gap {
		head = head.Bool("gap", true)
	}
	c.Response().Header().Set(echo.HeaderCacheControl, "no-store")
	next := nextAfter(appendPlace(nil, list.Next))
	return answerPage(c, request, head, list.Messages, next, func(dst []byte, m engine.Message) []byte {
		dst, payload, tail := jsonproto.AppendMessage(dst, &m, name)
		return append(append(dst, payload...), tail...)
	})
}

// appendPlace appends nothing for the zero Place.
func appendPlace(dst []byte, place engine.Place) []byte {
	if place.Channel == "" {
		return dst
	}
	return append(binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(dst, place.Seq), uint32(place.Back)), place.Channel...)
}

func parsePlace(raw []byte) (place engine.Place, valid bool) {
	const numbers = 8 + 4
	if len(raw) <= numbers {
		return place, len(raw) == 0
	}
	seq, back := binary.BigEndian.Uint64(raw), binary.BigEndian.Uint32(raw[8:])
	place = engine.Place{Channel: string(raw[numbers:]), Bookmark: engine.Bookmark{Seq: seq, Back: int(back)}}
	return place, seq <= math.MaxInt64 && back <= session.MaxHistory && (seq != 0 || back == 0) && engine.Name{Text: place.Channel}.Check() == nil
}
