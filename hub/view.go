package hub

import (
	"fmt"
	"math"
	"slices"
)

const (
	everyone = math.MaxInt
	// followedOverhead is what the budget counts for each user that a view names, beside the name.
	followedOverhead = 256
)

// A selection is a PresenceView in a form that is the same for all who mean the same.
type selection struct {
	key   viewKey
	users []string // sorted and distinct; if there are any, the limit is 0
}

type viewKey struct {
	limit int
	users string
}

func (v PresenceView) selection() selection {
	switch {
	case len(v.Users) > 0:
		users := slices.Compact(slices.Sorted(slices.Values(v.Users)))
		return selection{viewKey{users: fmt.Sprintf("%q", users)}, users}
	case v.Users != nil:
		return selection{}
	case v.Limit != nil:
		return selection{key: viewKey{limit: *v.Limit}}
	}
	return selection{key: viewKey{limit: everyone}}
}

func (s selection) size() int { return 2*len(s.key.users) + len(s.users)*followedOverhead }

// A view is the watchers of a channel who follow the same people, and so share their events.
type view struct {
	selection
	watches     map[*watch]struct{}
	lastArrival int // of those within the limit, when the watchers were last told
}

// list returns all that the view shows.
func (v *view) list(r *roster) PresenceChange {
	v.lastArrival = r.lastArrival(v.key.limit)
	items := r.arrivedBetween(0, v.lastArrival)
	for _, user := range v.users {
		items = append(items, r.itemsOf(person{user: user})...)
	}
	return PresenceChange{Reset: true, Set: entriesByChange(items)}
}

// follow returns what the roster's updates change in the view, with the people who move up into its limit.
func (v *view) follow(r *roster, updates []update) (change PresenceChange) {
	shown := func(l *rosterItem) bool {
		if l == nil {
			return false
		}
		_, named := slices.BinarySearch(v.users, l.owner.user)
		return named && l.owner.user != "" || l.owner.arrival <= v.lastArrival
	}
	lastArrival := r.lastArrival(v.key.limit)
	set := r.arrivedBetween(v.lastArrival, lastArrival)
	for _, u := range updates {
		switch {
		case shown(u.after):
			set = append(set, u.after)
		case shown(u.before) && (u.after == nil || u.after.owner.arrival > lastArrival):
			change.Gone = append(change.Gone, u.before.entry.ID)
		}
	}
	v.lastArrival, change.Set = lastArrival, entriesByChange(set)
	return change
}

// views are those of one channel.
type views struct {
	byKey   map[viewKey]*view
	limited map[*view]struct{} // with that of everyone
	byUser  map[string]map[*view]struct{}
}

func newViews() views {
	return views{map[viewKey]*view{}, map[*view]struct{}{}, map[string]map[*view]struct{}{}}
}

func (all views) add(w *watch) *view {
	v := all.byKey[w.key]
	if v == nil {
		v = &view{selection: w.selection, watches: map[*watch]struct{}{}}
		if all.byKey[v.key] = v; v.key.limit > 0 {
			all.limited[v] = struct{}{}
		}
		for _, user := range v.users {
			if all.byUser[user] == nil {
				all.byUser[user] = map[*view]struct{}{}
			}
			all.byUser[user][v] = struct{}{}
		}
	}
	v.watches[w] = struct{}{}
	return v
}

func (all views) remove(w *watch) {
	v := all.byKey[w.key]
	if v == nil {
		return
	}
	if delete(v.watches, w); len(v.watches) > 0 {
		return
	}
	delete(all.byKey, v.key)
	delete(all.limited, v)
	for _, user := range v.users {
		if delete(all.byUser[user], v); len(all.byUser[user]) == 0 {
			delete(all.byUser, user)
		}
	}
}

// watches yields those of every view.
func (all views) watches(yield func(*watch) bool) {
	for _, v := range all.byKey {
		for w := range v.watches {
			if !yield(w) {
				return
			}
		}
	}
}

// affectedBy returns the views that the updates may change, each with those that it has to look at.
func (all views) affectedBy(updates []update) map[*view][]update {
	found := map[*view][]update{}
	for v := range all.limited {
		found[v] = updates
	}
	for _, u := range updates {
		for _, l := range [...]*rosterItem{u.before, u.after} {
			if l == nil {
				continue
			}
			for v := range all.byUser[l.owner.user] {
				if have := found[v]; len(have) == 0 || have[len(have)-1] != u {
					found[v] = append(have, u)
				}
			}
		}
	}
	return found
}
