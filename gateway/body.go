package gateway

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/sluice/sluice/gateway/internal/session"
	"github.com/sluice/sluice/hub/queue"
)

const maxAdminBody = 64 << 10

// decodeBody reads an admin's request, and checks the token again, since the body may have taken long.
func decodeBody(c echo.Context, request *session.Request, into any) error {
	body, err := io.ReadAll(io.LimitReader(c.Request().Body, maxAdminBody+1))
	if len(body) > maxAdminBody {
		return session.Refuse(session.TooLarge, "this body may be %v", queue.Size(maxAdminBody))
	}
	if err == nil {
		decoder := json.NewDecoder(bytes.NewReader(bytes.TrimPrefix(body, byteOrderMark)))
		decoder.DisallowUnknownFields()
		decoder.UseNumber()
		if err = decoder.Decode(into); err == nil && decoder.Decode(new(any)) != io.EOF {
			err = errors.New("more follows the first value")
		}
	}
	if err != nil {
		return fmt.Errorf("the body is not the JSON that this route takes: %w", err)
	}
	return request.Recheck()
}

// expectNoMoreBody bounds net/http's wait for the rest of a body that no handler wants.
func expectNoMoreBody(c echo.Context) {
	if c.Request().ContentLength != 0 {
		_ = http.NewResponseController(c.Response()).SetReadDeadline(time.Now().Add(2 * time.Second))
	}
}

// byteOrderMark begins the files that some Windows programs save.
var byteOrderMark = []byte("\ufeff")
