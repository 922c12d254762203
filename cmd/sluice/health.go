package main

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/sluice/sluice/internal/wire"
)

const (
	listenVariable = variablePrefix + "LISTEN"
	configVariable = variablePrefix + "CONFIG"
)

// A healthCommand reads no more of the settings than it needs, so that a bad edit does not make a working gateway unhealthy.
type healthCommand struct {
	Listen string `env:"-" placeholder:"ADDRESS" help:"The gateway's listen setting."`
	Config string `env:"-" placeholder:"PATH" help:"The gateway's settings file."`

	// These are allowed, so that the flags of serve's listener can be repeated here. Trying shows whether TLS is on.
	TLSCert string `env:"-" name:"tls-cert" hidden:""`
	TLSKey  string `env:"-" name:"tls-key" hidden:""`
}

func (healthCommand) Help() string {
	return `It exits 1 unless /healthz answers. Without flags, it finds the gateway by its own variables and the flags of the running serve.

Example:

    sluice health`
}

func (c *healthCommand) Run() error {
	listen, err := c.address()
	if err != nil {
		return err
	}
	host, port, err := net.SplitHostPort(listen)
	if err != nil {
		return fmt.Errorf("listen: %w", err)
	}
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = "localhost"
	}
	// The certificate is for the gateway's public name, and nothing secret is sent.
	client := &http.Client{Timeout: 3 * time.Second, Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}
	// TLS comes first, since the opposite mistake would put a line in the gateway's log.
	target := net.JoinHostPort(host, port) + "/healthz"
	_, err = wire.Call(client, http.MethodGet, "https://"+target, "", nil)
	if errors.Is(err, http.ErrSchemeMismatch) {
		_, err = wire.Call(client, http.MethodGet, "http://"+target, "", nil)
	}
	if err != nil {
		return err
	}
	_, err = fmt.Println("ok")
	return err
}

func (c *healthCommand) address() (string, error) {
	args, folder := []string(nil), ""
	if c.Listen == "" && c.Config == "" {
		// A container's health check is not told the arguments.
		if found := runningServes(); len(found) == 1 {
			args, _ = found[0].CmdlineSlice()
			folder, _ = found[0].Cwd()
		}
	}
	if listen := cmp.Or(c.Listen, flagValue(args, "--listen"), os.Getenv(listenVariable)); listen != "" {
		return listen, nil
	}
	config := cmp.Or(c.Config, flagValue(args, "--config"), os.Getenv(configVariable))
	if config == "" {
		return defaultListen, nil
	}
	if !filepath.IsAbs(config) {
		config = filepath.Join(folder, config)
	}
	settings := struct{ Listen string }{defaultListen}
	text, err := os.ReadFile(config)
	if err == nil {
		err = yaml.Unmarshal(text, &settings)
	}
	if err != nil {
		return "", fmt.Errorf("config: %w", err)
	}
	return settings.Listen, nil
}

// flagValue returns the last value that the arguments give a flag, or "".
func flagValue(args []string, flag string) (value string) {
	for i, arg := range args {
		if joined, found := strings.CutPrefix(arg, flag+"="); found {
			value = joined
		} else if i > 0 && args[i-1] == flag {
			value = arg
		}
	}
	return value
}
