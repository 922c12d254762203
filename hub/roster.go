package hub

import (
	"cmp"
	"maps"
	"slices"

	"github.com/tidwall/btree"

	"github.com/sluice/sluice/hub/engine"
)

// rosterOverhead is what the budget counts for an entry's place in a roster, beside the entry.
const rosterOverhead = 384

// A person is a user, or else a session that has none.
type person struct{ user, session string }

func personOf(entry *engine.Entry) person {
	if entry.User == "" {
		return person{session: entry.Session}
	}
	return person{user: entry.User}
}

// A roster is a channel's entries by person, with the people in the order of their arrival. The zero value is empty.
type roster struct {
	entries   map[string]*listing // by ID
	people    map[person]*attendee
	byArrival btree.Map[int, *attendee]
	clock     int // numbers arrivals and changes, from 1
	bytes     int
}

type attendee struct {
	person
	arrival  int
	listings []*listing
}

// A listing is an entry in a roster.
type listing struct {
	entry   *engine.Entry
	owner   *attendee
	place   int // in owner.listings
	changed int
}

// A change sets an entry or, if that is nil, removes it.
type change struct {
	id     string
	entry  *engine.Entry
	number int
}

// An update is what a change did to a roster. One side may be nil.
type update struct{ before, after *listing }

func (r *roster) total() int { return len(r.people) }

// apply takes at most one change for each entry. Someone whose entries are all replaced by them keeps their place.
func (r *roster) apply(changes []change) (updates []update) {
	if r.entries == nil {
		r.entries, r.people = map[string]*listing{}, map[person]*attendee{}
	}
	for _, c := range changes {
		u := update{before: r.entries[c.id]}
		if u.before != nil {
			r.remove(u.before)
		}
		if c.entry != nil {
			u.after = r.add(c.entry)
		}
		if u != (update{}) {
			updates = append(updates, u)
		}
	}
	for _, u := range updates {
		if u.before != nil && len(u.before.owner.listings) == 0 {
			delete(r.people, u.before.owner.person)
			r.byArrival.Delete(u.before.owner.arrival)
		}
	}
	return updates
}

// replace makes the roster that of a list. Those who are in both keep their places.
func (r *roster) replace(entries []engine.Entry) {
	changes, gone := make([]change, 0, len(entries)), maps.Clone(r.entries)
	for _, entry := range entries { // a copy, or one entry would keep the whole list in memory
		changes = append(changes, change{id: entry.ID, entry: &entry})
		delete(gone, entry.ID)
	}
	for id := range gone {
		changes = append(changes, change{id: id})
	}
	r.apply(changes)
}

func (r *roster) add(entry *engine.Entry) *listing {
	r.clock++
	owner := r.people[personOf(entry)]
	if owner == nil {
		owner = &attendee{person: personOf(entry), arrival: r.clock}
		r.people[owner.person] = owner
		r.byArrival.Set(owner.arrival, owner)
	}
	added := &listing{entry, owner, len(owner.listings), r.clock}
	r.entries[entry.ID], owner.listings = added, append(owner.listings, added)
	r.bytes += entrySize(entry) + rosterOverhead
	return added
}

func (r *roster) remove(l *listing) {
	listings, last := l.owner.listings, len(l.owner.listings)-1
	listings[last].place = l.place
	listings[l.place], listings[last] = listings[last], nil
	l.owner.listings = shrunk(listings[:last])
	delete(r.entries, l.entry.ID)
	r.bytes -= entrySize(l.entry) + rosterOverhead
}

// lastArrival returns a number that the earliest so many people arrived by, and no others.
func (r *roster) lastArrival(people int) int {
	if people >= r.total() && people > 0 {
		return r.clock
	}
	arrival, _, _ := r.byArrival.GetAt(people - 1)
	return arrival
}

// arrivedBetween returns the listings of those who arrived later than after, and no later than through.
func (r *roster) arrivedBetween(after, through int) (listings []*listing) {
	r.byArrival.Ascend(after+1, func(arrival int, a *attendee) bool {
		if arrival <= through {
			listings = append(listings, a.listings...)
		}
		return arrival < through
	})
	return listings
}

func (r *roster) listingsOf(p person) []*listing {
	if a := r.people[p]; a != nil {
		return a.listings
	}
	return nil
}

// preview returns some people's entries, and the total, as they will be after the changes.
func (r *roster) preview(changes map[string]change, wanted map[person]bool) (entries []engine.Entry, total int) {
	for p := range wanted {
		for _, l := range r.listingsOf(p) {
			if _, changed := changes[l.entry.ID]; !changed {
				entries = append(entries, *l.entry)
			}
		}
	}
	gained := map[person]int{}
	for id, c := range changes {
		if before := r.entries[id]; before != nil {
			gained[before.owner.person]--
		}
		if c.entry != nil {
			if gained[personOf(c.entry)]++; wanted[personOf(c.entry)] {
				entries = append(entries, *c.entry)
			}
		}
	}
	total = r.total()
	for p, gain := range gained {
		had := len(r.listingsOf(p))
		total += min(had+gain, 1) - min(had, 1)
	}
	return entries, total
}

// newestLast sorts the listings, and returns their entries.
func newestLast(listings []*listing) []engine.Entry {
	slices.SortFunc(listings, func(a, b *listing) int { return cmp.Compare(a.changed, b.changed) })
	entries := slices.Grow([]engine.Entry(nil), len(listings))
	for _, l := range listings {
		entries = append(entries, *l.entry)
	}
	return entries
}
