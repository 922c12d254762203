package gateway

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"net/http"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/labstack/echo/v4"

	"github.com/sluice/sluice/gateway/internal/peers"
	"github.com/sluice/sluice/gateway/internal/session"
	"github.com/sluice/sluice/internal/wire"
)

// sessionInfo is an item of /api/sessions.
type sessionInfo struct {
	session.Info
	Node string `json:"node"`
}

func (g *Gateway) infoOf(s *session.Session) sessionInfo { return sessionInfo{s.Info(), g.id()} }

// userAsked refuses an empty user, so that a script's unset variable does not pass for everyone.
func userAsked(c echo.Context) (string, error) {
	user := c.QueryParam("user")
	if user == "" || !utf8.ValidString(user) {
		return "", session.Refuse(session.BadRequest, "user is the sub of a token, in UTF-8, and %.40q is not", user)
	}
	return user, nil
}

func (g *Gateway) listSessions(c echo.Context, request *session.Request) (err error) {
	q, node := peers.Question{Kind: askSessions}, c.QueryParam("node")
	if c.QueryParams().Has("user") {
		if q.User, err = userAsked(c); err != nil {
			return err
		}
		node = cmp.Or(node, allNodes)
	}
	return g.answerList(c, request, node, q, appendValue)
}

func (g *Gateway) ownSessions(q peers.Question) peers.Answer {
	var sessions []*session.Session
	if q.User == "" {
		sessions = g.sessions.Sessions()
	} else {
		sessions = g.openSessionsOf(q.User)
	}
	furthestBehindFirst := func(dst []byte, s *session.Session) []byte {
		return append(binary.BigEndian.AppendUint64(dst, ^uint64(s.Queue().Backlog().Bytes)), s.ID()...)
	}
	return rowsOf(q, sessions, furthestBehindFirst, func(row *peers.Row, s *session.Session) { row.Value = encode(g.infoOf(s)) })
}

func (g *Gateway) openSessionsOf(user string) []*session.Session {
	return slices.DeleteFunc(g.sessions.SessionsOf(user), (*session.Session).Closing)
}

var errNoSession = session.Refuse(session.NotFound, "no node has such a session")

// search puts a question to the node that has the route's session.
func (g *Gateway) search(c echo.Context, q peers.Question) (peers.Answer, error) {
	if q.Session = c.Param("id"); !utf8.ValidString(q.Session) {
		return peers.Answer{}, errNoSession
	}
	return g.peers().Search(q)
}

// A session's names may be too many for one message, so each is a row, whose key is one of these bytes and the name.
const (
	detailRow   = '!' // comes first, and has all but the names
	channelRow  = 'c'
	patternRow  = 'p'
	trackingRow = 't'
)

func (g *Gateway) showSession(c echo.Context, request *session.Request) error {
	answer, err := g.search(c, peers.Question{Kind: askSession, Limit: allRows})
	if err != nil {
		return err
	}
	detail, names := wire.Object(bytes.TrimSuffix(answer.Rows[0].Value, []byte("}"))), map[byte][]string{}
	for _, row := range answer.Rows[1:] {
		names[row.Key[0]] = append(names[row.Key[0]], string(row.Key[1:]))
	}
	detail = wire.List(detail, "channels", names[channelRow], wire.AppendString)
	detail = wire.List(detail, "patterns", names[patternRow], wire.AppendString)
	return answerObject(c, request, wire.List(detail, "tracking", names[trackingRow], wire.AppendString))
}

func (g *Gateway) ownSession(q peers.Question) (peers.Answer, error) {
	s := g.sessions.Find(q.Session)
	if s == nil {
		return peers.Answer{}, errNoSession
	}
	keys := []string{string(detailRow)}
	for _, use := range s.Uses() {
		kind := channelRow
		if use.Tracked {
			kind = trackingRow
		} else if use.Name.Pattern {
			kind = patternRow
		}
		keys = append(keys, string(kind)+use.Name.Text) // several entries in one channel make one row
	}
	return rowsOf(q, keys, appendText, func(row *peers.Row, key string) {
		if key[0] == detailRow {
			row.Value = encode(g.detailOf(s))
		}
	}), nil
}

type sessionDetail struct {
	sessionInfo
	ExpiresAt time.Time         `json:"expiresAt,omitzero"`
	Refusals  []session.Refusal `json:"refusals"`
}

func (g *Gateway) detailOf(s *session.Session) sessionDetail {
	detail := sessionDetail{sessionInfo: g.infoOf(s), Refusals: s.Refusals()}
	if identity := s.Identity(); !identity.Anonymous {
		detail.ExpiresAt = time.Unix(identity.ExpiresAt, 0)
	}
	return detail
}

func (g *Gateway) closeSession(c echo.Context, _ *session.Request) error {
	if _, err := g.search(c, peers.Question{Kind: askToClose, Changes: true}); err != nil {
		return err
	}
	return c.NoContent(http.StatusNoContent)
}

func (g *Gateway) closeOwnSession(q peers.Question) error {
	s := g.sessions.Find(q.Session)
	if s == nil {
		return errNoSession
	}
	s.Close(session.Operator)
	return nil
}
