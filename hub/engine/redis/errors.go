package redis

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/redis/rueidis"

	"github.com/sluice/sluice/hub/engine"
)

// errDown reaches clients, so the cause and the address go only to the log.
var errDown = fmt.Errorf("%w: no connection to Redis", engine.ErrUnavailable)

var errRefusedByACL = fmt.Errorf("%w: %s", engine.ErrForbidden, refusedByACL)

const refusedByACL = "Redis's ACL does not allow it"

// The codes of Redis's errors that the engine tells apart.
const (
	codeFull       = "OOM"
	codeNoReplicas = "NOREPLICAS"
	codeNotSaved   = "MISCONF"
	codeReplica    = "READONLY"
	codeNoScript   = "NOSCRIPT"
	codeACL        = "NOPERM"
	codeWrongType  = "WRONGTYPE"
	codeLapsed     = "LAPSED" // from lua/presence.lua

	codeMoved       = "MOVED"
	codeMigrating   = "ASK"
	codeHalfMoved   = "TRYAGAIN"
	codeClusterDown = "CLUSTERDOWN"

	codeNoPatterns = "NOPSUBSCRIBE" // from codeOf
)

const slotMigrates = "the slot of Sluice's keys is migrating, and cannot be used until that has finished"

// conditions say, for clients and for the log, what state a code shows Redis to be in.
var conditions = map[string]string{
	codeFull:       "Redis is out of memory",
	codeNoReplicas: "Redis refuses writes, since it has fewer replicas than min-replicas-to-write",
	codeNotSaved:   "Redis refuses writes, since it cannot save to disk",
	codeWrongType:  "a key of Sluice's in Redis holds another type",

	codeMoved:       "the slot of Sluice's keys has moved to another node of the Redis Cluster",
	codeMigrating:   slotMigrates,
	codeHalfMoved:   slotMigrates,
	codeClusterDown: "the Redis Cluster is down",

	codeNoPatterns: "Redis lacks PSUBSCRIBE, as ElastiCache Serverless does, and patterns and kept channels need it",
}

// transientCodes are those of a Redis that may well work in a moment.
var transientCodes = []string{"LOADING", "BUSY", "MASTERDOWN", codeNoScript, codeReplica, codeNoReplicas, codeNotSaved, codeFull, codeLapsed}

// codeOf returns the first word of an error that Redis answered with, and "" for any other error.
func codeOf(err error) string {
	reply, answered := errors.AsType[*rueidis.RedisError](err)
	if !answered {
		return ""
	}
	text := reply.Error()
	if _, inner, wrapped := strings.Cut(text, ": -"); wrapped && strings.Contains(text, "Error running script") { // by Redis 6
		text = inner
	}
	if strings.HasPrefix(strings.ToLower(text), "unknown command 'psubscribe'") { // the library drops the ERR
		return codeNoPatterns
	}
	code, _, _ := strings.Cut(text, " ")
	return code
}

func refusesWrites(err error) bool {
	return codeOf(err) == codeNoReplicas || codeOf(err) == codeNotSaved
}

// lostSlot reports whether a node of a Cluster has said that it cannot serve Sluice's keys.
func lostSlot(err error) bool {
	return slices.Contains([]string{codeMoved, codeMigrating, codeHalfMoved, codeClusterDown}, codeOf(err))
}

// A permanentError will not go away by trying again.
type permanentError string

func (e permanentError) Error() string { return string(e) }

// isPermanent reports whether an error will last until an operator fixes it.
func isPermanent(err error) bool {
	if code := codeOf(err); code != "" {
		return !slices.Contains(transientCodes, code) && !lostSlot(err) && !strings.Contains(err.Error(), "max number of clients")
	}
	return errors.As(err, new(permanentError)) || errors.As(err, new(*tls.CertificateVerificationError))
}

// A replyError is an error reply as clients get it. Redis's own words, which name its users and keys, are only wrapped.
type replyError struct {
	text        string
	kind, reply error
}

func (r *replyError) Error() string   { return r.kind.Error() + ": " + r.text }
func (r *replyError) Unwrap() []error { return []error{r.kind, r.reply} }

// translate turns any error from Redis into one of package engine's. One that shows the connection to be unusable ends it.
func (c *connection) translate(err error) error {
	if err == nil || errors.Is(err, engine.ErrUnavailable) || errors.Is(err, engine.ErrForbidden) {
		return err
	}
	if lostSlot(err) {
		return c.fail(explainSlot(err))
	}
	switch code := codeOf(err); code {
	case "":
		return c.fail(err)
	case codeReplica:
		return c.fail(errDemoted)
	case codeACL:
		return &replyError{refusedByACL, engine.ErrForbidden, err}
	case codeLapsed:
		return &replyError{"Redis has lost the node's lease", engine.ErrUnavailable, err}
	default:
		c.warnOnce(err)
		return &replyError{cmp.Or(conditions[code], "Redis answered with an error"), engine.ErrUnavailable, err}
	}
}

// logError handles the error of work that nobody waits for.
func (c *connection) logError(err error) {
	if err != nil && !errors.Is(c.translate(err), errDown) {
		c.warnOnce(err)
	}
}

// warnOnce logs an error that leaves the connection up, and so may come again and again.
func (n *node) warnOnce(err error) {
	if code := codeOf(err); n.isNewProblem(code) {
		n.log.Warn(cmp.Or(conditions[code], "Redis refused a command"), "cause", err)
	}
}

// isNewProblem reports whether a problem has stayed away for a minute, so that each is logged once however long it lasts.
func (n *node) isNewProblem(problem string) bool {
	last, seen := n.problems.Swap(problem, time.Now())
	return !seen || time.Since(last.(time.Time)) > time.Minute
}

// noteWritesTaken logs the end of a time in which Redis refused writes.
func (n *node) noteWritesTaken() {
	_, noReplicas := n.problems.LoadAndDelete(codeNoReplicas)
	if _, notSaved := n.problems.LoadAndDelete(codeNotSaved); noReplicas || notSaved {
		n.log.Info("Redis takes writes again")
	}
}
