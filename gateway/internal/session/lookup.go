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
	err = req.read(engine.Name{Text: channel}, func() (err error) {
		if len(users) > 0 {
			entries, total, err = req.registry.Hub.PresenceOf(req.payer(), channel, users)
		} else {
			entries, err = req.registry.Hub.PresenceFor(req.payer(), channel)
			total = hub.CountUsers(entries)
		}
		return err
	})
	return entries, total, err
}

// History lists the last so many kept messages of each matching channel, from a place on.
func (req *Request) History(name engine.Name, count int, from engine.Place, limit int) (list hub.HistoryList, err error) {
	err = req.read(name, func() (err error) {
		list, err = req.registry.Hub.History(req.payer(), name, count, from, limit)
		return err
	})
	return list, err
}

// read runs a read that needs the subscribe grant. It may wait for longer than the permission lasts, so that is checked twice.
func (req *Request) read(name engine.Name, read func() error) error {
	question := Question{Identity: req.identity, Action: MaySubscribe, Name: name, Asker: &One{}}
	if _, err := req.registry.authorize(question); err != nil {
		return err
	}
	if err := req.spend(1, 0, 0); err != nil {
		return err
	}
	if err := read(); err != nil {
		return err
	}
	_, err := req.registry.authorize(question)
	return err
}
