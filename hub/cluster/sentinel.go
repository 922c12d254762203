package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/redis/rueidis"
)

const sentinelPatience = time.Second

// sentinels say where the primary is. They are asked by one goroutine at a time.
// The library's own Sentinel client would leave a subscriber on the old primary.
type sentinels struct {
	target  target
	current int            // the one that answered last
	client  rueidis.Client // of the current one, or nil
}

func newSentinels(t target) *sentinels {
	if t.client.Sentinel.MasterSet == "" {
		return nil
	}
	return &sentinels{target: t}
}

func (s *sentinels) primary(ctx context.Context) (address string, err error) {
	addresses := s.target.client.InitAddress
	for range addresses {
		var failed error
		if address, failed = s.ask(ctx, addresses[s.current]); failed == nil {
			return address, nil
		}
		err = errors.Join(err, fmt.Errorf("the Sentinel at %s: %w", addresses[s.current], failed))
		s.close()
		s.current = (s.current + 1) % len(addresses)
	}
	return "", err
}

func (s *sentinels) ask(ctx context.Context, sentinel string) (_ string, err error) {
	ctx, cancel := context.WithTimeout(ctx, sentinelPatience)
	defer cancel()
	settings := s.target.client.Sentinel
	if s.client == nil {
		option := rueidis.ClientOption{Password: settings.Password, ReadBufferEachConn: 4 << 10, WriteBufferEachConn: 4 << 10}
		s.client, err = newClient(option, sentinel, func(ctx context.Context) (net.Conn, error) { return s.target.dial(ctx, sentinel) })
		if _, answered := rueidis.IsRedisErr(err); answered && hopeless(err) {
			return "", refusal("it refused the login: check redis-sentinel-password")
		} else if err != nil {
			return "", err
		}
	}
	address, err := s.client.Do(ctx, s.client.B().SentinelGetMasterAddrByName().Master(settings.MasterSet).Build()).AsStrSlice()
	if err != nil && !rueidis.IsRedisNil(err) {
		return "", err
	}
	if len(address) != 2 {
		return "", refusal(fmt.Sprintf("it watches no master_set %q", settings.MasterSet))
	}
	return net.JoinHostPort(address[0], address[1]), nil
}

func (s *sentinels) close() {
	if s != nil && s.client != nil {
		s.client.Close()
		s.client = nil
	}
}

// checkPrimary lets a link live on while no Sentinel answers.
func (l *link) checkPrimary() error {
	if address, err := l.sentinels.primary(l.alive); err == nil && address != l.address {
		return fmt.Errorf("the primary is now %s", address)
	}
	return nil
}
