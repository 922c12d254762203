// Package statedir gives a hub that stands alone revocations that outlast its process.
//
// Each revocation is a new file, and files are merged from time to time. None is ever changed, and one is removed
// only once another holds what it held. So a crash loses nothing, and processes can share a directory without a lock.
//
// Only later revocations of the same user supersede one: a token that was never seen may expire at any time.
//
// # Locks
//
// The one lock, revocations.mu, is held alone, and never across a file operation or a call to the Receiver.
package statedir

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/sluice/sluice/hub/engine"
	"github.com/sluice/sluice/hub/engine/local"
)

const pollEvery = time.Second

// New returns what starts the local engine with its revocations in a directory, which is made at the first one.
// The start fails if a file there cannot be read, since it would let revoked tokens back in.
func New(path string, log *slog.Logger) engine.Start {
	return func(receiver engine.Receiver) (engine.Engine, error) {
		r := &revocations{receiver: receiver, dir: directory{path: path, ownPrefix: filePrefix + rand.Text()[:10] + "-"}, log: log}
		if _, err := r.load(); err != nil {
			return engine.Engine{}, fmt.Errorf("state-dir: %w", err)
		}
		e, _ := local.Start(receiver) // it never fails
		r.Revocations = e.Revocations
		closeLocal, closed := e.Close, make(chan struct{})
		var polling sync.WaitGroup
		polling.Go(func() { r.poll(closed) })
		e.Revocations, e.Close = r, func() { close(closed); polling.Wait(); closeLocal() }
		return e, nil
	}
}

// revocations implements engine.Revocations.
type revocations struct {
	engine.Revocations // the local engine's, for what needs no storing

	receiver engine.Receiver
	dir      directory
	log      *slog.Logger

	loaded map[string]bool // the files that are listed and have been read; owned by load

	mu      sync.Mutex
	unsaved engine.LatestRevocations
}

// Revoke takes effect even if it fails, and is then saved as soon as that is possible.
func (r *revocations) Revoke(revocation engine.Revocation) error {
	r.receiver.Revoked(revocation)
	if err := r.save(revocation); err != nil {
		return fmt.Errorf("%w: %w", engine.ErrUnavailable, err)
	}
	return nil
}

// save writes revocations, along with those that could not be written before.
func (r *revocations) save(added ...engine.Revocation) error {
	r.mu.Lock()
	list := append(r.unsaved.List(), added...)
	r.unsaved = engine.LatestRevocations{}
	r.mu.Unlock()
	if len(list) == 0 {
		return nil
	}
	if err := r.dir.write(list); err != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.unsaved.Add(list...)
		return fmt.Errorf("the revocation is in force, but was not saved, so a restart would undo it: state-dir: %w", err)
	}
	return nil
}

// poll loads, saves and merges until the engine closes.
func (r *revocations) poll(closed <-chan struct{}) {
	var logged string
	for ticks := time.Tick(pollEvery); ; {
		select {
		case <-ticks:
		case <-closed:
			if err := r.save(); err != nil {
				r.log.Error("state-dir: revocations are lost with this process", "cause", err.Error())
			}
			return
		}
		intact, err := r.load()
		if err = cmp.Or(r.save(), err, r.dir.merge(intact)); err == nil {
			logged = ""
		} else if err.Error() != logged {
			logged = err.Error()
			r.log.Error("state-dir needs attention", "cause", logged)
		}
	}
}

// load applies what other processes have written. It returns the files that are not known to be faulty, and the first error.
func (r *revocations) load() (intact []string, firstErr error) {
	// Another process's merge can hide a revocation from one listing, and then the next shows a new file.
	faulty := map[string]bool{}
	for foundNew := true; foundNew; {
		names, err := r.dir.list()
		if err != nil {
			return nil, err
		}
		loaded := map[string]bool{}
		foundNew, intact = false, nil
		for _, name := range names {
			if !r.loaded[name] && !faulty[name] && !strings.HasPrefix(name, r.dir.ownPrefix) {
				list, err := r.dir.read(name)
				for _, revocation := range list {
					r.receiver.Revoked(revocation)
				}
				foundNew, faulty[name], firstErr = true, err != nil, cmp.Or(firstErr, err)
			}
			if !faulty[name] {
				loaded[name], intact = true, append(intact, name)
			}
		}
		r.loaded = loaded
	}
	return intact, firstErr
}
