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
	entries   map[string]*rosterItem // by ID
	people    map[person]*rosterPerson
	byArrival btree.Map[int, *rosterPerson]
	clock     int // numbers arrivals and changes, from 1
	bytes     int
}

type rosterPerson struct {
	person
	arrival int
	items   []*rosterItem
}

// A rosterItem is an entry with its place in a roster.
type rosterItem struct {
	entry   *engine.Entry
	owner   *rosterPerson
	place   int // in owner.items
	changed int
}

// A change sets an entry or, if that is nil, removes it.
type change struct {
	id     string
	entry  *engine.Entry
	number int
}

// An update is what a change did to a roster. One side may be nil.
type update struct{ before, after *rosterItem }

func (r *roster) total() int { return len(r.people) }

// apply takes at most one change for each entry. Someone whose entries are all replaced by them keeps their place.
func (r *roster) apply(changes []change) (updates []update) {
	if r.entries == nil {
		r.entries, r.people = map[string]*rosterItem{}, map[person]*rosterPerson{}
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
		if u.before != nil && len(u.before.owner.items) == 0 {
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

func (r *roster) add(entry *engine.Entry) *rosterItem {
	r.clock++
	owner := r.people[personOf(entry)]
	if owner == nil {
		owner = &rosterPerson{person: personOf(entry), arrival: r.clock}
		r.people[owner.person] = owner
		r.byArrival.Set(owner.arrival, owner)
	}
	added := &rosterItem{entry, owner, len(owner.items), r.clock}
	r.entries[entry.ID], owner.items = added, append(owner.items, added)
	r.bytes += entrySize(entry) + rosterOverhead
	return added
}

func (r *roster) remove(l *rosterItem) {
	items := l.owner.items
	items[len(items)-1].place = l.place
	l.owner.items = swapRemove(items, l.place)
	delete(r.entries, l.entry.ID)
	r.bytes -= entrySize(l.entry) + rosterOverhead
}

// lastArrival returns a cut-off: the first so many people arrived no later than that, and all others after it.
func (r *roster) lastArrival(people int) int {
	if people >= r.total() && people > 0 {
		return r.clock
	}
	arrival, _, _ := r.byArrival.GetAt(people - 1)
	return arrival
}

// arrivedBetween returns the items of those who arrived later than after, and no later than through.
func (r *roster) arrivedBetween(after, through int) (items []*rosterItem) {
	r.byArrival.Ascend(after+1, func(arrival int, a *rosterPerson) bool {
		if arrival <= through {
			items = append(items, a.items...)
		}
		return arrival < through
	})
	return items
}

func (r *roster) itemsOf(p person) []*rosterItem {
	if a := r.people[p]; a != nil {
		return a.items
	}
	return nil
}

// preview returns some people's entries, and the total, as they will be after the changes.
func (r *roster) preview(changes map[string]change, wanted map[person]bool) (entries []engine.Entry, total int) {
	for p := range wanted {
		for _, l := range r.itemsOf(p) {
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
		had := len(r.itemsOf(p))
		total += min(had+gain, 1) - min(had, 1)
	}
	return entries, total
}

// entriesByChange sorts the items by their last change, and returns their entries.
func entriesByChange(items []*rosterItem) []engine.Entry {
	slices.SortFunc(items, func(a, b *rosterItem) int { return cmp.Compare(a.changed, b.changed) })
	entries := slices.Grow([]engine.Entry(nil), len(items))
	for _, l := range items {
		entries = append(entries, *l.entry)
	}
	return entries
}
