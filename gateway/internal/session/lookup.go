package session

import (
	"github.com/sluice/sluice/hub"
	"github.com/sluice/sluice/hub/engine"
)

// PresenceOf lists a channel's entries, or those of some users, and counts the distinct users of the whole channel.
func (req *Request) PresenceOf(channel string, users []string) (entries []engine.Entry, total int, err error) {
	if len(users) == 0 {
		entries, err = req.Presence(channel)
		return entries, hub.CountUsers(entries), err
	}
	if len(users) > MaxUsers {
		return nil, 0, Refuse(TooMany, "a request may name %d users, and this names %d", MaxUsers, len(users))
	}
	if _, err := req.registry.authorize(Question{req.identity, MaySubscribe, engine.Name{Text: channel}, uses(nil)}); err != nil {
		return nil, 0, err
	}
	if err := req.spend(1, 0, 0); err != nil {
		return nil, 0, err
	}
	return req.registry.Hub.PresenceOf(req.payer(), channel, users)
}
