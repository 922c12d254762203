package gateway

import (
	"encoding/json"
	"net/http"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/sluice/sluice/auth"
	"github.com/sluice/sluice/gateway/internal/session"
)

// maxCutoffLead keeps a slip of units from locking a user out for good, since a cut-off never moves back.
const maxCutoffLead = time.Hour

func (g *Gateway) revoke(c echo.Context, request *session.Request) error {
	var body struct {
		Sub       string          `json:"sub"`
		SID       json.RawMessage `json:"sid,omitempty"`
		Reconnect bool            `json:"reconnect"`
		Before    *float64        `json:"before,omitempty"`
	}
	if err := decodeBody(c, request, &body); err != nil {
		return err
	}
	var err error
	switch sid := auth.ParseSID(body.SID); {
	case body.Sub == "":
		err = session.Refuse(session.BadRequest, `say whom to revoke, as in {"sub":"alice"}`)
	case body.SID != nil && body.Before != nil:
		err = session.Refuse(session.BadRequest, `give "sid" or "before", not both: a sid is revoked whatever its tokens' iat`)
	case sid != "":
		err = g.sessions.RevokeSID(body.Sub, sid, body.Reconnect)
	case body.SID != nil: // a slip must not log the user out everywhere
		err = session.Refuse(session.BadRequest, `"sid" is a number, or a string of 1 to %d bytes; leave it out to revoke all the user's tokens`, auth.MaxSIDSize)
	case body.Before == nil:
		err = g.sessions.Revoke(body.Sub, body.Reconnect)
	case *body.Before < 1 || *body.Before > float64(time.Now().Add(maxCutoffLead).Unix()):
		err = session.Refuse(session.BadRequest, `"before" is a time in Unix seconds, like iat, and at most an hour from now`)
	default:
		err = g.sessions.RevokeBefore(body.Sub, int64(*body.Before), body.Reconnect)
	}
	if err != nil {
		return err
	}
	return c.JSON(http.StatusOK, body)
}
