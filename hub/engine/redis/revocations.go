package redis

import (
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/hub/engine"
)

// revocationTTL is how long Redis keeps the revocations after the last node has stopped.
const revocationTTL = 30 * 24 * time.Hour

// sidsField, and a user, name the field that lists that user's revoked sids. It is not UTF-8, so no user's name begins with it.
// A node that knows no sids passes over the field, whose value is an array, and still keeps it from expiring.
const sidsField = "\xff"

// revocations implements engine.Revocations. Every node knows each user's latest, and gives them back to a Redis that has lost them.
type revocations struct {
	node  *node
	dirty atomic.Bool // Redis may lack one

	mu    sync.Mutex
	known engine.LatestRevocations
}

// Revoke takes effect on this node even if it fails, and then reaches the others once Redis is back.
func (r *revocations) Revoke(revocation engine.Revocation) error {
	r.apply(revocation)
	c, _, err := r.node.connected()
	if err != nil {
		r.dirty.Store(true)
		return err
	}
	return c.translate(c.storeRevocations([]engine.Revocation{revocation}))
}

func (r *revocations) apply(revocation engine.Revocation) {
	r.remember(revocation)
	r.node.receiver.Revoked(revocation)
}

func (r *revocations) count() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.known.Records()
}

// remember reports whether the revocation has changed anything.
func (r *revocations) remember(revocation engine.Revocation) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.known.Add(revocation)
}

func (r *revocations) list() []engine.Revocation {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.known.List()
}

// exchange gives the node and Redis each the other's revocations. If it fails, a later heartbeat tries again.
func (r *revocations) exchange(c *connection) error {
	var stored engine.LatestRevocations
	for cursor, more := uint64(0), true; more; {
		page, err := c.do("HSCAN", c.own+"revoked", strconv.FormatUint(cursor, 10), "COUNT", decimal(pageLength)).AsScanEntry()
		if err != nil {
			r.dirty.Store(true)
			return err
		}
		for pair := range slices.Chunk(page.Elements, 2) {
			for _, revocation := range decodeRevocations(pair[0], pair[1]) {
				if stored.Add(revocation); r.remember(revocation) {
					r.node.receiver.Revoked(revocation)
				}
			}
		}
		cursor, more = page.Cursor, page.Cursor != 0
	}
	return c.storeRevocations(slices.DeleteFunc(r.list(), func(known engine.Revocation) bool { return !stored.Add(known) }))
}

func decodeRevocations(field, value string) (list []engine.Revocation) {
	if !strings.HasPrefix(field, sidsField) {
		value = "[" + value + "]"
	}
	if !fromJSON(value, &list) {
		return nil
	}
	return list
}

func (c *connection) storeRevocations(list []engine.Revocation) error {
	for batch := range slices.Chunk(list, pageLength) {
		args := []string{milliseconds(revocationTTL), decimal(engine.MaxRevokedSIDs)}
		for _, r := range batch {
			word, field := controlRevoked, r.User
			if r.SID != "" {
				word, field = controlSID, sidsField+r.User
			}
			args = append(args, word, field, r.SID, decimal(r.At), toJSON(r))
		}
		if err := c.eval(revokeScript, args...).Error(); err != nil {
			c.revocations.dirty.Store(true)
			return err
		}
	}
	return nil
}
