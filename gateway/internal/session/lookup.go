package session

import (
	"github.com/sluice/sluice/hub"
	"github.com/sluice/sluice/hub/engine"
)

// Presence lists a channel's entries, or those of some users, and counts the distinct users of the whole channel.
func (req *Request) Presence(channel string, users []string) (entries []engine.Entry, total int, err error) {
	if len(users) > MaxUsers {
		return nil, 0, Refuse(TooMany, "a request may name %d users, and this names %d", MaxUsers, len(users))
	}
	r, question := req.registry, Question{req.identity, MaySubscribe, engine.Name{Text: channel}, &One{}}
	if _, err := r.authorize(question); err != nil {
		return nil, 0, err
	}
	if err := req.spend(1, 0, 0); err != nil {
		return nil, 0, err
	}
	if len(users) > 0 {
		entries, total, err = r.Hub.PresenceOf(req.payer(), channel, users)
	} else {
		entries, err = r.Hub.PresenceFor(req.payer(), channel)
		total = hub.CountUsers(entries)
	}
	if err == nil { // the read may have waited for longer than the permission lasted
		_, err = r.authorize(question)
	}
	return entries, total, err
}
