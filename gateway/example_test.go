package gateway_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/coder/websocket"
	"github.com/labstack/echo/v4"

	"github.com/sluice/sluice/auth"
	"github.com/sluice/sluice/gateway"
)

// A program mounts the gateway under a prefix, signs its users' tokens and publishes in process.
func Example() {
	ctx := context.Background()
	options := gateway.Defaults()
	options.JWTSecret = rand.Text() + rand.Text()
	options.Grants.Users.Subscribe = []string{"orders:{sub}"}
	g, err := gateway.New(options)
	if err != nil {
		log.Fatal(err)
	}
	mux := http.NewServeMux()
	mux.Handle("/realtime/", http.StripPrefix("/realtime", g))
	server := httptest.NewServer(mux)

	// The login handler gives this to the browser.
	token, err := auth.Sign([]byte(options.JWTSecret), auth.Token{User: "alice", TTL: 15 * time.Minute})
	if err != nil {
		log.Fatal(err)
	}

	// The browser's part.
	browser, _, err := websocket.Dial(ctx, server.URL+"/realtime/ws", nil) //nolint:bodyclose // the library does
	if err != nil {
		log.Fatal(err)
	}
	commands := `[{"type":"auth","token":"` + token + `"}, {"type":"subscribe","id":1,"channel":"orders:alice"}]`
	if err := browser.Write(ctx, websocket.MessageText, []byte(commands)); err != nil {
		log.Fatal(err)
	}
	printEvent := func() {
		_, event, err := browser.Read(ctx)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(string(event))
	}
	printEvent()

	if _, err := g.Publish("orders:alice", []byte(`{"status":"paid"}`)); err != nil {
		log.Fatal(err)
	}
	printEvent()

	browser.CloseRead(ctx)
	g.Shutdown(ctx)
	server.Close()
	// Output:
	// {"type":"ok","id":1,"count":1}
	// {"type":"message","channel":"orders:alice","data":{"status":"paid"}}
}

// On Echo the gateway is one wildcard route.
func Example_echo() {
	options := gateway.Defaults()
	options.JWTSecret = rand.Text() + rand.Text()
	g, err := gateway.New(options)
	if err != nil {
		log.Fatal(err)
	}
	defer g.Shutdown(context.Background())

	e := echo.New()
	e.Any("/realtime/*", echo.WrapHandler(http.StripPrefix("/realtime", g)))

	answer := httptest.NewRecorder()
	e.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/realtime/readyz", nil))
	fmt.Println(answer.Code)
	// Output: 200
}

func ExampleGateway_Reload() {
	options := gateway.Defaults()
	options.JWTSecret = rand.Text() + rand.Text()
	g, err := gateway.New(options)
	if err != nil {
		log.Fatal(err)
	}
	defer g.Shutdown(context.Background())

	// New tokens get a new key, and those that are out stay valid.
	options.JWTOldSecret, options.JWTSecret = options.JWTSecret, rand.Text()+rand.Text()
	fmt.Println(g.Reload(options))

	options.Heartbeat = -time.Second
	fmt.Println(g.Reload(options))
	// Output:
	// <nil>
	// heartbeat: must not be negative
}
