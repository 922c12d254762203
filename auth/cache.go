package auth

import (
	"strings"
	"sync"
	"time"
)

const (
	// cacheBytes bounds each of a cache's two generations.
	cacheBytes = 4 << 20
	// entryOverhead is counted four times for an identity, and once for each of its grants.
	entryOverhead = 64
)

// A tokenCache holds the identities of the tokens that were verified last, under one set of keys.
// It belongs to one settings, so a reload begins a new one.
type tokenCache struct {
	mu                sync.RWMutex
	published         *keySet // what jwks-url had given
	current, previous map[string]*Identity
	bytes             int // in current
}

// VerifyCached is Verify for a caller who shows the same token again and again.
// It knows nothing of revocations, which the caller checks each time, as it does after Verify.
func (v *Verifier) VerifyCached(token string) (*Identity, error) {
	s := v.settings.Load()
	var published *keySet
	if s.remote != nil {
		published = s.remote.keys.Load()
	}
	if id := s.cache.get(token, published); id != nil && time.Now().Unix() < id.ExpiresAt {
		return id, nil
	}
	id, err := v.Verify(token)
	if err == nil {
		s.cache.put(token, published, id) // if the settings or the keys have changed meanwhile, nobody will find it
	}
	return id, err
}

func (c *tokenCache) get(token string, published *keySet) *Identity {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if c.published != published {
		return nil
	}
	if id := c.current[token]; id != nil {
		return id
	}
	return c.previous[token]
}

func (c *tokenCache) put(token string, published *keySet, id *Identity) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.current == nil || c.published != published:
		c.published, c.current, c.previous, c.bytes = published, map[string]*Identity{}, nil, 0
	case c.bytes >= cacheBytes:
		c.current, c.previous, c.bytes = map[string]*Identity{}, c.current, 0
	}
	c.current[strings.Clone(token)] = id
	c.bytes += 2*len(token) + (4+id.GrantCount())*entryOverhead
}
