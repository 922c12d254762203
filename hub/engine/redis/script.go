package redis

import (
	"context"
	"crypto/sha1"
	"embed"
	"encoding/hex"
	"fmt"

	"github.com/redis/rueidis"
)

//go:embed lua/*.lua
var sources embed.FS

// A script is some files of lua/ joined together, since Redis's Lua has no imports.
type script struct{ source, digest string }

var (
	publishScript  = newScript("store", "append", "publish")
	positionScript = newScript("store", "position")
	historyScript  = newScript("store", "count", "cursors", "history")
	shortScript    = newScript("store", "count", "cursors", "short")
	newestScript   = newScript("store", "count", "newest")
	sizesScript    = newScript("store", "count", "sizes")
	rangeScript    = newScript("range")
	cleanupScript  = newScript("store", "cleanup")

	markScript       = newScript("store", "keepers", "count", "mark")
	checkpointScript = newScript("store", "keepers", "checkpoint")
	plainScript      = newScript("store", "append", "plain")
	barrierScript    = newScript("keepers", "barrier")

	heartbeatScript = newScript("presence", "keepers", "lost", "heartbeat")
	extendScript    = newScript("extend")
	trackScript     = newScript("presence", "webhook", "track")
	listScript      = newScript("presence", "list")
	releaseScript   = newScript("presence", "release")

	departuresScript = newScript("presence", "webhook", "departures")
	oldestScript     = newScript("presence", "webhook", "oldest")
	sentScript       = newScript("presence", "webhook", "sent")

	controlScript = newScript("control")
	liveScript    = newScript("live")
	lapsedScript  = newScript("lost", "lapsed")
	revokeScript  = newScript("revoke")
	linksScript   = newScript("store", "links")
)

// allScripts is filled by newScript, as the package starts.
var allScripts []script

func newScript(files ...string) script {
	var source []byte
	for _, file := range append([]string{"common"}, files...) {
		text, err := sources.ReadFile("lua/" + file + ".lua")
		if err != nil {
			panic(err)
		}
		source = append(source, text...)
	}
	digest := sha1.Sum(source)
	s := script{string(source), hex.EncodeToString(digest[:])}
	allScripts = append(allScripts, s)
	return s
}

func (c *connection) loadScripts() error { return c.loadScriptsOn(c.commands) }

func (c *connection) loadScriptsOn(socket rueidis.CoreClient) error {
	loads := make([]rueidis.Completed, len(allScripts))
	for i, s := range allScripts {
		loads[i] = c.command("SCRIPT", "LOAD", s.source)
	}
	for _, reply := range socket.DoMulti(context.Background(), loads...) {
		if err := reply.Error(); err != nil {
			return fmt.Errorf("SCRIPT LOAD: %w", err)
		}
	}
	return nil
}

// evalCommand puts the arguments that lua/common.lua reads before the script's own.
func (c *connection) evalCommand(s script, args []string) rueidis.Completed {
	return c.commands.B().Arbitrary("EVALSHA").Args(s.digest).Args(c.declaredKeys...).Args(c.own, c.id).Args(args...).Build()
}

func (c *connection) eval(s script, args ...string) rueidis.RedisResult {
	return c.evalOn(c.commands, s, args...)
}

func (c *connection) evalOn(socket rueidis.CoreClient, s script, args ...string) rueidis.RedisResult {
	reply := socket.Do(context.Background(), c.evalCommand(s, args))
	if isNoScript(reply) && c.loadScriptsOn(socket) == nil {
		return socket.Do(context.Background(), c.evalCommand(s, args))
	}
	return reply
}

// isNoScript reports whether a call failed because someone ran SCRIPT FLUSH.
func isNoScript(reply rueidis.RedisResult) bool { return codeOf(reply.Error()) == codeNoScript }
