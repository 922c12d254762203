package gateway

import (
	"cmp"
	"encoding/binary"
	"slices"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/sluice/sluice/gateway/internal/peers"
	"github.com/sluice/sluice/gateway/internal/session"
	"github.com/sluice/sluice/hub/engine"
	"github.com/sluice/sluice/internal/wire"
)

// The key of a row about a user begins with one of these. Endings come first, so that no number of sessions crowds them out.
const (
	findingRow = 'f'
	endingRow  = 'e'
)

// explain says how each of a user's sessions stands with a channel, and how their last ones ended.
func (g *Gateway) explain(c echo.Context, request *session.Request) error {
	user, err := userAsked(c)
	channel := engine.Name{Text: c.QueryParam("channel")}
	if err = cmp.Or(err, channel.Check()); err != nil {
		return err
	}
	nodes, listErr := g.peers().List()
	answer, unanswered := g.peers().Merge(nodes, peers.Question{Kind: askWhy, User: user, Name: channel.Text, Limit: largestPage})
	rows := map[byte][]peers.Row{}
	for _, row := range answer.Rows {
		rows[row.Key[0]] = append(rows[row.Key[0]], row)
	}
	var similar peers.Answer
	if len(rows[findingRow]) == 0 { // only then, since it takes a look at every session
		answering := slices.DeleteFunc(slices.Clone(nodes), func(n engine.Node) bool { return slices.Contains(unanswered, n.ID) })
		similar, _ = g.peers().Merge(answering, peers.Question{Kind: askSimilar, User: user, Limit: defaultPage})
	}

	report := beginPartial(listErr != nil || answer.More, unanswered).Int("nodes", int64(len(nodes))).Raw("now", encode(time.Now()))
	report = report.Bool("kept", g.sessions.Hub.Keeps(channel.Text))
	if answer.More {
		report = report.Bool("more", true)
	}
	if listErr != nil {
		report = report.String("cutOff", listErr.Error())
	} else {
		report = g.withLostNodes(report)
	}
	report = wire.List(report, "sessions", rows[findingRow], appendValue)
	report = wire.List(report, "endings", rows[endingRow], appendValue)
	return answerObject(c, request, wire.List(report, "similarUsers", similar.Rows, func(dst []byte, row peers.Row) []byte {
		return wire.AppendString(dst, string(row.Key))
	}))
}

type finding struct {
	sessionInfo
	session.Finding
}

type ending struct {
	session.Ending
	Node string `json:"node"`
}

func (g *Gateway) ownFindings(q peers.Question) peers.Answer {
	type item struct {
		kind  byte
		time  time.Time
		id    string
		value func() any // called only for the page
	}
	var items []item
	for _, s := range g.openSessionsOf(q.User) {
		info := g.infoOf(s)
		items = append(items, item{findingRow, info.ConnectedAt, info.ID, func() any { return finding{info, s.Explain(q.Name)} }})
	}
	for _, e := range g.sessions.Endings(q.User) {
		items = append(items, item{endingRow, e.Time, g.id() + e.Reason, func() any { return ending{e, g.id()} }})
	}
	newestFirst := func(dst []byte, i item) []byte {
		return append(binary.BigEndian.AppendUint64(append(dst, i.kind), ^uint64(i.time.UnixNano())), i.id...)
	}
	return rowsOf(q, items, newestFirst, func(row *peers.Row, i item) { row.Value = encode(i.value()) })
}
